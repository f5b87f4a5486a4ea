"""`--search`: one pass puts each column's values in buckets, and the usual passes count every bucket and pair."""
