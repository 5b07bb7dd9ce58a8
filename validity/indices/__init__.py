"""Validity indices, one to a file."""
