"""Tables, frames, queries and streams in Python."""
