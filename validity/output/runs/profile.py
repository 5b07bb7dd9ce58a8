"""Each cluster's means in the original columns, and a labelled sample, from one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import Rows, matrix_rows, vector_rows
from prefect_kscout.validity.core.intake import block_offsets
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows


@dataclass(frozen=True, eq=False)
class Profile:
    """Weighted means: one row of `means` for each cluster."""

    means: Floats
    overall: Floats
    spread: Floats | None  # each column's standard deviation, if the rows were at hand
    varied: Floats | None = None  # the share of sampled rows that differ from the column's median

    @classmethod
    def from_centers(cls, centers: Floats, sizes: Array) -> "Profile":
        return cls(centers, np.average(centers, axis=0, weights=sizes), None)

    def units(self) -> Floats:
        """A positive length for each column, against which differences can be compared."""
        spread = self.means.std(axis=0) if self.spread is None else self.spread
        return np.where(spread > 0, spread, np.inf)

    def to_dict(self) -> dict[str, Any]:
        return {k: None if v is None else v.tolist() for k, v in vars(self).items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Profile":
        arrays: dict[str, Any] = {k: v and np.array(v, float) for k, v in saved.items()}
        return cls(**arrays)


class Glimpse(NamedTuple):
    """A seeded sample of the rows. It never leaves this process."""

    features: Array
    originals: Floats
    labels: Array


class _Moments(NamedTuple):
    masses: Floats
    means: Floats
    scatter: Floats  # each column's sum of squares within the clusters


def survey(
    model: Model, preprocessing: Preprocessing | None, originals: Any, weights: Any
) -> tuple[Profile, Glimpse]:
    """Label the rows by `model`, whose clusters count from 0, and describe the clusters."""
    rows = matrix_rows(originals)
    features = partial(_features, preprocessing, rows.itemsize)
    data = _as_they_are(rows, weights, partial(_labels, model, features))
    size = int(np.clip(2**21 // data.n_columns, 2_000, 30_000))
    with dask_owns_the_cores():
        (masses, means, scatter), sample = data.reduce(
            Pass(_moments, _merge, (model.candidate.c,)),
            data.taking(sample_rows(data.n_rows, size, 0)),
        )
    overall = means[0] + np.average(means - means[0], axis=0, weights=masses)
    spread = np.sqrt((scatter + masses @ (means - overall) ** 2) / masses.sum())
    sample = sample.subset(sample.mass() > 0)
    glimpse = Glimpse(features(sample.X), sample.X, sample.labels[0])
    varied = np.not_equal(sample.X, np.median(sample.X, axis=0)).mean(axis=0)
    return Profile(means, overall, spread, varied), glimpse


def _as_they_are(rows: Rows, weights: Any, labeller: Callable[[Floats], Array]) -> Dataset:
    """A data set without the pass that checks and shifts it: the selection has checked it."""
    zeros = np.zeros(rows.n_columns)
    offsets = block_offsets(len(rows), rows.n_columns)
    masses = None if weights is None else vector_rows(weights, "weights", len(rows)).cut(offsets)
    return Dataset(
        values=rows.cut(offsets),
        offsets=offsets,
        origin=zeros,
        low=zeros,
        high=zeros,
        metric="euclidean",
        resident=False,
        itemsize=rows.itemsize,
        weights=masses,
        labeller=labeller,
    )


def _features(preprocessing: Preprocessing | None, itemsize: int, X: Floats) -> Array:
    # Narrowed again first, so that float32 rows round as they did when they were clustered.
    return preprocessing.transform(X.astype(f"f{itemsize}", copy=False)) if preprocessing else X


def _labels(model: Model, features: Callable[[Floats], Array], X: Floats) -> Array:
    return model.predict(features(X))[None]


def _moments(block: Block, c: int) -> _Moments:
    assert block.labels is not None
    labels, weights = block.labels[0], block.mass()
    # Summed about one of the rows, so that a large offset costs no digits.
    pivot = block.X[0]
    X = block.X - pivot
    masses: Array = np.bincount(labels, weights, c)
    sums = np.stack([np.bincount(labels, weights * column, c) for column in X.T], axis=1)
    means = sums / np.where(masses > 0, masses, 1.0)[:, None]
    X -= means[labels]
    return _Moments(masses, means + pivot, np.einsum("i,ij,ij->j", weights, X, X))


def _merge(a: _Moments, b: _Moments) -> _Moments:
    masses = a.masses + b.masses
    share = b.masses / np.where(masses > 0, masses, 1.0)
    step = b.means - a.means
    means = np.where(a.masses[:, None] > 0, a.means + share[:, None] * step, b.means)
    return _Moments(masses, means, a.scatter + b.scatter + (a.masses * share) @ step**2)
