"""Rules about estimates, and their verdicts."""
