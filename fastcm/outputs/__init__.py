"""Estimates, checks and findings as JSON, tables, text and pages. Users' text stays text in each."""
