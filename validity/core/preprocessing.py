"""How a table's columns become the features that are clustered. Saved with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.imputation import Imputer
from prefect_kscout.validity.core.notices import Notice

_ARRAYS = ("pivot", "knee", "center", "spread", "components")


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """features = ((filled - center) / spread) @ components.T, each step if it is set.

    The *originals* are a matrix of the `inputs` in their own units, with NaN for a missing value:
    a column for a number, one for each element of a list, and a 0/1 indicator for each value of a
    category. They are tamed, as asinh((originals - pivot) / knee) in the columns whose knee is not
    zero, and then filled by the `imputer`.
    """

    inputs: Mapping[str, int]  # the source's columns and their widths in the originals
    identifiers: tuple[str, ...] = ()
    drops_zero_rows: bool = False
    pivot: Floats | None = None
    knee: Floats | None = None
    center: Floats | None = None
    spread: Floats | None = None
    components: Floats | None = None
    note: str = ""  # what was done and why, for people
    warnings: tuple[Notice, ...] = ()
    missing_codes: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by input, as -999
    # By input, in the order of its indicators. These are cell values, so no message may quote them.
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keeps_incomplete: bool = False  # whether a row with at least half of its features is usable
    imputer: Imputer | None = None

    @cached_property
    def columns(self) -> list[str]:
        """A name for each column of the originals."""
        return [
            name if width == 1 else f"{name}[{i}]"
            for name, width in self.inputs.items()
            for i in range(width)
        ]

    @cached_property
    def places(self) -> dict[str, slice]:
        """Each input's columns in the originals."""
        bounds = pairwise(accumulate(self.inputs.values(), initial=0))
        return {name: slice(*each) for name, each in zip(self.inputs, bounds, strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(self.inputs.values())

    @property
    def scale(self) -> str:
        return "none" if self.spread is None else "standard" if self.knee is None else "log"

    @property
    def is_identity(self) -> bool:
        """Whether the features of a complete row are its originals."""
        return all(getattr(self, name) is None for name in _ARRAYS)

    def has_features_of(self, other: "Preprocessing") -> bool:
        """Whether both make the same features of the same complete rows."""
        return (
            list(self.inputs.items()) == list(other.inputs.items())
            and self.categories == other.categories
            and all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAYS)
        )

    def mark_missing(self, X: Array) -> Array:
        """Set infinite values and missing codes to NaN, in place. Return the features that each
        row lacks, as int32 (n,). An element of a list is one feature, and so is a whole category.
        """
        for name, codes in self.missing_codes.items():
            values = X[:, self.places[name]]
            values[is_code(values, codes)] = np.nan
        if (finite := np.isfinite(X)).all():
            return np.zeros(len(X), np.int32)
        X[~finite] = np.nan
        for name in self.categories:
            finite[:, self.places[name]][:, 1:] = True
        return np.asarray(X.shape[1] - np.count_nonzero(finite, axis=1), np.int32)

    def has_enough(self, n_missing: Array) -> Array:
        """Which rows can be labelled, given how many features each lacks."""
        n_features = self.width - sum(len(values) - 1 for values in self.categories.values())
        return n_missing <= (n_features // 2 if self.keeps_incomplete else 0)

    def is_zero(self, X: Array) -> Array:
        """Which rows are left out for having no direction."""
        if not self.drops_zero_rows:
            return np.zeros(len(X), bool)
        return np.asarray(~(np.abs(X) > 0).any(axis=1))

    def transform(self, originals: Array, out: Array | None = None) -> Array:
        """Return the features of the originals, (n, width). float32 stays float32 without PCA.

        `out` is a C-contiguous array of the result's shape and type to write them into.
        """
        X = np.asarray(originals)
        if X.ndim != 2 or X.shape[1] != self.width:
            raise InputError(
                f"The model needs rows of {self.width} columns, not the shape {X.shape}."
            )
        if not self.is_identity or (self.imputer and np.isnan(X).any()):
            is_roomy = out is not None and out.dtype == np.float64 and self.components is None
            X = self._features(X, out if is_roomy else None)
        if out is not None and out is not X:
            out[:] = X
        return X if out is None else out

    def _features(self, originals: Array, work: Floats | None) -> Array:
        X = self._tamed_and_filled(originals, work)
        if self.center is not None:
            X -= self.center
        if self.spread is not None:
            X /= self.spread
        if self.components is None:
            return X.astype(np.float32) if originals.dtype == np.float32 else X
        # A matrix product's last bits depend on the batch. Rounding keeps equal rows equal.
        fractions, exponents = np.frexp(X @ self.components.T)
        return np.asarray(np.ldexp(fractions.astype(np.float32), exponents, dtype=np.float64))

    def filled(self, originals: Array) -> Array:
        """Return the originals with an estimate, in the column's own units, for each NaN."""
        if not (self.imputer and (missing := np.isnan(originals)).any()):
            return originals
        X = self._tamed_and_filled(originals)
        if self.pivot is not None and self.knee is not None:
            bent = self.knee > 0
            X[:, bent] = np.sinh(X[:, bent]) * self.knee[bent] + self.pivot[bent]
        return np.where(missing, X.astype(originals.dtype), originals)

    def _tamed_and_filled(self, originals: Array, work: Floats | None = None) -> Floats:
        X = np.empty(originals.shape) if work is None else work
        X[:] = originals
        if self.pivot is not None and self.knee is not None:
            bent = self.knee > 0
            X[:, bent] = np.arcsinh((X[:, bent] - self.pivot[bent]) / self.knee[bent])
        if self.imputer and np.isnan(X).any():
            self.imputer.fill(X)
        return X

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return values | {
            "inputs": [list(item) for item in self.inputs.items()],  # sorted keys would reorder
            "identifiers": list(self.identifiers),
            "warnings": list(self.warnings),
            "scale": self.scale,
            "imputer": self.imputer and {k: v.tolist() for k, v in self.imputer._asdict().items()},
            **{name: None if values[name] is None else values[name].tolist() for name in _ARRAYS},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Preprocessing":
        """Read what `to_dict` gave. A field that an older version did not save has its default."""
        values = {each.name: saved[each.name] for each in fields(cls) if each.name in saved}
        values |= {name: np.array(saved[name]) for name in _ARRAYS if saved.get(name) is not None}
        values["inputs"] = dict(saved["inputs"])
        values["identifiers"] = tuple(saved["identifiers"])
        values["warnings"] = tuple(map(Notice.parse, saved["warnings"]))
        values["categories"] = {k: tuple(v) for k, v in saved.get("categories", {}).items()}
        if imputer := saved.get("imputer"):
            values["imputer"] = Imputer(**{k: np.array(v, float) for k, v in imputer.items()})
        return cls(**values)


def is_code(values: Array, codes: Sequence[float]) -> Array:
    """Which values are one of `codes`, to float32's precision: -999.9 is exact in neither type."""
    found = np.zeros(values.shape, bool)
    for code in codes:
        found |= np.abs(values - code) <= 1e-7 * abs(code)
    return found
