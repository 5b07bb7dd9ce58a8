"""K-means for a whole range of counts: sought on a sample, then refined on every row."""

from prefect_kscout.validity.clustering.kmeans.local import Fit
from prefect_kscout.validity.clustering.kmeans.sweep import fit_kmeans, settle_kmeans

__all__ = ["Fit", "fit_kmeans", "settle_kmeans"]
