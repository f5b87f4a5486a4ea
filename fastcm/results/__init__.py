"""A state and the report options, as the objects that users hold."""
