"""Blocks, reductions, sampling, preprocessing and compiled kernels: what every layer uses."""
