"""The first stage of a selection: fit a candidate for every count and judge them on the sample."""

import time
from dataclasses import dataclass, replace

from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.clustering.external import external_fitter
from prefect_kscout.validity.clustering.kmeans.refine import refine
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.sample import draw_sample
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
    fitter = external_fitter(data, sample, settings)
    found = search(sample, settings, fitter, Previous(previous, data.origin) if previous else None)
    if not sample.complete:
        # Far outliers, left out of the chosen fit on purpose, would drag its centres away.
        trimmed = (
            found.candidates[found.choice] if found.trimmed and found.choice is not None else None
        )
        own = [c for c in found.candidates if c.algorithm == "kmeans" and c is not trimmed]
        moved = dict(zip(own, refine(data, sample, [each.prototypes for each in own]), strict=True))
        candidates = [
            replace(each, prototypes=moved[each]) if each in moved else each
            for each in found.candidates
        ]
        found = replace(found, candidates=candidates)
    return Fitted(found, sample.n_rows, len(sample.X), time.perf_counter() - began)
