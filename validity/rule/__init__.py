"""The default rule: measure labellings into a table, test for one blob, choose, and explain."""
