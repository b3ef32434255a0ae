"""Scorers, which grade one answer, and metrics, which add the grades up."""
