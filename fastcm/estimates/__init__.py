"""Every number of a result, in one shape: values, intervals, changes and gaps."""
