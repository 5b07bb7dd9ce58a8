"""The numerics of kscout, on NumPy, Numba and Dask. Nothing here needs Prefect.

Names load on first use, so that the command line starts without Numba or scikit-learn.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
