"""The saved model: a NumPy archive of plain arrays, with one JSON header and no pickle."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.predicting.distances import Extent
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.storing.layout import MODEL, RESULT
from prefect_kscout.validity.record import (
    FORMAT_VERSION,
    GENERATOR,
    RunRecord,
    SkippedRecord,
    parsed,
)

# What reading a cut, edited or foreign file can raise.
DAMAGE = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


def dump_model(run: Run | GroupedRun) -> bytes:
    header = {"generator": GENERATOR, "format_version": FORMAT_VERSION, "run_id": run.id}
    if isinstance(run, Run):
        return pack(header | _parts(run))
    groups = [[name, _parts(each)] for name, each in run.groups.items()]
    return pack(header | {"preprocessing": run.preprocessing.to_dict(), "groups": groups})


def parse_run(values: Mapping[str, object], content: bytes, name: str) -> Run | GroupedRun:
    """Return the run of a result's JSON values and of what `dump_model` made of it."""
    result = parsed(values)
    if not content.startswith(b"PK"):  # NumPy would suggest unpickling it
        raise ValueError(f"{name} is not a NumPy archive")
    saved = unpack(content)
    check_version(saved["format_version"], name)
    if saved["run_id"] != result["run_id"]:
        raise ValueError(f"{RESULT} and {MODEL} are from different runs")
    if "groups" not in result:
        return _run(result, saved)
    groups = {group: _run(result["groups"][group], parts) for group, parts in saved["groups"]}
    return GroupedRun(result, Preprocessing.from_dict(saved["preprocessing"]), groups)


def _parts(run: Run) -> dict[str, Any]:
    return {
        "model": run.model.to_parts(),
        "preprocessing": run.preprocessing and run.preprocessing.to_dict(),
        "spread": run.extent and run.extent._asdict(),
    }


def _run(result: RunRecord | SkippedRecord, saved: dict[str, Any]) -> Run:
    if "error" in result or RunRecord.__required_keys__ - result.keys():
        raise ValueError(f"{RESULT} lacks some of its keys")
    preprocessing = saved["preprocessing"] and Preprocessing.from_dict(saved["preprocessing"])
    extent = Extent(**saved["spread"]) if saved.get("spread") else None
    return Run(result, Model.from_parts(**saved["model"]), preprocessing, extent)


def check_version(version: int, name: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name} has format version {version}, and this kscout reads up to "
            f"version {FORMAT_VERSION}. Upgrade prefect-kscout."
        )
