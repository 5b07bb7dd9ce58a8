"""From a plan to a Table: survey the source, settle its columns, and fit its preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import dask
import numpy as np
import pyarrow as pa
from dask.delayed import delayed

from prefect_kscout.tasks.reading.choice import (
    REASONS,
    as_before,
    check_readable,
    choose,
    listed,
    no_features,
)
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.described import Described
from prefect_kscout.tasks.reading.files import Cut
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.missing_codes import find_codes
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.tasks.reading.parts import Part, into_parts
from prefect_kscout.tasks.reading.plan import TablePlan
from prefect_kscout.tasks.reading.reader import Reader, cut_file
from prefect_kscout.tasks.reading.survey import Survey, survey
from prefect_kscout.tasks.reading.table import Table
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import sample_rows
from prefect_kscout.validity.scaling import fit_preprocessing, needs_sample

MAX_MISSING = 0.1
MAX_GROUPS = 10_000
_NOISE = {"-1", "-1.0"}
_NO_ROWS = np.empty(0, np.int64)


@dask_owns_the_cores()
def load_table(plan: TablePlan) -> Table:
    """Read the source once, or up to three times if rows turn out to be unusable."""
    cuts = cut_files(plan)
    parts, warnings = _parts(plan, cuts)
    expected = plan.reader
    # Most sources lose no row, and then the sample taken on that guess is the right one.
    guess = [part.n_rows for part in parts]
    picks = _NO_ROWS if expected.filter else _picks(plan, expected, guess)
    typed = FORMATS[plan.source.files[0].format].TYPED
    numbers = [column for column in plan.described if column.kind == "number"]
    watched = [*{each.name: each for each in (*numbers, *expected.numeric, *plan.unsure)}.values()]
    texts = [*plan.identifiers, *(each.name for each in expected.features if each.kind == "number")]
    found = survey(expected, parts, guess, picks, watched, () if typed else texts)
    if not found.n_rows:
        raise InputError(f"No row of {plan.source.url} passes --filter. Check its values.")

    reader, left_out = _settled(plan, found)
    if plan.options.by and not plan.fixed and len(found.labels) > MAX_GROUPS:
        raise InputError(
            f"--by {plan.options.by!r} makes {len(found.labels):,} groups, and the limit is "
            f"{MAX_GROUPS:,}. Name a column with fewer values, or choose some with --filter."
        )
    counted = found
    if _counts_differ(expected, reader, found):
        counted, picks = survey(reader, parts, guess, _NO_ROWS), _NO_ROWS
    lengths = counted.lengths
    warnings += _dropped(plan, reader, found, counted)

    counters = [name for name, reason in left_out.items() if reason == REASONS["counter"]]
    identifiers = (*plan.identifiers, *counters)
    if (preprocessing := plan.fixed) is None:
        wanted = _picks(plan, reader, lengths)
        if not len(wanted) or (lengths == guess and np.array_equal(wanted, picks)):
            sample = _narrowed(found.sample, expected, reader) if len(wanted) else None
        else:
            sample = np.vstack(survey(reader, parts, lengths, wanted).sample)
        preprocessing = _fitted(plan, reader, sample, identifiers)
        warnings += preprocessing.warnings
    narrow = all(found.tallies[column.name].narrow for column in reader.features)
    return Table(
        reader,
        parts,
        lengths,
        np.dtype(np.float32 if narrow else np.float64),
        preprocessing,
        {name: _id_type(name, cuts, found) for name in identifiers},
        sorted(counted.labels - {*reader.noise}),
        left_out,
        found.n_rows - sum(lengths),
        warnings,
        counted.n_noise,
        _described(plan, found),
    )


@dask_owns_the_cores()
def cut_files(plan: TablePlan) -> list[Cut]:
    """Return each file's pieces. For text, this pass also checks the lines and the limits."""
    if plan.cuts is not None:
        return plan.cuts
    width, needed = max(plan.reader.width, 2), constant(plan.needed)
    return list(dask.compute(*(delayed(cut_file)(constant(f), width, needed) for f in plan.files)))


def _parts(plan: TablePlan, cuts: Sequence[Cut]) -> tuple[list[Part], list[str]]:
    width = max(plan.reader.width, 2)
    # Of notes of one kind, the first file's stands for all.
    notes = [*plan.source.notes, *plan.warnings, *(note for cut in cuts for note in cut.notes)]
    warnings = list({note.partition(":")[0]: note for note in reversed(notes)}.values())[::-1]
    extra = {name for cut in cuts if cut.pieces for name in cut.types} - {*plan.schema.names}
    if extra and not (plan.options.columns or plan.fixed):
        warnings.append(f"columns_differ: {listed(sorted(extra))} are not in every file: not used.")
    return into_parts((piece for cut in cuts for piece in cut.pieces), width), warnings


def _picks(plan: TablePlan, reader: Reader, lengths: Sequence[int]) -> Array:
    """The usable rows on which to fit the preprocessing, by number, if it needs any."""
    inputs = {column.name: column.width for column in reader.features}
    if plan.fixed or plan.options.by:
        return _NO_ROWS
    return view_rows(inputs, plan.options, sum(lengths))


def view_rows(inputs: Mapping[str, int], options: TableOptions, n_rows: int) -> Array:
    """Return the numbers of the rows on which to fit a view; none if it needs no fitting."""
    if not needs_sample(inputs, options.scale, options.pca, options.metric):
        return _NO_ROWS
    size = int(np.clip(2**22 // sum(inputs.values()), 4_096, 32_768))
    return sample_rows(n_rows, size, options.seed)


def _settled(plan: TablePlan, found: Survey) -> tuple[Reader, dict[str, str]]:
    """The reader of the final features, and every other column with its reason."""
    reader = plan.reader
    order = {name: i for i, name in enumerate([*plan.schema.names, *reader.folders])}
    left_out = dict(plan.left_out)
    if not plan.options.columns:
        candidates = sorted([*reader.features, *plan.unsure], key=lambda each: order[each.name])
        codes = find_codes({each.name: found.tallies[each.name] for each in candidates})
        left_out = as_before(choose(candidates, found, codes), found, plan.was_used) | left_out
        features = tuple(column for column in candidates if column.name not in left_out)
        if not features:
            raise no_features(plan.source.url, left_out)
        reader = replace(reader, features=features)
    gaps = {each.name: found.tallies[each.name].n_missing for each in reader.features}
    sparse = {name for name in plan.dispensable if gaps.get(name, 0) > found.n_rows / 2}
    if sparse and (rest := tuple(each for each in reader.features if each.name not in sparse)):
        left_out |= dict.fromkeys(sparse, REASONS["missing"])
        reader = replace(reader, features=rest)
    if not plan.fixed:
        codes = find_codes({each.name: found.tallies[each.name] for each in reader.features})
        reader = replace(reader, missing_codes=codes)
    # -1 and 1 alone are two classes: a clustering with noise counts its clusters from 0.
    if plan.options.labels and found.labels not in ({"-1", "1"}, {"-1.0", "1.0"}):
        reader = replace(reader, noise=tuple(sorted(found.labels & _NOISE)))
    for column in reader.numeric:
        check_readable(column, found.tallies[column.name])
    return reader, dict(sorted(left_out.items(), key=lambda item: order[item[0]]))


def _described(plan: TablePlan, found: Survey) -> Described:
    """The --describe columns. One is a number only if all its cells are numbers or missing."""
    tallies = {
        each.name: found.tallies[each.name] for each in plan.described if each.kind != "text"
    }
    numbers = {k: tally for k, tally in tallies.items() if tally.n_numbers and not tally.example}
    columns = (
        each if each.name in numbers else Column(each.name, "text") for each in plan.described
    )
    return Described(tuple(columns), find_codes(numbers))


def _counts_differ(expected: Reader, final: Reader, found: Survey) -> bool:
    """Whether the survey judged rows by columns that would change its count."""
    changed = set(expected.features) ^ set(final.features)
    return (
        bool(final.noise)
        or final.missing_codes != expected.missing_codes
        or any(
            column in final.features
            or final.drops_zero_rows
            or found.tallies[column.name].n_missing
            for column in changed
        )
    )


def _dropped(plan: TablePlan, reader: Reader, found: Survey, counted: Survey) -> list[str]:
    """Say which rows are left out, or stop if they are too many to ignore."""
    n_rows, n_zero = found.n_rows, counted.n_zero
    n_missing = n_rows - sum(counted.lengths) - n_zero - counted.n_coded - counted.n_noise
    gaps = {column.name: found.tallies[column.name].n_missing for column in reader.numeric}
    if reader.labels:
        gaps[reader.labels.name] = found.n_unlabelled
    worst = sorted(filter(gaps.__getitem__, gaps), key=gaps.__getitem__, reverse=True)[:12]
    where = ", ".join(f"{name!r} ({gaps[name]:,})" for name in worst)
    fact = f"{n_missing:,} of {n_rows:,} rows have missing or infinite values, in {where}"
    if n_missing > MAX_MISSING * n_rows and not plan.fixed:
        raise InputError(
            f"{fact}. That is over a tenth. Fill them in, leave the columns out with --exclude, "
            "or the rows with --filter 'COLUMN is not null'."
        )
    if n_zero + n_missing == n_rows and not plan.fixed:
        raise InputError("Every row is all zeros, which has no direction. Use --metric euclidean.")
    warnings = [f"rows_dropped: {fact}. They were left out."] if n_missing else []
    if counted.n_coded:
        fact = (
            f"{counted.n_coded:,} of {n_rows:,} rows hold a code for a missing value, far outside "
            f"the rest of its column: {_codes_found(reader, found)}"
        )
        if not (sum(counted.lengths) or plan.fixed):
            raise InputError(f"{fact}. No row is left. Leave those columns out with --exclude.")
        warnings.append(f"missing_codes: {fact}. They were left out.")
    if counted.n_noise:
        if not sum(counted.lengths):
            raise InputError("Every row has the label -1, which marks noise: nothing to score.")
        warnings.append(
            f"noise_rows: {counted.n_noise:,} of {n_rows:,} rows have the label -1, which marks "
            "noise. They were left out."
        )
    if n_zero:
        warnings.append(
            f"zero_rows: {n_zero:,} of {n_rows:,} rows are all zeros and have no direction for "
            "the cosine metric. They were left out."
        )
    return warnings


def _codes_found(reader: Reader, found: Survey) -> str:
    """Text such as "-999 in 'age', 'income'"."""
    columns: dict[float, list[str]] = {}
    for name, codes in reader.missing_codes.items():
        for code in filter(found.tallies[name].nines.get, codes):
            columns.setdefault(code, []).append(name)
    return "; ".join(f"{code:.15g} in {listed(names)}" for code, names in sorted(columns.items()))


def _narrowed(sample: list[Array], expected: Reader, final: Reader) -> Array:
    """A sample of the expected columns without those that were left out."""
    kept = [column in final.numeric for column in expected.numeric]
    return np.vstack(sample)[:, np.repeat(kept, [column.width for column in expected.numeric])]


def _fitted(
    plan: TablePlan, reader: Reader, sample: Array | None, identifiers: tuple[str, ...]
) -> Preprocessing:
    options = plan.options
    inputs = {column.name: column.width for column in reader.features}
    plain = Preprocessing(
        inputs, identifiers, reader.drops_zero_rows, missing_codes=reader.missing_codes
    )
    if options.by:  # each group gets its own view
        return plain
    X = None if sample is None else sample[:, : reader.width]
    weights = sample[:, -1] if sample is not None and reader.weight else None
    return fit_preprocessing(
        plain, X, weights, options.scale, options.pca, options.metric, options.seed, plan.previous
    )


def _id_type(name: str, cuts: Sequence[Cut], found: Survey) -> pa.DataType:
    """One type for an identifier in every file: the one in which it joins back."""
    if name in found.integers:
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
