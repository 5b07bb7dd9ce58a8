"""Searches over rows: nearest neighbours, and closest and farthest pairs."""
