"""Strategies: zero-shot, few-shot, chain of thought, votes, fallbacks and agents."""
