"""A request, checked and sorted out of the flat parameters that flows and commands share."""

import json
import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from prefect_kscout.tasks.cluster import Cluster
from prefect_kscout.tasks.reading import TableOptions, redact
from prefect_kscout.tasks.reading.secrets import without_login
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.settings import Settings

# `kscout serve` stores URLs on the server without their secrets, and hands its runs the whole
# ones through this variable: {shown: whole}.
SECRET_URLS = "KSCOUT_SECRET_URLS"

Url = str | os.PathLike[str]


class Address(NamedTuple):
    """The arguments that open a place. Both may hold secrets."""

    url: str
    options: dict[str, Any]

    def __repr__(self) -> str:
        return redact(self.url)


@dataclass(frozen=True)
class Job:
    source: Address
    settings: Settings
    table: TableOptions
    out: Address | None
    run: Address | None  # the saved run that labels the source
    history: Address | None  # where this job's last run is: `out`, if there is one
    stages: Address | None  # where finished stages are kept; None to keep none
    cluster: Cluster | None = field(repr=False)


def build_job(
    source: Url,
    *,
    out: Url | None = None,
    run: Url | None = None,
    cache: Url | None = None,
    resume: bool = True,
    scheduler: str | None = None,
    cluster: Cluster | None = None,
    credentials: dict[str, dict[str, Any]] | None = None,
    identity: str | None = None,
    **options: Any,
) -> Job:
    """`options` are fields of Settings or TableOptions, and `credentials` go by protocol.

    A job with an `identity` remembers its last run in the cache when it has no `out`.
    """
    if scheduler is not None and cluster is not None:
        raise InputError("Both a scheduler and a cluster block are given. Choose one.")
    for_settings, for_table = _fields_of(Settings, options), _fields_of(TableOptions, options)
    if unknown := options.keys() - for_settings.keys() - for_table.keys():
        raise InputError(f"There is no parameter called {min(unknown)!r}.")
    settings = Settings(**for_settings)
    for_table["seed"] = settings.random_state

    def address(url: Url | None) -> Address | None:
        return None if url is None else _address(url, credentials or {})

    kept = _address(cache or _default_cache(), credentials or {})
    remembered = kept._replace(url=f"{kept.url}/jobs/{identity}") if identity else None
    return Job(
        source=_address(source, credentials or {}),
        settings=settings,
        table=TableOptions(**for_table),
        out=address(out),
        run=address(run),
        history=address(out) or remembered,
        stages=kept._replace(url=f"{kept.url}/stages") if resume else None,
        cluster=cluster if scheduler is None else Cluster(scheduler),
    )


def short_name(url: str) -> str:
    """A name fit for deployments and artifact keys, from the last part of `url` that gives one."""
    parts = (re.findall(r"[a-z0-9]+", part.lower()) for part in reversed(redact(url).split("/")))
    return "-".join(next(filter(None, parts), ["data"]))[:60]


def without_secrets(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters as the Prefect server may see them. Those with no secret are left as is."""
    urls = {name: parameters.get(name) for name in ("source", "out", "run", "cache", "scheduler")}
    return parameters | {
        name: redact(url)
        for name, url in urls.items()
        if isinstance(url, str) and redact(url) != url
    }


def _fields_of(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {each.name: options[each.name] for each in fields(kind) if each.name in options}


def _default_cache() -> Url:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("KSCOUT_CACHE") or Path(base, "kscout")


def _address(given: Url, credentials: dict[str, dict[str, Any]]) -> Address:
    url = os.fspath(given)
    url = json.loads(os.environ.get(SECRET_URLS, "{}")).get(url, url)
    return Address(*without_login(url, credentials.get(url.partition("://")[0])))
