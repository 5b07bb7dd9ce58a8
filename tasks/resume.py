"""Finished stages, kept so that a retry or a rerun skips them."""

import hashlib
import json
import logging
import os
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from prefect_kscout import tasks, validity
from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.core.packing import pack_record, unpack_record
from prefect_kscout.validity.fitting import Fitted
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.storing.places import Place
from prefect_kscout.validity.rule.judging import Carried, Findings
from prefect_kscout.validity.rule.table import KMeansMeasures, Measures, MeasureTable
from prefect_kscout.validity.scoreboard import Scoreboard, Scored

MAX_ENTRIES = 200
MAX_BYTES = 1 << 30
ENTRY = re.compile(r"[0-9a-f]{64}\.(fit|score)")
_RECORDS = (
    Fitted,
    Findings,
    Carried,
    MeasureTable,
    Measures,
    KMeansMeasures,
    Candidate,
    Scoreboard,
    Scored,
    Score,
)

log = logging.getLogger(__name__)


@cache
def code_version() -> str:
    """A digest of the code that shapes a result; a version number would miss an edited checkout."""
    digest = hashlib.sha256(f"{version('numpy')} {version('numba')}".encode())
    for package in (validity, tasks):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def stage_key(*facts: object) -> str:
    """The key of everything that decides a result: `facts` and the code."""
    text = json.dumps([code_version(), *facts], sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()


class StageStore:
    """Entries in a folder or under an fsspec URL. It only saves time, so it never fails a run.

    An entry starts with its own checksum: one cut short by a kill reads as absent, on any store.
    A run that writes many entries gives their number as `n_own`, so that it evicts none of them.
    """

    def __init__(
        self, url: str, storage_options: dict[str, Any] | None = None, n_own: int = 0
    ) -> None:
        self.place = Place.at(url, storage_options)
        self._most_entries = max(MAX_ENTRIES, 2 * n_own)

    def get_record(self, name: str) -> Fitted | Scoreboard | None:
        """Return the stage that is kept under this name, if any."""
        payload = self.get(name)
        return unpack_record(payload, _RECORDS) if payload else None

    def put_record(self, name: str, stage: Fitted | Scoreboard) -> None:
        """Keep a stage under this name."""
        self.put(name, pack_record(stage))

    def get(self, name: str) -> bytes | None:
        """Return the entry's bytes, or None if it is absent or damaged."""
        try:
            entry = (self.place / name).read()
        except Exception:  # absent or out of reach; storage clients share no error class
            return None
        checksum, payload = entry[:32], entry[32:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def put(self, name: str, payload: bytes) -> None:
        """Write an entry. A failure is only logged."""
        try:
            if self.place.is_local:  # a model may hold rows: keep it from other accounts
                os.makedirs(self.place.path, mode=0o700, exist_ok=True)
            (self.place / name).write(hashlib.sha256(payload).digest() + payload)
            self._evict()
        except Exception as error:
            log.warning("Could not keep a stage for resuming (%s).", type(error).__name__)

    def _evict(self) -> None:
        """Delete our oldest entries once there are too many, or too many bytes."""
        listed = self.place.fs.ls(self.place.path, detail=True)
        sizes = {e["name"]: e["size"] for e in listed if ENTRY.fullmatch(Path(e["name"]).name)}
        if len(sizes) <= self._most_entries and sum(sizes.values()) <= MAX_BYTES:
            return
        with suppress(FileNotFoundError):  # another run is evicting too
            oldest_first = sorted(sizes, key=self.place.fs.modified)
            # Down to half, since asking for every entry's age is slow on an object store.
            for path in oldest_first[:-1]:
                if len(sizes) <= self._most_entries // 2 and sum(sizes.values()) <= MAX_BYTES // 2:
                    break
                self.place.fs.rm_file(path)
                del sizes[path]
