"""Prefect tasks and blocks, imported on first use: every server and worker loads this package,
and `--no-prefect` runs the plain functions in `steps`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
