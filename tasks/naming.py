"""What a job is called, and which saved runs are its own."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact

_LONGEST = 60
_VALID_NAME = re.compile(rf"[A-Za-z0-9][\w. -]{{0,{_LONGEST - 1}}}", re.ASCII)


class JobName(NamedTuple):
    """A job's name for people, and the digests that tell its runs from others'."""

    shown: str  # in artifact keys and events
    key: str  # equal for the runs of one job
    rows_key: str  # equal for runs that select the same rows of the same source

    def owns(self, result: Mapping[str, Any]) -> bool:
        """Whether a result.json is of this job. One of format version 1 names none."""
        if "job_key" in result:
            return bool(result["job_key"] == self.key)
        return "source" in result and self.rows_key == _rows_key(
            result["source"], _selectors(result.get("settings", {}))
        )


def name_job(
    given: str | None, deployment: str | None, source: str, options: Mapping[str, Any]
) -> JobName:
    """Return the name that was given, or else the deployment's or the source's.

    The last two end in a digest if `options` select rows.
    """
    selectors = _selectors(options)
    rows_key = _rows_key(source, selectors)
    if given is not None:
        if not (isinstance(given, str) and _VALID_NAME.fullmatch(given)):
            raise InputError(
                f"--job is {given!r}. Give up to {_LONGEST} letters, digits, dots, dashes, "
                "underscores or spaces, starting with a letter or a digit."
            )
        return JobName(short_name(given), _digest([short_name(given), options.get("by")]), rows_key)
    name = short_name(deployment or source) + (f"-{_digest(selectors)[:8]}" if selectors else "")
    return JobName(name, _digest(name) if deployment else rows_key, rows_key)


def short_name(url: str) -> str:
    """A name fit for deployments and artifact keys, from the last part of `url` that gives one."""
    parts = (re.findall(r"[a-z0-9]+", part.lower()) for part in reversed(redact(url).split("/")))
    return "-".join(next(filter(None, parts), ["data"]))[:_LONGEST]


def _selectors(options: Mapping[str, Any]) -> dict[str, str]:
    texts = {name: (options.get(name) or "").strip() for name in ("filter", "query", "by")}
    return {name: text for name, text in texts.items() if text}


def _rows_key(source: str, selectors: Mapping[str, str]) -> str:
    source = redact(source).removeprefix("file://")
    place = source.rstrip("/") if "://" in source else os.path.abspath(os.path.expanduser(source))
    # A table in memory is named by its kind, such as "pandas DataFrame", wherever the process runs.
    is_in_memory = re.fullmatch(r"\w+ (DataFrame|Table|RecordBatch)", source)
    return _digest([source if is_in_memory else place, selectors])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
