"""`--join`: each row gains the columns of the row with its key in other sources."""
