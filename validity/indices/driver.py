"""Runs the plans of many indices side by side, one read of the data per step."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector
from prefect_kscout.validity.core.cluster_sums import cluster_bounds, cluster_sums
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import matrix_rows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.sample import sample_size
from prefect_kscout.validity.core.scoring import Scoring, scoring_rows
from prefect_kscout.validity.core.settings import Settings, check_whole
from prefect_kscout.validity.indices.base import Index, Passes, Score
from prefect_kscout.validity.indices.centroids import summing

T = TypeVar("T")


def prepare(
    data: Dataset,
    settings: Settings,
    candidates: Sequence[Candidate] | None = None,
    size: int | None = None,
    indices: Sequence[Index] = (),
) -> Scoring:
    """Find what every index may use, in one pass over labelled data.

    `size` asks for estimates from so many rows. The first passes of `indices` share the read.
    """
    counts = [each.c for each in candidates] if candidates else data.reduce(Pass(_count, max))[0]
    rows = scoring_rows(data.n_rows, size or sample_size(data.n_columns), settings.random_state)
    bounds = cluster_bounds(counts)

    def scoring(sample: Block, sizes: Floats, masses: Floats, sums: Floats) -> Scoring:
        return Scoring(
            data=data,
            settings=settings,
            counts=counts,
            sizes=np.split(sizes.astype(np.int64), bounds[1:-1]),
            masses=np.split(masses, bounds[1:-1]),
            centroids=np.split(sums / masses[:, None], bounds[1:-1]),
            candidates=candidates,
            sample=sample,
            sample_size=size,
            exact=settings.exact,
        )

    if not candidates or len(rows) == data.n_rows:
        if data.whole:  # taking its rows needs no pass
            return scoring(data.take(rows), *data.reduce(summing(counts))[0])
        totals, sample = data.reduce(summing(counts), data.taking(rows))
        return scoring(sample, *totals)
    sample = data.take(rows)
    preview = scoring(sample, *_extrapolated(sample, bounds, data.n_rows))
    asked = {each.name: each.first_pass(preview) for each in indices if each.first_pass}
    passes = {name: each for name, each in asked.items() if each}
    totals, *others = data.reduce(summing(counts), *passes.values())
    first_passes = dict(zip(passes, zip(passes.values(), others, strict=True), strict=True))
    return replace(scoring(sample, *totals), first_passes=first_passes)


def _extrapolated(sample: Block, bounds: Array, n_rows: int) -> tuple[Floats, Floats, Floats]:
    """`cluster_sums` of all the rows, judged by a sample. An unseen cluster gets half a row."""
    sizes, masses, sums = cluster_sums(sample, bounds)
    masses[sizes == 0], sizes[sizes == 0] = sample.mass().mean() / 2, 0.5
    scale = n_rows / len(sample.X)
    return np.ceil(sizes * scale), masses * scale, sums * scale


def evaluate(indices: Sequence[Index], scoring: Scoring) -> dict[str, list[Score]]:
    """Return every index's score for every candidate. No pass is run twice."""
    plans = side_by_side([index.plan(scoring) for index in indices])
    totals: dict[Pass, Any] = {}
    reply: Any = None
    step = 0
    while True:
        report("scoring", 1 - 0.5**step)
        step += 1
        try:
            asked = plans.send(reply)
        except StopIteration as done:
            return {index.name: each for index, each in zip(indices, done.value, strict=True)}
        if fresh := [each for each in dict.fromkeys(asked) if each not in totals]:
            totals.update(zip(fresh, scoring.data.reduce(*fresh), strict=True))
        reply = tuple(totals[each] for each in asked)


def side_by_side(
    plans: Sequence[Passes[T]],
) -> Generator[tuple[Pass, ...], tuple[Any, ...], list[T]]:
    """Join plans into one whose every step holds a step of each, and return their results in order.

    A plan yields a Pass and is sent its total, or yields a tuple of them and is sent a tuple.
    """
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(plans)))
    while True:
        asked = {}
        for i, reply in replies.items():
            try:
                asked[i] = plans[i].send(reply)
            except StopIteration as done:
                results[i] = done.value
        if not asked:
            return [results[i] for i in range(len(plans))]
        totals = iter((yield tuple(each for ask in asked.values() for each in _passes(ask))))
        replies = {
            i: next(totals) if isinstance(ask, Pass) else tuple(islice(totals, len(ask)))
            for i, ask in asked.items()
        }


@dask_owns_the_cores()
def score_labelling(
    indices: Sequence[Index],
    X: Matrix,
    labels: Vector,
    settings: Settings,
    sample_weight: Vector | None = None,
    size: int | None = None,
    block_rows: int | None = None,
) -> dict[str, Score]:
    """Score one clustering that was made elsewhere."""
    if labels is None:
        raise InputError("labels is None: give each row's cluster.")
    rows = matrix_rows(X)
    if size is not None and size >= len(rows):
        settings, size = replace(settings, exact=True), None
    for index in indices:
        if index.check:
            index.check(len(rows), rows.n_columns, settings)
    data = as_dataset(rows, sample_weight, settings.metric, labels, block_rows)
    scores = evaluate(indices, prepare(data, settings, size=size))
    return {name: score for name, (score,) in scores.items()}


def score_one(
    index: Index,
    X: Matrix,
    labels: Vector,
    *,
    sample_weight: Vector | None = None,
    sample_size: int | None = None,
    block_rows: int | None = None,
    **options: Any,
) -> Score:
    """Back a public score function: exact unless given `sample_size`, and never undefined.

    As in scikit-learn, the label -1 is a cluster like any other. `options` are fields of Settings.
    """
    if sample_size is not None:
        sample_size = check_whole("sample_size", sample_size, 2, 2**62)
    settings = Settings(exact=sample_size is None, **options)
    scores = score_labelling([index], X, labels, settings, sample_weight, sample_size, block_rows)
    if (score := scores[index.name]).status == "undefined":
        raise InputError(f"The {index.name} index is undefined here: {score.reason}.")
    return score


def _passes(ask: Pass | Sequence[Pass]) -> Sequence[Pass]:
    return [ask] if isinstance(ask, Pass) else ask


def _count(block: Block) -> list[int]:
    assert block.labels is not None
    return [int(block.labels.max()) + 1]
