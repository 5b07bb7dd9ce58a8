"""The library on real data: the sets of accuracy_real.py, as they are and grown."""

import re
import time
from functools import partial

import numpy as np
from peer_job import kmeans_silhouette
from sklearn import preprocessing
from timing import header, row

from prefect_kscout.validity import nearest_neighbors, select
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.core.cluster_sums import cluster_bounds, cluster_sums
from prefect_kscout.validity.core.dataset import Pass, add
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.intake import as_dataset

GROWN = {"clinc150_k30": 100_000, "mnist": 200_000, "pendigits": 500_000}


def real(options):
    """Total seconds by family, then the sets that take over a second. Tables are standardised."""
    methods, sets = (select, kmeans_silhouette, _leiden), _sets(options)
    for _, _, X in sets:  # loads every kernel that these widths need
        select(X[:2500] if len(X) > 700 else X[:100])
        _leiden(X[:700])
    kmeans_silhouette(sets[0][2][:700])
    # One method after another: a library's threads spin for a while after their work.
    seconds = np.transpose([[_seconds(method, X) for _, _, X in sets] for method in methods])
    families = np.array([family for family, _, _ in sets])
    header("Sets", "kscout, s", "K-means + silhouette, s", "Faster by", "faiss + Leiden, s")
    for key in ("all", *np.unique(families)):
        ours, sweep, leiden = seconds[(families == key) | (key == "all")].sum(axis=0)
        row(key, ours, sweep, f"{sweep / ours:.1f}x", leiden)
    for (_, name, _), (ours, sweep, leiden) in zip(sets, seconds, strict=True):
        if ours > 1:
            row(name, ours, sweep, f"{sweep / ours:.1f}x", leiden)


def grown(options):
    header("Data", "kscout, s", "faiss HNSW + Leiden, s", "EVoC, s", "Faster by")
    for name, X in _grown_sets(options):
        select(X[:40_000])  # more than a sample, which loads the kernels for large data
        _evoc(X[:3000])
        ours, *peers = (_seconds(method, X) for method in (select, _leiden, _evoc))
        row(name, ours, *peers, f"{min(peers) / ours:.1f}x")


def passes(options):
    """Ten of Lloyd's passes over every row for each count from 2 to 20, on the widest set."""
    import faiss
    from superkmeans import SuperKMeans

    name, X = max(_grown_sets(options), key=lambda each: each[1].shape[1])
    counts, (n, d) = range(2, 21), X.shape

    def ours(X):
        with dask_owns_the_cores():
            data, sets = as_dataset(X), [X[:c].astype(float) for c in counts]
            bounds = cluster_bounds(counts)
            for _ in range(10):
                labelled = data.with_labels(partial(nearest_centers, center_sets=sets), len(sets))
                _, masses, sums = labelled.reduce(Pass(cluster_sums, add, (bounds,)))[0]
                sets = np.split(sums / np.maximum(masses, 1)[:, None], bounds[1:-1])

    def with_faiss(X):
        for c in counts:
            faiss.Kmeans(d, c, niter=10, max_points_per_centroid=n).train(X)

    def with_superkmeans(X):
        whole = {"sampling_fraction": 1.0, "max_points_per_cluster": n, "early_termination": False}
        for c in counts:
            SuperKMeans(c, d, hierarchical=False, iters=10, **whole).train(X)

    ours(X[:3000])
    own, *peers = (_seconds(method, X) for method in (ours, with_faiss, with_superkmeans))
    header("Data", "kscout, s", "faiss, s", "SuperKMeans, s", "Faster by")
    row(name, own, *peers, f"{min(peers) / own:.1f}x")


def _grown_sets(options):
    for _, name, X in _sets(options):
        if name in GROWN:
            yield f"{name}, {GROWN[name]:,} x {X.shape[1]}", grow(X, GROWN[name])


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


def grow(X, n_rows):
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


def _evoc(X):
    from evoc import EVoC

    EVoC().fit_predict(X)


def _leiden(X):
    import faiss
    import igraph

    d = X.shape[1]
    index = faiss.IndexHNSWFlat(d, 16) if len(X) > 50_000 else faiss.IndexFlatL2(d)
    index.add(X)
    nearest = index.search(X, 15)[1][:, 1:].clip(0)
    edges = np.c_[np.repeat(np.arange(len(X)), 14), nearest.ravel()]
    igraph.Graph(len(X), edges).simplify().community_leiden("modularity")
