"""Batches to a state: check the rows, number their labels and slices, and count them."""
