import numpy as np
import pytest
from scipy.spatial.distance import cdist

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.core.projection import principal_axes


@pytest.mark.parametrize("block", [1, 3, 7, 100])
def test_a_projected_row_gets_the_same_label_in_any_block(block):
    # One-hot answers span fewer than 64 directions, so the projection keeps their many ties.
    rng = np.random.default_rng(0)
    known, X = (np.eye(4)[rng.integers(4, size=(n, 18))].reshape(n, -1) for n in (300, 200))
    axes = principal_axes(known - known.mean(axis=0), 64)
    candidate = Candidate("spectral", 300, known @ axes.T, np.arange(300), axes)
    (whole,) = label_rows([candidate], X)
    parts = [label_rows([candidate], X[i : i + block])[0] for i in range(0, len(X), block)]
    assert (np.concatenate(parts) == whole).all()
    distances = cdist(X, known)
    assert (distances[np.arange(len(X)), whole] == distances.min(axis=1)).all()
