"""`.npy` and `.npz`."""
