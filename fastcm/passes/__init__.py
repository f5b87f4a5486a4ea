"""Each reading of the rows, and the plan that puts them in order."""
