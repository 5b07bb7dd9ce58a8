"""Run the algorithms on a sample and measure what they make, as far as its structure reaches."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.pool import Labelling, Pool, kmeans_labellings
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.fitting.blobs import measure_blobs
from prefect_kscout.validity.rule import blob, constants
from prefect_kscout.validity.rule.blob import Signs
from prefect_kscout.validity.rule.counts import first_counts, further_counts
from prefect_kscout.validity.rule.evidence import evidence
from prefect_kscout.validity.rule.measuring import Measurer, adjusted_rand
from prefect_kscout.validity.rule.table import MeasureTable

_MOST_ROUNDS = 8


class Sweep:
    """The labellings of a sample of two distinct rows or more, and their measures.

    Attributes:
        pool: What made the labellings, and turns them into candidates.
        measurer: Holds the labellings, in the order of the table's entries.
        table: Their measures.
        structure: Above 1 if the sample is more than a single blob.
        candidates: Those made so far, by entry of the table.
        movable: The entries whose centres may be refined on all the data.
    """

    measurer: Measurer
    table: MeasureTable
    structure: float

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        counts = first_counts(pool.settings.clusters or (), len(pool.prepared.X))
        self._fit(counts, self._first_kmeans)
        for _ in range(_MOST_ROUNDS if self.structure > 1 else 0):
            if not (counts := further_counts(self.table)):
                break
            self._fit(counts, self._further_kmeans)
        self._restart()
        self.candidates: dict[int, Candidate] = {}
        self.movable: set[int] = set()

    @property
    def labellings(self) -> list[Labelling]:
        """One for each entry of the table."""
        return self.measurer.labellings

    def add(self, labellings: Sequence[Labelling]) -> range:
        """Measure labellings that were made elsewhere, and our own at any count that they need.

        Returns the entries of the table that the former have.
        """
        wanted = first_counts([each.c for each in labellings], len(self.pool.prepared.X))
        if counts := [c for c in wanted if c not in self.table.kmeans]:
            self._fit(counts, self._further_kmeans)
        self.table = self.measurer.add(labellings)
        return range(len(self.labellings) - len(labellings), len(self.labellings))

    def adopt(self, candidates: Sequence[Candidate]) -> range:
        """Measure candidates that were fitted elsewhere, and return their entries of the table."""
        entries = self.add(self.pool.labelled_by(candidates))
        self.candidates.update(zip(entries, candidates, strict=True))
        return entries

    def candidates_at(self, entries: Collection[int]) -> dict[int, Candidate]:
        """Return the candidate for each of these entries of the table."""
        new = {entry: self.labellings[entry] for entry in entries if entry not in self.candidates}
        kmeans = {entry: each for entry, each in new.items() if each.fit}
        for entry in new.keys() - kmeans.keys():
            self.candidates[entry] = self.pool.on_landmarks(new[entry])
        for entry, settled in zip(kmeans, self.pool.settled(list(kmeans.values())), strict=True):
            # Outliers, left out on purpose, would drag these centres away on all the rows too.
            judged = self.pool.without_outliers(kmeans[entry], settled)
            self.candidates[entry] = judged or settled
            self.movable |= set() if judged else {entry}
        return {entry: self.candidates[entry] for entry in entries}

    def _fit(self, counts: list[int], add_kmeans: Callable[[list[int]], None]) -> None:
        """Add K-means' labellings, and meanwhile make the spectral ones, which take longer."""
        ways, size = [self.pool.spectral, add_kmeans], self.pool.prepared.graph.shared.size
        spectral, _ = map_on_sample(lambda way: way(counts), ways, size)
        self.table = self.measurer.add(spectral or [])

    def _first_kmeans(self, counts: list[int]) -> None:
        """Add the best K-means that a thorough search finds, and test for one blob by it."""
        prepared, settings = self.pool.prepared, self.pool.settings
        seed, spherical = (
            settings.random_state,
            settings.metric == "cosine" and prepared.axes is None,
        )
        self.measurer = Measurer(prepared, seed)
        signs = Signs.of(self.measurer.add(kmeans_labellings(prepared, counts, seed)))
        blobs = measure_blobs(prepared, blob.references_needed(signs, spherical), seed, spherical)
        self.structure = blob.structure(signs, blobs)

    def _further_kmeans(self, counts: list[int]) -> None:
        self.measurer.add(self.pool.quick_kmeans(counts))

    def _restart(self) -> None:
        """Let K-means start from a spectral winner, and keep the result if it is the same.

        The least inertia may lie in halving a large cluster, where the data has a small one.
        """
        values = evidence(self.table)
        if values[self.table.is_kmeans].max() == values.max():
            return
        winner = self.measurer.labellings[int(np.argmax(values))]
        restarted = self.pool.kmeans_from(winner)
        if adjusted_rand([winner.labels, restarted.labels])[0, 1] >= constants.SAME:
            self.table = self.measurer.add([restarted])
