"""The built-in indices, one to a file or folder. `my_index.py` defines the Index `MY_INDEX`,
whose name is "my_index", and is then computed on request."""
