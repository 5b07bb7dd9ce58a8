"""Run folders and the report."""
