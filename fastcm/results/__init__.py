"""A state and the questions asked of it, as the objects that users hold."""
