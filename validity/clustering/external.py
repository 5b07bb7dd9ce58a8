"""Candidates from elsewhere: a file in `algorithms/`, or any scikit-learn-style estimator."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.sample import Sample, sample_size
from prefect_kscout.validity.core.settings import SWEPT_ALGORITHMS, Estimator, Settings

Fitter = Callable[[Sequence[int]], list[Candidate]]


def external_fitter(data: Dataset, sample: Sample, settings: Settings) -> Fitter | None:
    """Return what fits `settings.algorithm`, or None for K-means and spectral clustering."""
    if not isinstance(settings.algorithm, str):
        return partial(_fit_estimators, settings.algorithm, sample, data, settings.random_state)
    if settings.algorithm in SWEPT_ALGORITHMS:
        return None
    module = import_module(f"{__package__}.algorithms.{settings.algorithm.replace('-', '_')}")
    return partial(module.fit, sample, settings=settings, data=data)


def _fit_estimators(
    template: Estimator, sample: Sample, data: Dataset, seed: int, counts: Sequence[int]
) -> list[Candidate]:
    """Fit a clone per count on the sample. Other rows go by the nearest centre or sampled row."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    name, params, origin = type(template).__name__, template.get_params(), data.origin
    # In a Pipeline the count belongs to the last step; an earlier n_components is a PCA's.
    last = f"{template.steps[-1][0]}__" if hasattr(template, "steps") else ""
    key = next((last + k for k in ("n_clusters", "n_components") if last + k in params), None)
    if key is None:
        raise InputError(f"{name} has no n_clusters or n_components parameter to sweep.")
    unseeded = [k for k, value in params.items() if k.endswith("random_state") and value is None]
    seeds = dict.fromkeys(unseeded, seed)

    rows, options, room = np.arange(len(sample.X)), {}, sample_size(len(origin))
    if (sample.weights != 1).any() and has_fit_parameter(template, "sample_weight"):
        options["sample_weight"] = sample.weights
    elif data.weighted and ((sample.weights % 1).any() or sample.weights.sum() > room):
        raise InputError(
            f"{name} takes no sample_weight, and only whole weights that sum to at most {room:,} "
            "can be given to it as copies. Drop the weights or use kmeans."
        )
    else:  # the copies that the sample folded together
        copies = sample.weights * min(1.0, room / sample.weights.sum())
        rows = np.repeat(rows, np.maximum(np.rint(copies), 1).astype(int))
    shared = constant((sample.X + origin, rows, options))
    models = (constant(clone(template).set_params(**seeds, **{key: c})) for c in counts)
    fits = dask.compute(*(delayed(_fit_one)(model, shared) for model in models))
    if all(isinstance(fit, ValueError) for fit in fits):
        raise InputError(f"{name} failed at every count. With {counts[0]}: {fits[0]}") from fits[0]

    candidates = []
    for c, fit in zip(counts, fits, strict=True):
        if isinstance(fit, ValueError):
            continue
        labels, centers = fit
        if labels.min() < 0 or len(np.unique(labels)) != c or labels.max() >= c:
            continue
        centers = None if centers is None else centers - origin
        if centers is not None and (nearest_centers(sample.X, [centers])[0] == labels).all():
            candidates.append(Candidate.from_centers(name, centers))
        else:
            candidates.append(Candidate(name, c, sample.X, labels))
    return candidates


def _fit_one(
    model: Any, shared: tuple[Floats, Array, dict[str, Floats]]
) -> tuple[Array, Floats | None] | ValueError:
    """The labels and any centres, or the error with which the estimator refuses this count."""
    X, rows, options = shared
    try:
        model.fit(X[rows], **options)
    except ValueError as refusal:
        return refusal
    last = model[-1] if hasattr(model, "steps") else model
    labels = np.empty(len(X), np.int32)
    if hasattr(model, "predict"):
        labels[:] = model.predict(X)
    elif hasattr(last, "labels_"):
        labels[rows] = last.labels_
    else:
        raise InputError(f"{type(last).__name__} has no predict or labels_: it does not cluster.")
    return labels, getattr(model, "cluster_centers_", None)
