"""A checked request, made from the flat parameters that flows and commands share."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple

from prefect_kscout.tasks.cluster import ClusterSpec
from prefect_kscout.tasks.naming import JobName, name_job
from prefect_kscout.tasks.reading.options import TableOptions, check_encoding
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.settings import Settings, check_whole
from prefect_kscout.validity.core.urls import is_database, redact, store_of, without_login
from prefect_kscout.validity.output import KEEP

# `kscout serve` stores URLs on the server without their secrets, and hands its runs the whole
# ones through this variable: {shown: whole}.
SECRET_URLS = "KSCOUT_SECRET_URLS"

MOST_KEPT = 1_000  # runs in an output folder

_TABLES = (
    "pandas DataFrame",
    "dask DataFrame",
    "polars DataFrame",
    "pyarrow Table",
    "pyarrow RecordBatch",
)

Url = str | os.PathLike[str]
StorageOptions = dict[str, Any]  # fsspec's

# Of the parameters that nothing else checks: their names, their type, and that type in words.
_TYPES: tuple[tuple[set[str], type | UnionType, str], ...] = (
    ({"by", "weight", "filter", "query", "scheduler"}, str | None, "text"),
    ({"encoding"}, str, "text"),
    ({"out", "cache"}, str | os.PathLike | None, "text or a path"),
    ({"columns", "exclude", "id", "describe"}, Iterable | None, "a list of names or text"),
    ({"pca"}, Integral | None, "a whole number"),
)


class Address(NamedTuple):
    """The arguments that open a place. Both may hold secrets."""

    url: str
    options: StorageOptions

    def __repr__(self) -> str:
        return redact(self.url)


class Deployment(NamedTuple):
    """The Prefect deployment that a run is of."""

    id: str
    name: str


class InMemory:
    """A table given in place of a URL. Prefect does not look inside, and shows only its kind."""

    def __init__(self, table: object) -> None:
        self.table: Any = table
        kinds = (
            f"{each.__module__.partition('.')[0]} {each.__name__}" for each in type(table).__mro__
        )
        self.name = next((kind for kind in kinds if kind in _TABLES), "")
        self.is_lazy = self.name == "dask DataFrame"
        if not self.name:
            raise InputError(
                f"The source is of the type {type(table).__name__}. Give a path, a URL, a pandas, "
                "Dask or Polars DataFrame, or an Arrow table. For an array, use "
                "prefect_kscout.validity.select."
            )

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Job:
    """Everything that the steps need to know of a request."""

    source: Address | InMemory
    name: JobName
    query: str | None  # for a source that is a database
    encoding: str
    settings: Settings
    table: TableOptions
    out: Address | None
    run: Address | None  # the saved run that labels the source
    history: Address | None  # where this job's last run is: `out`, if there is one
    keep: int  # how many runs the history holds
    force: bool  # whether to ignore the previous model and the gate
    stages: Address | None  # where finished stages are kept; None to keep none
    scratch: Address  # where a query's rows are kept while the run lasts
    cluster: ClusterSpec | None = field(repr=False)


def build_job(
    source: object,
    *,
    query: str | None = None,
    encoding: str = "utf-8",
    out: Url | None = None,
    run: Url | None = None,
    cache: Url | None = None,
    resume: bool = True,
    scheduler: str | None = None,
    cluster: ClusterSpec | None = None,
    credentials: dict[str, StorageOptions] | None = None,
    job: str | None = None,
    keep: int = KEEP,
    force: bool = False,
    deployment: Deployment | None = None,
    **options: Any,
) -> Job:
    """Return the checked job. `options` are fields of Settings or TableOptions.

    `credentials` go by protocol. A named or deployed job with no `out` keeps its history in
    the cache.
    """
    if scheduler is not None and cluster is not None:
        raise InputError("Both a scheduler and a cluster block are given. Choose one.")
    options = {name: _plain(value) for name, value in options.items()}
    for_settings, for_table = _fields_of(Settings, options), _fields_of(TableOptions, options)
    if unknown := options.keys() - for_settings.keys() - (for_table.keys() - {"seed"}):
        raise InputError(f"There is no parameter called {min(unknown)!r}.")
    own = {"query": query, "encoding": encoding, "force": force, "resume": resume}
    _check_types(options | own | {"out": out, "cache": cache, "scheduler": scheduler})
    settings = Settings(**for_settings)
    for_table["seed"] = settings.random_state

    def address(url: Url | None) -> Address | None:
        return None if url is None else _address(url, credentials or {})

    cache = cache or _default_cache()
    cached = _address(cache, credentials or {})

    def in_cache(folder: str) -> Address:
        return cached._replace(url=f"{cached.url}/{folder}")

    source = as_source(source)
    shown = source.name if isinstance(source, InMemory) else os.fspath(source)
    name = name_job(job, deployment.name if deployment else None, shown, options | {"query": query})
    identity = name.shown if job else deployment and deployment.id
    _check_query(source, query)
    _check_credentials(credentials or {}, [source, out, run, cache])
    return Job(
        source=source if isinstance(source, InMemory) else _address(source, credentials or {}),
        name=name,
        query=query,
        encoding=check_encoding(encoding),
        settings=settings,
        table=TableOptions(**for_table),
        out=address(out),
        run=address(run),
        history=address(out) or (in_cache(f"jobs/{identity}") if identity else None),
        keep=check_whole("--keep", keep, 0, MOST_KEPT),
        force=force,
        stages=in_cache("stages") if resume else None,
        scratch=in_cache("rows"),
        cluster=cluster if scheduler is None else ClusterSpec(scheduler),
    )


def address_of(url: Url) -> Address:
    """Return the arguments that open a place with no credentials block."""
    return _address(url, {})


def as_source(given: object) -> Url | InMemory:
    """Return a path or URL as it is, and a table wrapped."""
    return given if isinstance(given, str | os.PathLike | InMemory) else InMemory(given)


def without_secrets(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters as the Prefect server may see them. Those with no secret are left as is."""
    urls = {name: parameters.get(name) for name in ("source", "out", "run", "cache", "scheduler")}
    shown = {name: redact(url) for name, url in urls.items() if isinstance(url, str)}
    shown |= {name: url.name for name, url in urls.items() if isinstance(url, InMemory)}
    return parameters | {name: text for name, text in shown.items() if text != urls[name]}


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's own, which result.json can hold. Anything else as it is."""
    return value.item() if getattr(value, "shape", None) == () else value


def _check_types(options: Mapping[str, object]) -> None:
    """For calls that no flow has checked, where "no" would count as true."""
    for names, kind, wanted in _TYPES:
        for name in sorted(options.keys() & names):
            if not isinstance(value := options[name], kind):
                raise InputError(
                    f"{name} is of the type {type(value).__name__}, but it must be {wanted}."
                )
    for name in ("force", "resume", "exact"):
        if options.get(name, False) not in (True, False):
            raise InputError(f"{name} must be True or False.")
    for name in ("out", "scheduler"):  # as from a shell variable that is not set
        if options[name] == "":
            raise InputError(f"--{name} is empty. Give an address, or leave the option out.")


def _check_query(source: Url | InMemory, query: str | None) -> None:
    is_for_query = isinstance(source, str) and is_database(source)
    if is_for_query and not (query or "").strip():
        raise InputError(
            f'{redact(str(source))} is a database. Choose its rows with --query "SELECT ...".'
        )
    if query and not is_for_query:
        raise InputError(
            "--query needs a database as the source: sqlite:///shop.db, duckdb:///shop.duckdb or "
            "postgresql://user@host/name. For other tables, use --filter."
        )


def _check_credentials(credentials: Mapping[str, object], urls: list[object]) -> None:
    """Refuse a block that no remote address would get, since others would be used in its place."""
    links = (link for url in urls if isinstance(url, str) for link in url.split("::"))
    stores = set(map(store_of, links)) - {"", "file", "local", "sqlite", "duckdb"}
    if stores and (unused := [key for key in credentials if store_of(f"{key}://") not in stores]):
        raise InputError(
            f"The credentials block is for {unused[0]}:// addresses, but this job has only "
            f"{', '.join(sorted(stores))}. Correct the block's protocol, or leave the block out."
        )


def _fields_of(kind: type[Settings | TableOptions], options: dict[str, Any]) -> dict[str, Any]:
    return {each.name: options[each.name] for each in fields(kind) if each.name in options}


def _default_cache() -> Url:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("KSCOUT_CACHE") or Path(base, "kscout")


def _address(given: Url, credentials: dict[str, StorageOptions]) -> Address:
    url = os.fspath(given)
    url = json.loads(os.environ.get(SECRET_URLS, "{}")).get(url, url)
    by_store = {store_of(f"{key}://"): options for key, options in credentials.items()}
    if "::" not in url or is_database(url):
        return Address(*without_login(url, by_store.get(store_of(url))))
    # In a chain such as simplecache::s3://bucket, fsspec takes each link's options by its name.
    links = [link for link in url.split("::") if store_of(link) in by_store]
    options = {link.partition("://")[0]: by_store[store_of(link)] for link in links}
    return Address(*without_login(url, options))
