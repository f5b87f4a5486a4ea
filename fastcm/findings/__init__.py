"""What a reader should know of the estimates: findings, warnings, and mix-ups that are refused."""
