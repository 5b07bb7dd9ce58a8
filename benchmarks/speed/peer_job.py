"""What a user would write with scikit-learn: `python peer_job.py FILE [--flow]` prints a count."""

import sys

import numpy as np
from sklearn import cluster, metrics, preprocessing


def kmeans_silhouette(X):
    """Return the count from 2 to 20 whose one-start K-means has the best sampled silhouette."""

    def silhouette(c):
        labels = cluster.KMeans(c, n_init=1, random_state=0).fit_predict(X)
        return metrics.silhouette_score(X, labels, sample_size=2000, random_state=0)

    return max(range(2, 21), key=silhouette)


def count_clusters(path):
    import pandas as pd

    frame = pd.read_parquet(path)
    X = np.stack(frame["embedding"]) if "embedding" in frame else frame.to_numpy(float)
    X = X if "embedding" in frame else preprocessing.scale(X)
    return kmeans_silhouette(X.astype(np.float32))


if __name__ == "__main__":
    if "--flow" in sys.argv:
        import prefect

        count_clusters = prefect.flow(count_clusters)
    print(count_clusters(sys.argv[1]))
