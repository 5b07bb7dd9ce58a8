"""From a source URL to a table of features: `open_source`, `plan_table`, `load_table`.

1. `source` lists the files (`listing`, `lakes`). `databases` and `memory` make other sources.
2. `plan` looks at the first rows (`formats`), and gives each column a kind and a role (`columns`,
   `roles`).
3. `loading` cuts the files into `parts`, one for each task, and tallies every row (`scanning`).
   `settling` then chooses the features (`choice`, `categories`, `missing_codes`).
4. `table` gives the rows as lazy arrays. In each task, a `reader` turns `batches` into numbers.

Names load on first use, so that importing the options costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
