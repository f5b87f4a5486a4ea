"""Make, keep and call the kernels' machine code. A run that finds all it needs imports neither Numba nor LLVM."""
