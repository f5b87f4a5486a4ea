"""Plain data to text, HTML and plots. Users' text stays text in each."""
