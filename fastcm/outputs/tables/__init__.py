"""A result as tables of printable text. The terminal, Markdown, the notebook and the report only lay them out."""
