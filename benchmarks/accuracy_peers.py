"""Other ways to find the clusters with no count given, each with the settings that it suggests.

They need umap-learn, igraph, evoc and fast_hdbscan, none of which kscout depends on.
"""

import random
from collections.abc import Iterator

import numpy as np
from sklearn import cluster, decomposition, metrics, neighbors, preprocessing


def peers(family: str, X: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each method's labels. Tables are standardised, and noise takes the nearest label."""
    X = np.ascontiguousarray(preprocessing.scale(X) if family == "tables" else X, np.float32)
    methods = {
        "UMAP + HDBSCAN": umap_hdbscan,
        "PLSCAN": plscan,
        "Leiden": leiden,
        "K-means + silhouette": lambda X, seed: kmeans(X, seed, 30 if family == "tables" else 90),
        "EVoC": evoc,
    }
    for name, method in methods.items():
        labels = np.array(method(X, seed))
        if (noise := labels < 0).all():
            labels[:] = 0
        elif noise.any():
            nearest = neighbors.KNeighborsClassifier(1).fit(X[~noise], labels[~noise])
            labels[noise] = nearest.predict(X[noise])
        yield name, labels


def kmeans(X, seed, most):
    """One start at each count, and the silhouette on 2,000 rows."""
    counts = range(2, min(most, len(X) // 3) + 1)
    sweep = (cluster.KMeans(c, n_init=1, random_state=seed).fit_predict(X) for c in counts)
    return max(
        sweep, key=lambda each: metrics.silhouette_score(X, each, sample_size=2000, random_state=0)
    )


def leiden(X, seed, nearest=None):
    """Modularity on the graph of each row's 14 `nearest` others."""
    import igraph

    if nearest is None:
        nearest = neighbors.NearestNeighbors(n_neighbors=14).fit(X).kneighbors()[1]
    edges = np.c_[np.repeat(np.arange(len(X)), nearest.shape[1]), nearest.ravel()]
    random.seed(seed)
    return igraph.Graph(len(X), edges).simplify().community_leiden("modularity").membership


def umap_hdbscan(X, seed):
    from umap import UMAP

    layout = UMAP(n_components=5, min_dist=0.0, random_state=seed, n_jobs=1).fit_transform(X)
    return cluster.HDBSCAN(max(5, len(X) // 100), copy=True).fit_predict(layout)


def plscan(X, seed):
    from fast_hdbscan import PLSCAN

    reduced = decomposition.PCA(min(20, X.shape[1]), random_state=seed).fit_transform(X)
    return PLSCAN().fit_predict(np.ascontiguousarray(reduced))


def evoc(X, seed):
    from evoc import EVoC

    return EVoC(random_state=seed).fit_predict(X)
