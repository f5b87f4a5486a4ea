"""Evaluate a classifier in one pass, in flat memory, with proven bounds."""

__version__ = "0.1.0"
