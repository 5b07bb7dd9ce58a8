"""A finished run: the selection, what it says about the original columns, and its model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.density import Density
from prefect_kscout.validity.output.describing.names import ClusterName, name_clusters, public_names
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.describing.summaries import (
    Shares,
    Summary,
    from_json,
    means_of,
    representative,
    shares_of,
    single_numbers,
)
from prefect_kscout.validity.output.describing.traits import Trait
from prefect_kscout.validity.output.predicting.distances import Assignment, Extent, assign
from prefect_kscout.validity.output.predicting.prediction import predict
from prefect_kscout.validity.record import (
    ClustersChange,
    RowId,
    RunRecord,
    SavedRecord,
    Split,
    TimelinePoint,
)

if TYPE_CHECKING:
    from prefect_kscout.validity.output.report.document import Drawing

# The mean of fewer rows comes close to showing them, so it is kept from the Prefect server.
FEWEST_ROWS = 5


class BaseRun:
    """What every kind of run reads from its result.json."""

    result: SavedRecord

    @property
    def id(self) -> str:
        return self.result["run_id"]

    @property
    def n_clusters(self) -> int:
        return self.result["n_clusters"]

    @property
    def warnings(self) -> list[Notice]:
        return self.result["warnings"]

    @property
    def n_rows(self) -> int:
        return self.result["n_rows"]

    @property
    def created(self) -> str:
        return self.result["created"]

    @property
    def source(self) -> str | None:
        return self.result.get("source")

    @property
    def scaling(self) -> str:
        return self.result["scaling"]

    @property
    def timings(self) -> dict[str, float]:
        """Seconds by stage: the result's own dictionary, to which later stages add."""
        return self.result["timings"]

    @property
    def held(self) -> list[str]:
        """Why the run is not to become current; empty if it is."""
        return list(self.result.get("held", ()))

    def warn(self, code: str, what: str, error: Exception) -> None:
        """Note a failure that the result survives. Its text might quote data, so is only logged."""
        logging.getLogger(__name__).debug(what, exc_info=error)
        if (warning := Notice(code, f"{what} ({type(error).__name__}).")) not in self.warnings:
            self.warnings.append(warning)


@dataclass(frozen=True, eq=False, repr=False)
class Run(BaseRun):
    """`result` is result.json. Its lists with an entry per cluster follow `cluster_ids`."""

    result: RunRecord
    model: Model
    preprocessing: Preprocessing | None
    extent: Extent | None = None  # known if the training rows were at hand
    density: Density | None = None  # not saved, except as the report's picture
    typical_positions: Sequence[Array] = ()  # not saved: for each cluster, among the usable rows
    figures: dict[str, "Drawing | None"] = field(default_factory=dict)  # those already drawn

    @property
    def cluster_ids(self) -> list[int]:
        return list(self.result["cluster_ids"])

    @property
    def columns(self) -> list[str]:
        """The original columns; an array's are named by their position."""
        return self.result["columns"] or [f"column {i}" for i in range(len(self.model.origin))]

    @cached_property
    def profile(self) -> Profile:
        return Profile.from_dict(self.result["profile"])

    @property
    def sizes(self) -> Array:
        return np.array(self.result["sizes"])

    @property
    def centers(self) -> Floats:
        """As (clusters, features), after scaling and PCA."""
        return np.array(self.result["centers"], float)

    @property
    def comparison(self) -> ClustersChange | None:
        return self.result["comparison"]

    @property
    def timeline(self) -> list[TimelinePoint]:
        """The job's clusters at each run up to this one, or this one's if none are recorded."""
        own = TimelinePoint(
            run_id=self.id,
            created=self.created,
            cluster_ids=self.cluster_ids,
            sizes=self.sizes.tolist(),
        )
        return list(self.result.get("timeline", [own]))

    @property
    def names(self) -> list[str]:
        """A short, distinct name for each cluster. It may hold cell values."""
        return list(self.result.get("names") or (name.text for name in self.named))

    @property
    def public_names(self) -> list[str]:
        """The names as the Prefect server may see them: made of column names alone."""
        return public_names(self.named, self.cluster_ids, list(self.sizes < FEWEST_ROWS))

    @property
    def saved_names(self) -> list[ClusterName]:
        """The names in the result: none in a folder from before there were names."""
        saved = zip(self.result.get("names", ()), self.result.get("name_traits", ()), strict=False)
        return [ClusterName(text, [Trait.from_dict(x) for x in traits]) for text, traits in saved]

    @property
    def named(self) -> list[ClusterName]:
        """The saved names, or else new ones, with the traits that they state."""
        return self.saved_names or name_clusters(
            self.summaries, self.cluster_ids, {}, not self.has_vectors
        )

    @property
    def typical_rows(self) -> list[list[RowId]]:
        """For each cluster, the identifiers of the rows nearest its centre, if they were sought."""
        return list(self.result.get("typical_rows", ()))

    @property
    def splits(self) -> list[Split]:
        return list(self.result.get("splits", ()))

    @property
    def described(self) -> list[Summary]:
        """The summaries of the `--describe` columns."""
        return [from_json(each) for each in self.result.get("described", ())]

    @property
    def summaries(self) -> list[Summary]:
        """What traits are drawn from: the features outside vectors, and the described columns."""
        features = {each.column for each in self.feature_summaries}
        others = [each for each in self.described if each.column not in features]
        return [representative(each, self.sizes) for each in (*self.feature_summaries, *others)]

    @property
    def readable_columns(self) -> list[int]:
        """The positions of the numbers that mean something alone, unlike a vector's parts."""
        return [] if self.model.reduction else single_numbers(self.columns, self.preprocessing)

    @cached_property
    def feature_summaries(self) -> list[Summary]:
        numbers = means_of(self.profile, self.columns, self.readable_columns)
        return [
            *numbers,
            *(shares_of(self.profile, self.preprocessing) if self.preprocessing else ()),
        ]

    @property
    def has_vectors(self) -> bool:
        """Whether some features are parts of a vector, such as an embedding."""
        widths = (len(x.values) if isinstance(x, Shares) else 1 for x in self.feature_summaries)
        return sum(widths) < len(self.columns)

    @property
    def model_from_zero(self) -> Model:
        """The model, with each cluster's position in `cluster_ids` in place of its id."""
        ids = self.cluster_ids
        return self.model.renumbered(np.searchsorted(ids, np.arange(max(ids) + 1)))

    @property
    def assign_features(self) -> Callable[[Array], Assignment]:
        """A function from preprocessed rows to clusters, distances and margins, for workers."""
        return partial(assign, self.model, self.extent)

    def predict(self, X: Matrix) -> Any:
        """The cluster of each row of X, which is in the original columns and units.

        It is -1 for a row that a run would leave out, such as one that lacks most features.
        """
        return predict(self.model, self.preprocessing, X)

    def __repr__(self) -> str:
        return f"Run(id={self.id!r}, n_clusters={self.n_clusters})"
