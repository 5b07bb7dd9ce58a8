"""Titles and colours, as the text and the figures both show them."""

import colorsys

from prefect_kscout.validity.output.report.document import Cell

# Each index's title, and what it measures.
_INDICES = {
    "auto": ("Default rule", "how well clusters hold their neighbours, against finer splits"),
    "nni": ("NNI", "rows whose nearest neighbours are in another cluster"),
    "dunn": ("Dunn", "the narrowest gap between clusters against the widest cluster"),
    "silhouette": ("Silhouette", "how much nearer rows are to their own cluster than the next"),
    "calinski_harabasz": ("Calinski-Harabasz", "variance between clusters against that within"),
    "davies_bouldin": ("Davies-Bouldin", "each cluster's overlap with its most similar one"),
    "xie_beni": ("Xie-Beni", "scatter within clusters against the two closest centres"),
    "gap": ("Gap statistic", "compactness against that of data with no clusters"),
    "stability": ("Stability", "how well clusterings of two halves agree"),
    "resampling": ("Resampling", "how well the clusters survive local resampling"),
    "inertia": ("Inertia", "squared distances to the centroids"),
}
_ALGORITHMS = {"kmeans": "K-means", "spectral": "Spectral"}
# The warnings whose codes would mislead as titles.
_CODES = {"range_too_small": "Range of counts", "drift_missing": "More missing values"}
_PALETTE = "3f7fbf e8862e 3fa06a d1495b 8d6bc0 2aa9b8 c9a227 d873b0 8c6a53 6b7a8a".split()  # noqa: SIM905


def index_title(name: str) -> str:
    return _INDICES.get(name, (name, ""))[0]


def index_meaning(name: str) -> str:
    return _INDICES.get(name, (name, ""))[1]


def algorithm_title(name: str) -> str:
    return _ALGORITHMS.get(name, name)


def code_title(code: str) -> str:
    """A warning's code as words."""
    return _CODES.get(code, code.replace("_", " ").capitalize())


def when(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


def color(cluster: int) -> str:
    """Fixed by the id, so that a cluster keeps its colour from run to run."""
    if cluster < len(_PALETTE):
        return f"#{_PALETTE[cluster]}"
    rgb = colorsys.hls_to_rgb(cluster * 0.381966 % 1, 0.5 + 0.08 * (cluster % 3), 0.52)
    return f"#{bytes(round(255 * channel) for channel in rgb).hex()}"


def cluster_cell(cluster: int, name: str = "", strong: bool = True) -> Cell:
    """A cluster's colour and id, and its name if that says more."""
    text = f"{cluster} \u00b7 {name}" if name and name != f"cluster {cluster}" else str(cluster)
    return Cell(text, strong=strong, swatch=color(cluster))
