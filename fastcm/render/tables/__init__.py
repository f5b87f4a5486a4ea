"""A result as tables of printable text. The terminal, the notebook and the report only lay them out."""
