"""Check a request against the source's schema and first rows, before any real work starts."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import pyarrow as pa

from prefect_kscout.tasks.reading.choice import REASONS, listed, no_features
from prefect_kscout.tasks.reading.columns import NUMERIC, Column, classify
from prefect_kscout.tasks.reading.files import File, Source, for_each
from prefect_kscout.tasks.reading.filters import Filter, parse_filter
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.limits import check_columns
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.tasks.reading.pieces import Cut, Head
from prefect_kscout.tasks.reading.reader import Reader, cut_file
from prefect_kscout.tasks.reading.roles import as_described, as_labels, as_weight, assign_roles
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing

SMALL_BYTES = 2**21  # a source this small has its rows counted at once, whatever its format


@dataclass(frozen=True)
class TablePlan:
    """How a source will be read. Only all its rows can settle which features stay."""

    source: Source
    options: TableOptions
    files: tuple[File, ...]  # those that the filter does not rule out
    schema: pa.Schema
    reader: Reader
    unsure: tuple[Column, ...]  # text so far, but perhaps numbers further down
    identifiers: tuple[str, ...]
    left_out: Mapping[str, str]
    warnings: tuple[Notice, ...]
    described: tuple[Column, ...] = ()
    fixed: Preprocessing | None = None  # a saved model's, when predicting
    cuts: list[Cut] | None = None  # where metadata gives them
    previous: Preprocessing | None = None  # the job's last view, which is tried first
    # The previous run's features (True), and the columns that it left out for their few values.
    was_used: Mapping[str, bool] = field(default_factory=dict)
    # Columns that are left out if they are mostly missing, even where --columns names them.
    dispensable: Collection[str] = ()

    @property
    def shape(self) -> tuple[int | None, int]:
        """The rows before the filter and missing values, if known cheaply, and the features."""
        sizes = [piece.n_rows for cut in self.cuts or () for piece in cut.pieces]
        return None if self.cuts is None else sum(sizes), self.options.pca or self.reader.width or 1

    @property
    def needed(self) -> list[str]:
        """The columns that every file must have."""
        names = [*self.reader.names, *self.identifiers, *self.options.describe]
        return [name for name in names if name not in self.reader.folders]


def plan_table(source: Source, options: TableOptions | None = None) -> TablePlan:
    """Plan a run, from the source and the options alone."""
    options = options or TableOptions()
    plan = _plan(source, options, _head(source, options.columns, options))
    if options.pca and options.pca > plan.reader.width and not _may_widen(plan):
        raise InputError(
            f"--pca is {options.pca}, but there are only {plan.reader.width} feature columns."
        )
    return _counted(plan)


def plan_for(
    source: Source, preprocessing: Preprocessing, options: TableOptions | None = None
) -> TablePlan:
    """Plan to read new rows for a saved model. Of `options`, the filter, ids and groups count."""
    given = options or TableOptions()
    options = TableOptions(id=given.id, by=given.by, filter=given.filter)
    head = _head(source, preprocessing.inputs, options)
    if misfit := _misfit(preprocessing, head, source):
        raise InputError(f"{source.url} does not fit the model: {misfit}.")
    return _counted(_fixed(source, options, head, preprocessing))


def _head(source: Source, features: Collection[str], options: TableOptions) -> Head:
    """The first rows there are, of the columns that may be used."""

    named = {*features, options.weight, options.naming, *options.describe}
    reserved = options.reserved

    def wanted(name: str) -> bool:
        return name in named or name in (options.filter or "") or not (features or name in reserved)

    for file in source.files:
        head = FORMATS[file.format].head(file, wanted)
        check_columns(head.rows.num_columns, file.name)
        if len(set(names := head.rows.column_names)) < len(names):
            raise InputError(f"{file.name} has columns of the same name. Rename them.")
        if len(head.rows):
            return head
    raise InputError(f"{source.url} has no data rows.")


def _plan(source: Source, options: TableOptions, head: Head) -> TablePlan:
    folders = _folder_columns(source, head)
    columns = classify(head) | {name: Column(name, "partition") for name in folders}
    _check_names([*options.columns, *options.reserved], columns, source)
    features, unsure, identifiers, left_out = assign_roles(columns, head, options)
    if not (features or unsure):
        raise no_features(source.url, left_out)
    if empty := [column.name for column in features if not column.width]:
        raise InputError(
            f"The list column {empty[0]!r} is empty in the first {len(head.rows):,} rows, so its "
            "length is unknown. Save it with a fixed size, or leave it out with --exclude."
        )
    check_columns(sum(column.width for column in features), source.url)
    condition = _filter(options.filter, source, head, columns)
    reader = Reader(
        tuple(features),
        as_weight(columns, options),
        as_labels(columns, options, head),
        condition,
        frozenset(folders),
        drops_zero_rows=options.metric == "cosine" and options.scale in ("auto", "none"),
        keeps_incomplete=options.labels is None,  # an index is never computed from estimates
    )
    files = tuple(
        file
        for file in source.files
        if not (condition and condition.rules_out(_bounds(file, folders)))
    )
    return TablePlan(
        source=source,
        options=options,
        files=files,
        schema=head.rows.schema,
        reader=reader,
        unsure=tuple(unsure),
        identifiers=tuple(identifiers),
        left_out=left_out,
        warnings=head.warnings,
        described=tuple(as_described(columns[name], head) for name in options.describe),
    )


def _may_widen(plan: TablePlan) -> bool:
    """Whether more columns may become features, or one of them a category."""
    named = (each for each in plan.schema if each.name in plan.options.columns)
    return bool(plan.unsure) or any(cells.kind_of(each.type) == "text" for each in named)


def _bounds(file: File, folders: Iterable[str]) -> dict[str, pa.Array]:
    hive = {key: pa.array([file.partitions.get(key)], pa.string()) for key in folders}
    return {**hive, **file.bounds}


def _folder_columns(source: Source, head: Head) -> list[str]:
    keys = dict.fromkeys(key for file in source.files for key in file.partitions)
    return [key for key in keys if key not in head.rows.column_names]


def _check_names(names: Iterable[str], known: Collection[str], source: Source) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(known)}."
            raise InputError(f"{source.url} has no column {name!r}. {hint}")


def _filter(
    text: str | None, source: Source, head: Head, columns: Mapping[str, Column]
) -> Filter | None:
    if not (text and text.strip()):
        return None
    stored = {name: cells.plain(head.rows[name]) for name in head.rows.column_names}
    folders = {
        name: pa.array([file.partitions.get(name) for file in source.files], pa.string())
        for name in _folder_columns(source, head)
    }
    columns = {**columns, **classify(Head(pa.table(folders)))}
    typed = stored if FORMATS[source.files[0].format].TYPED else ()
    condition = parse_filter(text, columns, stored | folders, typed)
    blank = pa.nulls(len(head.rows), pa.string())
    condition.keeps(stored | dict.fromkeys(folders, blank))  # a trial, for its errors
    return condition


def _misfit(preprocessing: Preprocessing, head: Head, source: Source) -> str:
    """Why an earlier run's columns cannot be read from this source, or ""."""
    columns = classify(head)
    known = {*columns, *_folder_columns(source, head)}
    if absent := [name for name in preprocessing.inputs if name not in known]:
        return f"it lacks {listed(absent)}"
    for name, width in preprocessing.inputs.items():
        if name in preprocessing.categories:
            continue
        column = columns.get(name, Column(name, "number"))
        if column.kind not in (*NUMERIC, "unsure"):
            return f"{name!r} holds {REASONS[column.kind]}"
        if column.width != width:
            return f"{name!r} has {column.width} values a row, not {width}"
    return ""


def _fixed(source: Source, options: TableOptions, head: Head, earlier: Preprocessing) -> TablePlan:
    taken = {*earlier.inputs, *options.reserved}
    ids = [name for name in earlier.identifiers if name in head.rows.schema.names]
    ids = [*options.id, *(name for name in ids if name not in taken)]
    named = replace(options, columns=tuple(earlier.inputs), id=tuple(ids))
    plan = _plan(source, named, head)
    left_out = {
        name: reason.replace("not in --columns", "not one of the model's columns")
        for name, reason in plan.left_out.items()
    }
    categories = {name: Column.category(name, each) for name, each in earlier.categories.items()}
    reader = replace(
        plan.reader,
        features=tuple(categories.get(each.name, each) for each in plan.reader.features),
        drops_zero_rows=earlier.drops_zero_rows,
        keeps_incomplete=earlier.keeps_incomplete,
        missing_codes=earlier.missing_codes,
    )
    return replace(plan, reader=reader, left_out=left_out, fixed=earlier)


def _counted(plan: TablePlan) -> TablePlan:
    """Add the files' pieces, if metadata or a glance gives them."""
    small = sum(file.size or SMALL_BYTES for file in plan.files) < SMALL_BYTES
    if not (small or FORMATS[plan.source.files[0].format].COUNTS_QUICKLY):
        return plan
    width, needed = max(plan.reader.width, 2), plan.needed
    return replace(plan, cuts=for_each(lambda file: cut_file(file, width, needed), plan.files))
