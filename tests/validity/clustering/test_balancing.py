import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from prefect_kscout.validity.clustering.balancing import bid, exact_bonuses


@pytest.mark.parametrize("spare", [0, 1, 40])
def test_bonuses_fill_every_cluster_at_the_least_inertia_for_their_sizes(spare):
    rng = np.random.default_rng(spare)
    for _ in range(30):
        c, least, columns = rng.integers([2, 1, 1], [8, 15, 4])
        n = c * least + spare
        X, centers = rng.lognormal(size=(n, columns)), rng.lognormal(size=(c, columns))
        squared = cdist(centers, X, "sqeuclidean")
        mass, floors = np.full(n, 1 / n), np.full(c, least / n)
        bonus = exact_bonuses(squared, mass, floors, bid(squared, mass, floors, np.zeros(c)))
        labels = np.argmin(squared - bonus[:, None], axis=0)
        sizes = np.bincount(labels, minlength=c)
        assert sizes.min() >= least
        places = np.repeat(squared, sizes, axis=0)
        best = places[linear_sum_assignment(places)].sum()
        assert squared[labels, np.arange(n)].sum() == pytest.approx(best)
