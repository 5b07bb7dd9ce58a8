"""The labelled data that indices and pair searches work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.core.settings import Settings

if TYPE_CHECKING:
    from prefect_kscout.validity.clustering.candidates import Candidate


def scoring_rows(n_rows: int, size: int, seed: int) -> Array:
    """The sample for scoring. The rows that the candidates were fitted on would flatter them."""
    return sample_rows(n_rows, size, stream(seed, "scoring sample"))


@dataclass(frozen=True, eq=False)
class Scoring:
    """What every index may use. Lists have one entry per candidate; no cluster is empty."""

    data: Dataset  # its blocks carry every candidate's labels
    settings: Settings
    counts: list[int]
    sizes: list[Array]  # rows per cluster
    masses: list[Floats]  # weight per cluster
    centroids: list[Floats]  # weighted means, in the working space
    candidates: "Sequence[Candidate] | None" = None  # None for labels made elsewhere
    sample: Block | None = None  # uniform and labelled; all the rows if they are few
    sample_size: int | None = None  # a score function's request for an estimate
    exact: bool = False  # no estimates at all
    shared: dict[str, Any] = field(default_factory=dict)  # whatever two indices both use
    # By index: its first pass and the total, if that was run.
    first_passes: dict[str, tuple[Pass, Any]] = field(default_factory=dict)

    @property
    def centers(self) -> list[Floats]:
        """(clusters, columns) for each candidate: the centres that label its rows, whose bisectors
        are then its very boundaries, or its centroids if it has no such centres."""
        if self.candidates is None:
            return self.centroids
        return [
            each.prototypes[np.argsort(each.cluster_of)] if each.has_centers else centroids
            for each, centroids in zip(self.candidates, self.centroids, strict=True)
        ]

    def must_be_exact(self, name: str) -> bool:
        """Whether the index of this name may not be estimated: none may be, or it decides."""
        return self.exact or self.settings.rule == name
