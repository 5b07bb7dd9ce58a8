"""The library on arrays in memory, on threads."""

import re
from importlib.util import find_spec
from itertools import product

import numpy as np
import peers
from shapes import Shape
from timing import header, isolated, row, timed, warm

from prefect_kscout import validity
from prefect_kscout.validity.core.settings import DIAMETERS, LINKAGES

MAIN = [Shape(1_000_000, 2), Shape(200_000, 8), Shape(50_000, 128)]
OTHERS = [
    Shape(200_000, 8, "touching"),
    Shape(100_000, 8, "no clusters"),
    Shape(100_000, 8, "heavy tails"),
    Shape(300_000, 3, "duplicates"),
    Shape(500_000, 3, "sorted"),
    Shape(100_000, 16, "float32"),
    Shape(20_000, 768, "float32"),
    Shape(100_000, 4, clusters=60, most=100),
    Shape(10_000, 4),
]


def sweep(options):
    """The default `select` against the fastest K-means, the fastest neighbours and NumPy's NNI."""
    header(
        "Data",
        "kscout, s",
        "K-means, s",
        "Neighbours, s",
        "NNI, s",
        "Faster by",
        "kscout, MB",
        "Peers, MB",
    )
    for shape in _chosen(MAIN + OTHERS, options):
        libraries = ["scikit-learn"] + ["intelex"] * bool(find_spec("sklearnex"))
        stack = [
            _fastest(peers.kmeans_sweep, shape, libraries)[0],
            _fastest(peers.neighbors, shape, peers.neighbor_libraries(shape))[0],
            isolated(_peer_nni, shape),
        ]
        ours, seconds = warm(_select, shape), [each.seconds for each in stack]
        memory = max(each.megabytes for each in stack)
        row(shape, ours.seconds, *seconds, _times(sum(seconds), ours), ours.megabytes, memory)


def quality(options):
    """Our inertia over scikit-learn's, as a geometric mean over the counts."""
    header("Data", "To one start", "To ten starts")
    for shape in _chosen(MAIN + OTHERS, options):
        X, _ = shape.make()
        ours = _select(X, None, shape)
        theirs = [peers.kmeans_sweep(X, None, shape, "scikit-learn", n) for n in (1, 10)]
        row(shape, *(f"{np.exp(np.log(ours / each).mean()):.4f}" for each in theirs))


def neighbors(options):
    header("Data", "kscout, s", "Fastest peer", "Peer, s", "Faster by", "kscout, MB", "Peer, MB")
    for shape in _chosen([*MAIN[:2], Shape(100_000, 16), Shape(50_000, 32), MAIN[2]], options):
        peer, name = _fastest(peers.neighbors, shape, peers.neighbor_libraries(shape))
        ours = warm(_neighbors, shape)
        ratio = _times(peer.seconds, ours)
        row(shape, ours.seconds, name, peer.seconds, ratio, ours.megabytes, peer.megabytes)


def indices(options):
    """Exact scores of the true labels, against genieclust's Dunn and scikit-learn's silhouette."""
    header("Index", "Data", "kscout, s", "Peer, s", "Faster by", "kscout, MB")
    shape = Shape(30_000, 8)
    jobs = [
        (f"Dunn, {a} / {b}", _dunn, peers.dunn, (a, b)) for a, b in product(LINKAGES, DIAMETERS)
    ]
    for name, function, peer, args in [*jobs, ("Silhouette", _silhouette, peers.silhouette, ())]:
        if re.search(options.only, name):
            ours, theirs = warm(function, shape, *args), warm(peer, shape, *args).seconds
            row(name, shape, ours.seconds, theirs, _times(theirs, ours), ours.megabytes)
    for shape in _chosen([Shape(1_000_000, 8), Shape(1_000_000, 8, "touching")], options):
        ours = warm(_dunn, shape, "single", "complete")
        row("Dunn, single / complete", shape, ours.seconds, "", "", ours.megabytes)


def embeddings(options):
    """Whole selections against nothing but scikit-learn's one-start K-means sweep."""
    header("Data", "kscout, s", "K-means sweep, s", "Our time / theirs", "Result")
    for shape in _chosen([Shape(1_000_000, 384, "float32")], options):
        ours, peer = warm(_count, shape), warm(peers.kmeans_sweep, shape, "scikit-learn")
        row(shape, ours.seconds, peer.seconds, ours.seconds / peer.seconds, f"c = {ours.value}")
    for name in _chosen(["rings", "moons"], options):
        ours, peer, result = isolated(_curved, name)
        row(f'1M x 2, {name}, `algorithm="auto"`', ours, peer, ours / peer, result)


def _curved(name):
    import dask.array as da
    from sklearn import datasets, metrics

    make = {"rings": datasets.make_circles, "moons": datasets.make_moons}[name]
    X, y = make(
        1_000_000, noise=0.05, random_state=0, **({"factor": 0.5} if name == "rings" else {})
    )

    def run(rows):
        result = validity.select(da.from_array(rows, chunks=(100_000, 2)), algorithm="auto")
        return result.n_clusters, result.labels.compute()

    run(X[:3000])
    ours, peer = timed(run, X), timed(peers.kmeans_sweep, X, y, MAIN[0], "scikit-learn")
    c, labels = ours.value
    return ours.seconds, peer.seconds, f"c = {c}, ARI {metrics.adjusted_rand_score(y, labels):.3f}"


def _chosen(shapes, options):
    return [shape for shape in shapes if re.search(options.only, str(shape))]


def _fastest(function, shape, libraries):
    return min((warm(function, shape, library), library) for library in libraries)


def _times(seconds, ours):
    return f"{seconds / ours.seconds:.1f}x"


def _peer_nni(shape):
    return timed(peers.nni, *isolated(peers.nni_inputs, shape))


def _select(X, _, shape):
    scores = validity.select(X, None if shape.most == 20 else shape.counts).scores
    return scores.inertia[(scores.algorithm == "kmeans") & (scores.c <= shape.most)].to_numpy()


def _count(X, *_):
    return validity.select(X).n_clusters


def _neighbors(X, *_):
    validity.nearest_neighbors(X, peers.K)


def _dunn(X, labels, _, linkage, diameter):
    validity.dunn_score(X, labels, linkage, diameter)


def _silhouette(X, labels, _):
    validity.silhouette_score(X, labels)
