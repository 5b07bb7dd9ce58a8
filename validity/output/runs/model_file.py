"""The saved model: a NumPy archive of plain arrays, with one JSON header and no pickle."""

import zipfile
import zlib
from typing import Any

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs.distances import Spread
from prefect_kscout.validity.output.runs.layout import GENERATOR
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.result import FORMAT_VERSION

# What reading a cut, edited or foreign file can raise.
DAMAGE = (LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def dump_model(run: Run) -> bytes:
    return pack(
        {
            **GENERATOR,
            "format_version": FORMAT_VERSION,
            "run_id": run.id,
            "model": run.model.to_parts(),
            "preprocessing": run.preprocessing and run.preprocessing.to_dict(),
            "spread": run.spread and run.spread._asdict(),
        }
    )


def parse_model(
    content: bytes, name: str
) -> tuple[Model, Preprocessing | None, Spread | None, str]:
    """The inverse of `dump_model`."""
    if not content.startswith(b"PK"):  # NumPy would suggest unpickling it
        raise ValueError(f"{name} is not a NumPy archive")
    saved = unpack(content)
    check_version(saved, name)
    preprocessing = saved["preprocessing"] and Preprocessing.from_dict(saved["preprocessing"])
    spread = Spread(**saved["spread"]) if saved.get("spread") else None
    return Model.from_parts(**saved["model"]), preprocessing, spread, saved["run_id"]


def check_version(header: dict[str, Any], name: str) -> None:
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {header['format_version']}, and this kscout reads up to "
            f"version {FORMAT_VERSION}. Upgrade prefect-kscout."
        )
