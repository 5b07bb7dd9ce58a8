"""The Prefect flows and their results, imported on first use so that `kscout --help` is quick."""

import lazy_loader

from prefect_kscout.flows.telemetry import untracked

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = untracked()(_load)  # it imports Prefect and defines the flows
