"""The first stage of a selection: fit a candidate for every count and judge them on the sample."""

import time
from dataclasses import dataclass, replace

from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.clustering.external import external_fitter
from prefect_kscout.validity.clustering.kmeans.refine import refine
from prefect_kscout.validity.clustering.rare import RareRows
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.sample import Sample, draw_sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.searching import Previous, Search, search


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that scoring needs from the fit, and so all that a resumed run needs."""

    search: Search
    sample_rows: int
    distinct_rows: int
    seconds: float

    def to_bytes(self) -> bytes:
        candidates = [vars(each) for each in self.search.candidates]
        return pack({**vars(self), "search": {**vars(self.search), "candidates": candidates}})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Fitted":
        fields = unpack(data)
        found = fields.pop("search")
        found["candidates"] = [Candidate(**each) for each in found["candidates"]]
        return cls(Search(**found), **fields)


@dask_owns_the_cores()
def fit(data: Dataset, settings: Settings, previous: Model | None = None) -> Fitted:
    """Seek candidates on a sample, then refine the K-means ones on every row.

    The clusters of a `previous` model of the same features stay unless a rival is plainly better.
    """
    began = time.perf_counter()
    report("sampling", 0.05)
    sample = draw_sample(data, settings.random_state)
    report("fitting candidates", 0.1)
    before = Previous(previous, data.origin) if previous else None

    def sought(sample: Sample) -> Search:
        return search(sample, settings, external_fitter(data, sample, settings), before)

    found = sought(sample)
    if not sample.complete:
        found, fuller = _refined(data, sample, found, settings.random_state)
        if fuller:
            found, _ = _refined(data, fuller, sought(fuller), settings.random_state)
    return Fitted(found, sample.n_rows, len(sample.X), time.perf_counter() - began)


def _refined(
    data: Dataset, sample: Sample, found: Search, seed: int
) -> tuple[Search, Sample | None]:
    """The K-means candidates on every row, and a fuller sample if this one missed a rare group."""
    # Far outliers, left out of the chosen fit on purpose, would drag its centres away.
    trimmed = found.candidates[found.choice] if found.trimmed and found.choice is not None else None
    own = [c for c in found.candidates if c.algorithm == "kmeans" and c is not trimmed]
    if not own:
        return found, None
    rare = RareRows(sample, own[-1].prototypes, seed)
    centers, (drawn,) = refine(data, sample, [each.prototypes for each in own], rare.drawing)
    moved = dict(zip(own, centers, strict=True))
    candidates = [replace(c, prototypes=moved[c]) if c in moved else c for c in found.candidates]
    return replace(found, candidates=candidates), rare.added_to_sample(drawn)
