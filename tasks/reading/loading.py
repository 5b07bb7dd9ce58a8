"""From a plan to a Table: scan the source, settle its columns, and fit its preprocessing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import dask
import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from prefect_kscout.tasks.reading.batches import Decoded
from prefect_kscout.tasks.reading.choice import REASONS, listed
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.described import Described
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.gaps import check_rows, row_warnings
from prefect_kscout.tasks.reading.keeping import gather, is_worth_keeping
from prefect_kscout.tasks.reading.missing_codes import find_codes
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.tasks.reading.parts import Part, into_parts
from prefect_kscout.tasks.reading.pieces import Cut
from prefect_kscout.tasks.reading.plan import SMALL_BYTES, TablePlan
from prefect_kscout.tasks.reading.reader import Reader, cut_file
from prefect_kscout.tasks.reading.scanning import Scan, TallyRequest, count_rows, tally_table
from prefect_kscout.tasks.reading.settling import settle_columns
from prefect_kscout.tasks.reading.table import Table
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.scaling import fit_preprocessing

MAX_GROUPS = 10_000
_MANY_FILES = 64
_NO_ROWS = np.empty(0, np.int64)


@dask_owns_the_cores()
def load_table(plan: TablePlan) -> Table:
    """Return the plan's table, after one pass over the source.

    Categories, missing codes, a filter, or rows that prove unusable each take further passes, which
    for a small table are over its kept rows.
    """
    cuts = cut_files(plan)
    plan = _without_absent_text(plan, cuts)
    pieces = (piece for cut in cuts for piece in cut.pieces)
    parts = into_parts(pieces, max(plan.reader.width, 2))
    n_rows = sum(part.n_rows for part in parts)
    others = [*plan.identifiers, *(column.name for column in (*plan.unsure, *plan.described))]
    keep = others if is_worth_keeping(plan, n_rows, plan.reader.width) else None
    found = _first_scan(plan, parts, keep)
    reader, left_out = settle_columns(plan, found)
    described = _described(plan, found)
    if reader.unscaled.categories and not is_worth_keeping(plan, n_rows, reader.width):
        keep = None  # a category takes a column for each of its values
    found = _for_final_features(plan, reader, found, keep)

    counters = [name for name, reason in left_out.items() if reason == REASONS["counter"]]
    identifiers = (*plan.identifiers, *counters)
    warnings = [*_file_warnings(plan, cuts), *row_warnings(reader, found)]
    if (preprocessing := plan.fixed) is None:
        check_rows(reader, found)
        preprocessing = _fitted(plan, reader, found, identifiers)
        warnings += preprocessing.warnings
    narrow = all(found.tallies[column.name].narrow for column in reader.features)
    reader = replace(reader, dtype=np.float32 if narrow else np.float64)
    kept = None if keep is None else gather(reader, found.parts)
    return Table(
        reader=reader,
        parts=found.parts,
        kept=kept if sum(found.rows.lengths) == found.rows.n_rows else None,
        lengths=found.rows.lengths,
        preprocessing=preprocessing,
        id_types={name: _id_type(plan, name, cuts, found) for name in identifiers},
        label_names=sorted(found.rows.labels - {*reader.noise}),
        described=described,
        left_out=left_out,
        n_dropped=found.rows.n_rows - sum(found.rows.lengths),
        n_noise=found.rows.n_noise,
        n_incomplete=found.rows.n_incomplete,
        warnings=warnings,
    )


@dask_owns_the_cores()
def cut_files(plan: TablePlan) -> list[Cut]:
    """Return each file's pieces. For text, this pass also checks the lines and the limits."""
    if plan.cuts is not None:
        return plan.cuts
    width, needed = max(plan.reader.width, 2), constant(plan.needed)
    tasks = (delayed(_cut_files)(constant(files), width, needed) for files in _bundles(plan.files))
    return [cut for cuts in dask.compute(*tasks) for cut in cuts]


def _bundles(files: Sequence[File]) -> Iterator[list[File]]:
    """Consecutive files, enough for a task: a large one alone, or up to 64 small ones."""
    bundle: list[File] = []
    for file in files:
        bundle.append(file)
        if len(bundle) == _MANY_FILES or sum(x.size or SMALL_BYTES for x in bundle) >= SMALL_BYTES:
            yield bundle
            bundle = []
    yield bundle


def _cut_files(files: Sequence[File], width: int, needed: Sequence[str]) -> list[Cut]:
    return [cut_file(file, width, needed) for file in files]


def _without_absent_text(plan: TablePlan, cuts: Sequence[Cut]) -> TablePlan:
    """Leave out the text columns that a later file lacks, before a pass tries to read them."""
    texts = {name for name, reason in plan.left_out.items() if reason == REASONS["text"]}
    texts |= {column.name for column in plan.unsure}
    absent = {name for cut in cuts if cut.pieces for name in texts if name not in cut.types}
    return replace(
        plan,
        unsure=tuple(column for column in plan.unsure if column.name not in absent),
        left_out={**plan.left_out, **dict.fromkeys(absent, REASONS["absent"])},
    )


def view_rows(inputs: Mapping[str, int], options: TableOptions, n_rows: int) -> Array:
    """Return the numbers of the rows on which to fit the preprocessing of these inputs."""
    size = int(np.clip(2**22 // max(sum(inputs.values()), 1), 4_096, 32_768))
    return sample_rows(n_rows, size, stream(options.seed, "preprocessing"))


def _picks(plan: TablePlan, reader: Reader, lengths: Sequence[int]) -> Array:
    """`view_rows`, or none if the preprocessing is given, or is fitted for each group."""
    if plan.fixed or plan.options.by:
        return _NO_ROWS
    return view_rows(reader.unscaled.inputs, plan.options, sum(lengths))


def _first_scan(plan: TablePlan, parts: Sequence[Part], keep: Sequence[str] | None) -> Scan:
    """Tally every column that may be a feature, and judge the rows by those that seem to be."""
    reader = plan.reader
    numbers = [column for column in plan.described if column.kind == "number"]
    integers = () if FORMATS[plan.source.files[0].format].TYPED else plan.identifiers
    # Most sources lose no row, and then the sample taken on that guess is the right one.
    picks = _NO_ROWS if reader.filter else _picks(plan, reader, [part.n_rows for part in parts])
    found = tally_table(
        reader, parts, picks, TallyRequest([*numbers, *plan.unsure], integers, keep)
    )
    if not found.rows.n_rows:
        raise InputError(f"No row of {plan.source.url} passes --filter. Check its values.")
    if plan.options.by and not plan.fixed and len(found.rows.labels) > MAX_GROUPS:
        raise InputError(
            f"--by {plan.options.by!r} makes {len(found.rows.labels):,} groups, and the limit is "
            f"{MAX_GROUPS:,}. Name a column with fewer values, or choose some with --filter."
        )
    return found


def _for_final_features(
    plan: TablePlan, reader: Reader, found: Scan, keep: Sequence[str] | None
) -> Scan:
    """Return the first scan as it would have been with the final `reader`."""
    if not _counts_differ(plan.reader, reader, found):
        if reader.features != plan.reader.features:
            sample = (Decoded(plan.reader.features, rows) for rows in found.rows.sample)
            found.rows.sample = [rows.select(reader.features) for rows in sample]
        return found
    lengths = [part.n_rows for part in found.parts]
    picks = _picks(plan, reader, lengths)
    if not reader.unscaled.categories:
        return found._replace(rows=count_rows(reader, found.parts, lengths, picks))
    keep = None if keep is None else [*keep, *found.counters]
    again = tally_table(reader, found.parts, picks, TallyRequest(keep=keep))
    return found._replace(rows=again.rows, tallies=found.tallies | again.tallies, parts=again.parts)


def _counts_differ(expected: Reader, final: Reader, found: Scan) -> bool:
    """Whether the `final` reader may keep other rows, or other values, than the first scan did."""
    if final.noise or final.missing_codes != expected.missing_codes:
        return True
    return final.features != expected.features and (
        not set(final.features) < set(expected.features)
        or final.drops_zero_rows
        or any(found.tallies[column.name].n_missing for column in expected.features)
    )


def _fitted(
    plan: TablePlan, reader: Reader, found: Scan, identifiers: tuple[str, ...]
) -> Preprocessing:
    options, plain = plan.options, replace(reader.unscaled, identifiers=identifiers)
    if options.by:  # each group gets its own view
        return plain
    rows, wanted = found.rows, _picks(plan, reader, found.rows.lengths)
    was_guessed = rows.lengths == [part.n_rows for part in found.parts]
    if not (was_guessed and sum(map(len, rows.sample)) == len(wanted)):
        rows = count_rows(reader, found.parts, rows.lengths, wanted)
    X = np.concatenate(rows.sample, out=np.empty((len(wanted), reader.width)))
    rows.sample.clear()
    weights = np.concatenate(rows.sample_weights) if reader.weight else None
    return fit_preprocessing(
        plain, X, weights, options.scale, options.pca, options.metric, options.seed, plan.previous
    )


def _file_warnings(plan: TablePlan, cuts: Sequence[Cut]) -> list[Notice]:
    # Of warnings of one kind, the first file's stands for all.
    warnings: dict[str, Notice] = {}
    for each in (*plan.source.warnings, *plan.warnings, *(x for cut in cuts for x in cut.warnings)):
        warnings.setdefault(each.code, each)
    extra = {name for cut in cuts if cut.pieces for name in cut.types} - {*plan.schema.names}
    extra |= {name for name, reason in plan.left_out.items() if reason == REASONS["absent"]}
    if not extra or plan.options.columns:
        return list(warnings.values())
    text = f"{listed(sorted(extra))} are not in every file: not used."
    return [*warnings.values(), Notice("columns_differ", text)]


def _described(plan: TablePlan, found: Scan) -> Described:
    """The --describe columns. One is a number only if all its cells are numbers or missing."""
    tallies = {x.name: found.tallies[x.name] for x in plan.described if x.kind == "number"}
    numbers = {k: tally for k, tally in tallies.items() if tally.n_numbers and not tally.example}
    columns = (x if x.name in numbers else Column(x.name, "text") for x in plan.described)
    return Described(tuple(columns), find_codes(numbers))


def _id_type(plan: TablePlan, name: str, cuts: Sequence[Cut], found: Scan) -> pa.DataType:
    """One type for an identifier in every file: the one in which it joins back."""
    if name in found.integers and not FORMATS[plan.source.files[0].format].TYPED:
        return pa.int64()
    types = {_joinable(each) for cut in cuts if cut.pieces for each in cut.types.get(name, ())}
    types -= {pa.null()}
    return types.pop() if len(types) == 1 else pa.string()


def _joinable(dtype: pa.DataType) -> pa.DataType:
    dtype = getattr(dtype, "storage_type", dtype)
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    if pa.types.is_integer(dtype) and dtype != pa.uint64():
        return pa.int64()
    return pa.string() if dtype == pa.string_view() else dtype
