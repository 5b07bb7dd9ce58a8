"""The library on real data: the sets of accuracy_real.py, as they are and grown."""

import re
import time

import numpy as np
from sklearn import cluster, metrics, preprocessing
from timing import header, row

from prefect_kscout.validity import nearest_neighbors, select

GROWN = {"clinc150_k30": 100_000, "mnist": 200_000, "pendigits": 500_000}


def real(options):
    """Total seconds by family. Tables are standardised for all three."""
    header("Sets", "kscout, s", "K-means + silhouette, s", "Faster by", "faiss + Leiden, s")
    sets, totals = _sets(options), {}
    for method in (select, _kmeans_silhouette, _leiden):
        method(sets[0][2][:600])
    for family, _, X in sets:
        seconds = np.array([_seconds(each, X) for each in (select, _kmeans_silhouette, _leiden)])
        for key in (family, "all"):
            totals[key] = totals.get(key, 0) + seconds
    for key, (ours, sweep, leiden) in sorted(totals.items()):
        row(key, ours, sweep, f"{sweep / ours:.1f}x", leiden)


def grown(options):
    header("Data", "kscout, s", "faiss HNSW + Leiden, s", "Faster by")
    for _, name, X in _sets(options):
        if name in GROWN:
            select(X[:600])
            X = _grow(X, GROWN[name])
            ours, peer = _seconds(select, X), _seconds(_leiden, X)
            row(f"{name}, {len(X):,} x {X.shape[1]}", ours, peer, f"{peer / ours:.1f}x")


def _sets(options):
    if not options.real:
        raise SystemExit("Give the folder of the real sets with --real.")
    found = []
    for path in sorted(options.real.glob("*/*.npz")):
        if re.search(options.only, path.stem):
            X, family = np.load(path)["X"], path.parent.name
            X = preprocessing.scale(X.astype(float)) if family == "tables" else X
            found.append((family, path.stem, np.ascontiguousarray(X, np.float32)))
    return found


def _grow(X, n_rows):
    """Rows drawn with replacement, each moved along six differences between its neighbours."""
    rng, nearest = np.random.default_rng(0), nearest_neighbors(X, 20)[1]
    rows = rng.integers(len(X), size=n_rows)
    found = X[rows]
    for _ in range(6):
        a, b = nearest[rows, rng.integers(20, size=(2, n_rows))]
        found += (X[a] - X[b]) * rng.normal(0, 0.25, (n_rows, 1)).astype(X.dtype)
    return found


def _seconds(method, X):
    began = time.perf_counter()
    method(X)
    return time.perf_counter() - began


def _kmeans_silhouette(X):
    for c in range(2, 21):
        labels = cluster.KMeans(c, n_init=1, random_state=0).fit_predict(X)
        metrics.silhouette_score(X, labels, sample_size=2000, random_state=0)


def _leiden(X):
    import faiss
    import igraph

    d = X.shape[1]
    index = faiss.IndexHNSWFlat(d, 16) if len(X) > 50_000 else faiss.IndexFlatL2(d)
    index.add(X)
    nearest = index.search(X, 15)[1][:, 1:].clip(0)
    edges = np.c_[np.repeat(np.arange(len(X)), 14), nearest.ravel()]
    igraph.Graph(len(X), edges).simplify().community_leiden("modularity")
