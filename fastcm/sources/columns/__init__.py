"""What every format shares: NumPy and Arrow arrays, decoded into the columns of a batch."""
