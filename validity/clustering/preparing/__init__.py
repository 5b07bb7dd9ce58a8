"""The sample as candidates are sought and measured on it."""

from prefect_kscout.validity.clustering.preparing.prepared import Prepared, prepare

__all__ = ["Prepared", "prepare"]
