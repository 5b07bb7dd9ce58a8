"""How a table's columns become the features that are clustered. Saved with the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError

_ARRAYS = ("pivot", "knee", "center", "spread", "components")


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """features = ((tamed - center) / spread) @ components.T, each step if it is set.

    tamed = asinh((originals - pivot) / knee) in the columns whose knee is not zero.
    """

    inputs: Mapping[str, int]  # the source's columns and their widths: over 1 for a list
    identifiers: tuple[str, ...] = ()
    drops_zero_rows: bool = False
    pivot: Floats | None = None
    knee: Floats | None = None
    center: Floats | None = None
    spread: Floats | None = None
    components: Floats | None = None
    note: str = ""  # what was done and why, for people
    warnings: tuple[str, ...] = ()
    missing_codes: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by input, as -999

    @property
    def columns(self) -> list[str]:
        """A name for each column of the originals."""
        return [
            name if width == 1 else f"{name}[{i}]"
            for name, width in self.inputs.items()
            for i in range(width)
        ]

    @property
    def scale(self) -> str:
        return "none" if self.spread is None else "standard" if self.knee is None else "log"

    @property
    def is_identity(self) -> bool:
        return all(getattr(self, name) is None for name in _ARRAYS)

    def has_features_of(self, other: "Preprocessing") -> bool:
        """Whether both make the same features of the same columns."""
        ours, theirs = self.to_dict(), other.to_dict()
        return all(ours[name] == theirs[name] for name in ("inputs", *_ARRAYS))

    def transform(self, originals: Array) -> Array:
        """Rows in the original columns and units, as features."""
        X = np.asarray(originals)
        if X.ndim != 2 or X.shape[1] != sum(self.inputs.values()):
            raise InputError(
                f"The model needs rows of {len(self.columns)} columns, not the shape {X.shape}."
            )
        if self.is_identity:
            return X
        X = np.array(X, np.float64)
        if self.pivot is not None and self.knee is not None:
            bent = self.knee > 0
            X[:, bent] = np.arcsinh((X[:, bent] - self.pivot[bent]) / self.knee[bent])
        if self.center is not None:
            X -= self.center
        if self.spread is not None:
            X /= self.spread
        if self.components is None:
            narrow = np.asarray(originals).dtype == np.float32
            return np.asarray(X, np.float32 if narrow else np.float64)
        # A matrix product's last bits depend on the batch. Rounding keeps equal rows equal.
        fractions, exponents = np.frexp(X @ self.components.T)
        return np.asarray(np.ldexp(fractions.astype(np.float32), exponents, dtype=np.float64))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return values | {
            "inputs": [list(item) for item in self.inputs.items()],  # sorted keys would reorder
            "identifiers": list(self.identifiers),
            "warnings": list(self.warnings),
            "scale": self.scale,
            **{name: None if values[name] is None else values[name].tolist() for name in _ARRAYS},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Preprocessing":
        saved = {"missing_codes": {}, "pivot": None, "knee": None, **saved}  # format version 1
        values: dict[str, Any] = {each.name: saved[each.name] for each in fields(cls)}
        values |= {name: np.array(saved[name]) for name in _ARRAYS if saved[name] is not None}
        values |= {name: tuple(saved[name]) for name in ("identifiers", "warnings")}
        values["inputs"] = dict(saved["inputs"])
        return cls(**values)
