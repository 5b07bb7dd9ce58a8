import numpy as np
import pytest
from sklearn.datasets import make_blobs

from prefect_kscout.validity import select
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.sample import draw_sample


def test_a_weight_is_sampled_as_its_copies_would_be():
    X, _ = make_blobs(100_000, random_state=0)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    weights[7] = 100_000
    weighted = draw_sample(as_dataset(X, weights), 0)
    copied = draw_sample(as_dataset(X.repeat(weights, axis=0)), 0)
    assert np.array_equal(weighted.X, copied.X)
    assert np.array_equal(weighted.weights, copied.weights)


@pytest.mark.parametrize("seed", range(3))
def test_multiples_of_one_row_are_one_direction(seed):
    X = np.outer(np.random.default_rng(seed).random(300) + 0.1, [1, 2, 3])
    assert select(X, metric="cosine").n_clusters == 1
