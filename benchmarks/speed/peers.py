"""What a user could assemble from other libraries. Each takes (X, labels, shape, ...)."""

import numpy as np

K = 10


def kmeans_sweep(X, _, shape, library, starts=1):
    """The inertia at each count."""
    if library == "intelex":
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans
    return [KMeans(c, n_init=starts, random_state=0).fit(X).inertia_ for c in shape.counts]


def neighbor_libraries(shape):
    """Those with a chance: trees drown in wide data, and brute force in long data."""
    trees = ["quitefastmst", "scipy"] if shape.columns <= 32 else []
    brute = ["faiss", "scikit-learn"] if shape.columns >= 16 and shape.rows <= 200_000 else []
    return trees + brute


def neighbors(X, _, shape, library):
    if library == "quitefastmst":
        import quitefastmst

        quitefastmst.knn_euclid(X, K)
    elif library == "scipy":
        from scipy.spatial import KDTree

        KDTree(X).query(X, K + 1, workers=-1)
    elif library == "faiss":
        import faiss

        single = np.ascontiguousarray(X, np.float32)
        faiss.knn(single, single, K + 1)
    else:
        from sklearn.neighbors import NearestNeighbors

        NearestNeighbors(n_neighbors=K, algorithm="brute").fit(X).kneighbors()


def nni_inputs(shape):
    """A real graph and real labellings. Making them is not part of NNI's time."""
    from prefect_kscout.validity import nearest_neighbors
    from prefect_kscout.validity.clustering.kmeans import fit_kmeans
    from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers

    X, _ = shape.make()
    few = np.unique(X[:: len(X) // 5000 + 1], axis=0).astype(float)
    centers = [fit.centers for fit in fit_kmeans(few, None, shape.counts, 0).values()]
    return *nearest_neighbors(X, K), nearest_centers(X, centers)


def nni(distances, indices, labellings):
    for labels in labellings:
        medians = np.array([np.median(distances[labels == r]) for r in np.unique(labels)])
        rows, columns = np.nonzero(labels[indices] != labels[:, None])
        np.exp(medians[labels[rows]] - distances[rows, columns]).sum()


def dunn(X, labels, _, linkage, diameter):
    from genieclust.cluster_validity import generalised_dunn_index

    linkages = ["single", "complete", "average", "centroid", "average_centroid"]
    diameters = ["complete", "average", "centroid"]
    generalised_dunn_index(X, labels, linkages.index(linkage) + 1, diameters.index(diameter) + 1)


def silhouette(X, labels, _):
    from sklearn.metrics import silhouette_score

    silhouette_score(X, labels)
