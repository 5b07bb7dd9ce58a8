import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prefect_kscout.validity.core.cluster_sums import cluster_bounds, cluster_sums
from prefect_kscout.validity.core.dataset import Block


@pytest.mark.parametrize("counts", [[7], [2, 3, 2], [40, 300, 5]])
@pytest.mark.parametrize(("n", "d"), [(1, 3), (500, 8), (17_000, 11)])
def test_sums_agree_with_a_loop_over_the_clusters(n, d, counts):
    rng = np.random.default_rng(n)
    X, weights = rng.normal(size=(n, d)), rng.uniform(0.5, 2, n)
    labels = np.array([rng.integers(c, size=n) for c in counts], np.int32)
    members = np.array([row == i for row, c in zip(labels, counts, strict=True) for i in range(c)])

    sizes, masses, sums = cluster_sums(Block(X, weights, 0, labels), cluster_bounds(counts))

    assert_array_equal(sizes, members.sum(axis=1))
    assert_allclose(masses, members @ weights)
    assert_allclose(sums, (members * weights) @ X, atol=1e-9)
