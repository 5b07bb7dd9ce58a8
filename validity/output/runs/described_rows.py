"""One pass over a table for what is not a feature: described columns, and the typical rows' ids."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.core.dataset import tree_reduce
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.output.describing.profiling import Clustering
from prefect_kscout.validity.output.describing.summaries import to_json
from prefect_kscout.validity.output.describing.tallies import Members, Tally, merged, tally
from prefect_kscout.validity.output.describing.typical import TypicalRows
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.record import RowId
from prefect_kscout.validity.result import strict_json

_TEXTS, _TEXTS_PER_CLUSTER = 40_000, (20, 2_000)  # whose words are counted
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class _Numbered(NamedTuple):
    """One run's clusters. Those of all runs are numbered end to end."""

    clustering: Clustering
    first: int  # the number of its first cluster

    def locate(self, originals: Array) -> tuple[Array, Floats]:
        labels, distances = self.clustering.locate(originals)
        return self.first + labels, distances


class _Gathered(NamedTuple):
    typical: TypicalRows
    ids: dict[int, RowId]  # of the typical rows, by their numbers
    tallies: dict[str, Tally]  # by described column

    def merged(self, other: "_Gathered") -> "_Gathered":
        typical, ids = self.typical.merged(other.typical), self.ids | other.ids
        tallies = {name: merged(each, other.tallies[name]) for name, each in self.tallies.items()}
        return _Gathered(typical, {row: ids[row] for row in typical.rows.tolist()}, tallies)


def describe_rows(runs: dict[int, Run], parts: Sequence[Delayed], lengths: Sequence[int]) -> None:
    """Put `typical_rows` and `described` in each run's result.

    `parts` are Delayed ClusteredRows of `lengths` rows. `runs` go by the rows' group numbers;
    if there are no groups, the one run has the number 0.
    """
    firsts = accumulate((run.n_clusters for run in runs.values()), initial=0)
    clusters = {
        group: _Numbered(_clustering(run), first)
        for (group, run), first in zip(runs.items(), firsts, strict=False)
    }
    sizes = np.concatenate([run.sizes for run in runs.values()])
    rates = np.clip(_TEXTS // len(sizes), *_TEXTS_PER_CLUSTER) / np.maximum(sizes, 1)
    shared, bounds = constant((clusters, rates)), pairwise(accumulate(lengths, initial=0))
    gathered = [
        delayed(_gather)(shared, part, start)
        for part, (start, stop) in zip(parts, bounds, strict=True)
        if stop > start
    ]
    total: _Gathered = tree_reduce(_Gathered.merged, gathered).compute()

    positions = total.typical.by_cluster(len(sizes))
    for group, run in runs.items():
        own = slice(clusters[group].first, clusters[group].first + run.n_clusters)
        set_typical_rows(run, positions[own], total.ids)
        run.result["described"] = [
            to_json(each.summary(name, own, run.sizes)) for name, each in total.tallies.items()
        ]


def set_typical_rows(run: Run, positions: Sequence[Array], ids: Mapping[int, RowId]) -> None:
    """Put in the result, for each cluster, the `ids` of the rows at its `positions`."""
    run.result["typical_rows"] = strict_json(
        [
            [{name: _plain(value) for name, value in ids[row].items()} for row in rows.tolist()]
            for rows in positions
        ]
    )


def _clustering(run: Run) -> Clustering:
    return Clustering(run.model_from_zero, run.centers - run.model.origin, run.preprocessing)


def _gather(
    shared: tuple[dict[int, _Numbered], Floats], part: ClusteredRows, start: int
) -> _Gathered:
    by_group, rates = shared
    rows, numbers = part, start + np.arange(len(part.originals))
    if part.groups is not None:
        has_model = np.flatnonzero(np.isin(part.groups, list(by_group)))
        rows, numbers = part.take(has_model), numbers[has_model]
    clusters, distances = _located(by_group, rows)
    typical = TypicalRows.among(rows.originals, clusters, distances, rows.weights)
    typical = typical._replace(rows=numbers[typical.rows])
    ids = part.ids.take(typical.rows - start).to_pylist()
    # An even sample by row number, so that it does not depend on how the table was cut.
    sampled = numbers * _GOLDEN_RATIO % 1 < rates[clusters]
    weights = np.ones(len(numbers)) if rows.weights is None else rows.weights
    members = Members(clusters, weights, sampled, len(rates))
    return _Gathered(
        typical,
        dict(zip(typical.rows.tolist(), ids, strict=True)),
        {name: tally(rows.described[name], members) for name in rows.described.column_names},
    )


def _located(by_group: dict[int, _Numbered], rows: ClusteredRows) -> tuple[Array, Floats]:
    if rows.groups is None:
        return by_group[0].locate(rows.originals)
    clusters, distances = np.zeros(len(rows.groups), np.intp), np.zeros(len(rows.groups))
    order = np.argsort(rows.groups, kind="stable")
    groups, starts = np.unique(rows.groups[order], return_index=True)
    for group, own in zip(groups, np.split(order, starts)[1:], strict=True):
        clusters[own], distances[own] = by_group[group].locate(rows.originals[own])
    return clusters, distances


def _plain(value: object) -> object:
    """An id as JSON can hold it: a date or a decimal becomes text."""
    return value if isinstance(value, str | int | float | None) else str(value)
