"""Arrow IPC, Feather and `pyarrow.dataset`."""
