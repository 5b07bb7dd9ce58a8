"""One pass over a table for what is not a feature: described columns, and the typical rows' ids."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.core.dataset import tree_reduce
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.runs.summaries import to_json
from prefect_kscout.validity.output.runs.tallies import Members, Tally, tally
from prefect_kscout.validity.result import strict_json

TYPICAL_ROWS = 5  # for each cluster
_TEXTS, _TEXTS_PER_CLUSTER = 40_000, (20, 2_000)  # whose words are counted
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class _Clusters(NamedTuple):
    """What a worker needs of one run. The clusters of all runs are numbered end to end."""

    model: Model
    preprocessing: Preprocessing | None
    ids: Array
    centers: Floats  # in the model's working space
    first: int  # the number of its first cluster

    def locate(self, originals: Array) -> tuple[Array, Floats]:
        """Return each row's cluster number, and its squared distance to that cluster's centre."""
        features = self.preprocessing.transform(originals) if self.preprocessing else originals
        at = np.searchsorted(self.ids, self.model.predict(features))
        offsets = (
            to_working_space(features, self.model.origin, self.model.metric) - self.centers[at]
        )
        return self.first + at, np.einsum("ij,ij->i", offsets, offsets)


class _Typical(NamedTuple):
    """Candidates for the most typical rows. Among equals, the earlier row comes first."""

    clusters: Array
    n_missing: Array
    distances: Floats
    ids: pa.Table

    def best(self) -> "_Typical":
        """Keep each cluster's nearest rows, complete ones first: a filled cell is no evidence."""
        order = np.lexsort((self.distances, self.n_missing, self.clusters))
        clusters = self.clusters[order]
        kept = order[np.arange(len(order)) - np.searchsorted(clusters, clusters) < TYPICAL_ROWS]
        return _Typical(
            self.clusters[kept], self.n_missing[kept], self.distances[kept], self.ids.take(kept)
        )

    def merged(self, other: "_Typical") -> "_Typical":
        clusters, n_missing, distances = map(np.append, self[:3], other[:3])
        return _Typical(
            clusters, n_missing, distances, pa.concat_tables([self.ids, other.ids])
        ).best()


class _Partial(NamedTuple):
    typical: _Typical
    tallies: dict[str, Any]  # a Tally for each described column

    def merged(self, other: "_Partial") -> "_Partial":
        tallies = {name: each.merged(other.tallies[name]) for name, each in self.tallies.items()}
        return _Partial(self.typical.merged(other.typical), tallies)


def describe_rows(runs: dict[int, Run], parts: Sequence[Delayed], lengths: Sequence[int]) -> None:
    """Put `typical_rows` and `described` in each run's result.

    `parts` are Delayed ClusteredRows of `lengths` rows. `runs` go by the rows' group numbers;
    if there are no groups, the one run has the number 0.
    """
    firsts = accumulate((run.n_clusters for run in runs.values()), initial=0)
    clusters = {
        group: _Clusters(
            run.model,
            run.preprocessing,
            np.array(run.cluster_ids),
            run.centers - run.model.origin,
            first,
        )
        for (group, run), first in zip(runs.items(), firsts, strict=False)
    }
    sizes = np.concatenate([run.sizes for run in runs.values()])
    rates = np.clip(_TEXTS // len(sizes), *_TEXTS_PER_CLUSTER) / np.maximum(sizes, 1)
    shared = constant((clusters, rates))
    starts = accumulate(lengths, initial=0)
    partials = [delayed(_partial)(shared, *each) for each in zip(parts, starts, strict=False)]
    total: _Partial = tree_reduce(_Partial.merged, partials).compute()

    typical: list[list[dict[str, Any]]] = [[] for _ in sizes]
    for cluster, row in zip(total.typical.clusters, total.typical.ids.to_pylist(), strict=True):
        typical[cluster].append({name: _plain(value) for name, value in row.items()})
    tallies: dict[str, Tally] = total.tallies
    for group, run in runs.items():
        own = slice(clusters[group].first, clusters[group].first + run.n_clusters)
        run.result["typical_rows"] = strict_json(typical[own])
        run.result["described"] = [
            to_json(each.summary(name, own, run.sizes)) for name, each in tallies.items()
        ]


def _partial(
    shared: tuple[dict[int, _Clusters], Floats], rows: ClusteredRows, start: int
) -> _Partial:
    by_group, rates = shared
    n = len(rows.originals)
    clusters, distances = np.full(n, -1), np.zeros(n)
    if rows.groups is None:
        clusters, distances = by_group[0].locate(rows.originals) if n else (clusters, distances)
    else:
        order = np.argsort(rows.groups, kind="stable")
        groups, starts = np.unique(rows.groups[order], return_index=True)
        for group, own in zip(groups, np.split(order, starts)[1:], strict=True):
            if group in by_group:
                clusters[own], distances[own] = by_group[group].locate(rows.originals[own])
    kept = np.flatnonzero(clusters >= 0)
    rows, clusters = rows.take(kept) if len(kept) < n else rows, clusters[kept]
    # An even sample by row number, so that it does not depend on how the table was cut.
    sampled = (start + kept) * _GOLDEN_RATIO % 1 < rates[clusters]
    weights = np.ones(len(kept)) if rows.weights is None else rows.weights
    members = Members(clusters, weights, sampled, len(rates))
    return _Partial(
        _Typical(clusters, np.isnan(rows.originals).sum(axis=1), distances[kept], rows.ids).best(),
        {name: tally(rows.described[name], members) for name in rows.described.column_names},
    )


def _plain(value: object) -> object:
    """An id as JSON can hold it: a date or a decimal becomes text."""
    return value if isinstance(value, str | int | float | None) else str(value)
