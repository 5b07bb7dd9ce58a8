import numpy as np
import pytest
from numpy.testing import assert_allclose

from prefect_kscout.validity.core.projection import principal_axes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(90, 40), (12, 600), (90, 600), (700, 600)])
@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_the_axes_are_the_leading_singular_vectors(shape, dtype, noise):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(shape[0], 3)) * [100, 5, 1]) @ rng.normal(size=(3, shape[1]))
    X += rng.normal(0, noise, shape)
    axes = principal_axes(X.astype(dtype), 5)
    assert_allclose(axes @ axes.T, np.eye(5), atol=1e-4)
    exact = np.linalg.svd(X, full_matrices=False)[2][:3]
    assert_allclose(np.abs(axes[:3] @ exact.T), np.eye(3), atol=2e-3)
