"""From a source URL to a table of features: `open_source`, `plan_table`, `load_table`.

Names load on first use, so that importing the options costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
