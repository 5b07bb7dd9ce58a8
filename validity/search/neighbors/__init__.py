"""Exact nearest neighbours. Equal distances rank by lower row number."""

from prefect_kscout.validity.search.neighbors.graph import nearest_neighbors
from prefect_kscout.validity.search.neighbors.search import knn, query

__all__ = ["knn", "nearest_neighbors", "query"]
