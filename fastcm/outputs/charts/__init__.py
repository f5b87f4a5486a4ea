"""What each plot shows, and the two ways to draw it."""
