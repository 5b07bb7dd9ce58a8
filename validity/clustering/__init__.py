"""The algorithms that make candidates."""
