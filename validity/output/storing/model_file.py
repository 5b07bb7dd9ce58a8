"""The saved model: a NumPy archive of plain arrays, with one JSON header and no pickle."""

import zipfile
import zlib
from typing import Any

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.predicting.distances import Extent
from prefect_kscout.validity.output.record import GENERATOR
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.storing.layout import MODEL, RESULT
from prefect_kscout.validity.result import FORMAT_VERSION

# What reading a cut, edited or foreign file can raise.
DAMAGE = (LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def dump_model(run: Run | GroupedRun) -> bytes:
    header = {**GENERATOR, "format_version": FORMAT_VERSION, "run_id": run.id}
    if isinstance(run, Run):
        return pack(header | _parts(run))
    groups = [[name, _parts(each)] for name, each in run.groups.items()]
    return pack(header | {"preprocessing": run.preprocessing.to_dict(), "groups": groups})


def parse_run(result: dict[str, Any], content: bytes, name: str) -> Run | GroupedRun:
    """Return the run of a result and of what `dump_model` made of it."""
    if not content.startswith(b"PK"):  # NumPy would suggest unpickling it
        raise ValueError(f"{name} is not a NumPy archive")
    saved = unpack(content)
    check_version(saved, name)
    if saved["run_id"] != result["run_id"]:
        raise ValueError(f"{RESULT} and {MODEL} are from different runs")
    if "groups" not in saved:
        return _run(result, saved)
    groups = {group: _run(result["groups"][group], parts) for group, parts in saved["groups"]}
    return GroupedRun(result, Preprocessing.from_dict(saved["preprocessing"]), groups)


def _parts(run: Run) -> dict[str, Any]:
    return {
        "model": run.model.to_parts(),
        "preprocessing": run.preprocessing and run.preprocessing.to_dict(),
        "spread": run.spread and run.spread._asdict(),
    }


def _run(result: dict[str, Any], saved: dict[str, Any]) -> Run:
    preprocessing = saved["preprocessing"] and Preprocessing.from_dict(saved["preprocessing"])
    spread = Extent(**saved["spread"]) if saved.get("spread") else None
    return Run(result, Model.from_parts(**saved["model"]), preprocessing, spread)


def check_version(header: dict[str, Any], name: str) -> None:
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {header['format_version']}, and this kscout reads up to "
            f"version {FORMAT_VERSION}. Upgrade prefect-kscout."
        )
