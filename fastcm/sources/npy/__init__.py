"""NumPy's `.npz`, and `.npy` with named fields."""
