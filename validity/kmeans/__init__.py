"""K-means for a whole range of counts: sought on a sample, then refined on every row."""

from prefect_kscout.validity.kmeans.local import Fit
from prefect_kscout.validity.kmeans.sweep import fit_kmeans

__all__ = ["Fit", "fit_kmeans"]
