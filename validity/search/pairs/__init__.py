"""Sums, least and greatest of the distances between rows, one small tile at a time."""
