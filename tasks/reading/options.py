"""What a user can say about how to read a table."""

import codecs
import csv
import re
from dataclasses import dataclass

from prefect_kscout.validity.core.errors import InputError

SCALES = ("auto", "none", "standard", "log")


def split_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes."""
    return next(csv.reader([re.sub(r"[\r\n]+", " ", text)], skipinitialspace=True))


def check_encoding(name: str) -> str:
    """Return Python's own name for a text encoding."""
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs such as zip
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding is {name!r}. Name a text encoding, such as cp1252, latin-1 or utf-16."
        ) from None


@dataclass(frozen=True)
class TableOptions:
    """`columns`, `exclude`, `id` and `describe` take a sequence of names, or text as "a,b"."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    describe: tuple[str, ...] = ()
    weight: str | None = None
    labels: str | None = None
    by: str | None = None
    filter: str | None = None
    scale: str = "auto"
    pca: int | None = None
    metric: str = "euclidean"
    seed: int = 0

    def __post_init__(self) -> None:
        for field in ("columns", "exclude", "id", "describe"):
            value = () if (given := getattr(self, field)) is None else given
            names = split_names(value) if isinstance(value, str) else value
            object.__setattr__(self, field, tuple(dict.fromkeys(names)))
        if self.scale not in SCALES:
            raise InputError(f"--scale is {self.scale!r}. Use one of: {', '.join(SCALES)}.")
        if self.pca is not None and self.pca < 1:
            raise InputError(f"--pca is {self.pca}. Give a number of components, 1 or more.")
        if self.by == "":
            raise InputError("--by is empty. Name the column that holds the groups.")
        if both := [name for name in self.reserved if name in self.columns]:
            raise InputError(
                f"Column {both[0]!r} is both in --columns and {self.reserved[both[0]]}. Choose one."
            )

    @property
    def naming(self) -> str | None:
        """The column that names each row's cluster or group."""
        return self.labels if self.by is None else self.by

    @property
    def reserved(self) -> dict[str, str]:
        """The columns that these options keep out of the features, each with its reason."""
        roles = {self.weight: "the weight", self.labels: "the labels", self.by: "the groups"}
        return {
            **{name: "only describes" for name in self.describe if name not in self.columns},
            **dict.fromkeys(self.exclude, "excluded"),
            **dict.fromkeys(self.id, "an identifier"),
            **{name: role for name, role in roles.items() if name is not None},
        }
