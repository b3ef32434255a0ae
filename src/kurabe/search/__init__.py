"""Searching for a better instruction, examples and strategy, and checking the best found."""
