"""Run folders and the report."""

KEEP = 5  # runs in an output folder's history, by default
