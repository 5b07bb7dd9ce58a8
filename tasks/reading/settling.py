"""The final features of a table, once all its rows have been tallied."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from prefect_kscout.tasks.reading import categories
from prefect_kscout.tasks.reading.choice import (
    REASONS,
    as_before,
    check_readable,
    choose,
    holds_words,
    no_features,
)
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.gaps import missing_counts
from prefect_kscout.tasks.reading.missing_codes import find_codes
from prefect_kscout.tasks.reading.plan import TablePlan
from prefect_kscout.tasks.reading.reader import Reader
from prefect_kscout.tasks.reading.scanning import Scan
from prefect_kscout.tasks.reading.tallies import FEW_VALUES, MANY_VALUES

_MOST_TYPOS = 0.05  # words for each number, in a column that is still one of numbers
_FEWEST_FLAGS = 4  # that are worth clustering by themselves
_NOISE = {"-1", "-1.0"}


def settle_columns(plan: TablePlan, found: Scan) -> tuple[Reader, dict[str, str]]:
    """Return the reader of the final features, and every other column with its reason."""
    reader, left_out, gaps = plan.reader, dict(plan.left_out), dict[str, int]()
    order = {name: i for i, name in enumerate([*plan.schema.names, *reader.folders])}
    if not plan.fixed:
        if plan.options.columns:
            numbers, texts = _named(plan, found)
        else:
            numbers, texts = _chosen(plan, found, left_out)
        codes = find_codes({each.name: found.tallies[each.name] for each in numbers})
        gaps = missing_counts(replace(reader, features=(*numbers,), missing_codes=codes), found)
        features = [*numbers, *_categories(plan, texts, found, gaps)]
        features = _informative(plan, features, found, gaps, left_out)
        places = {name: i for i, name in enumerate(plan.options.columns)} or order
        features.sort(key=lambda each: places[each.name])
        codes = {each.name: codes[each.name] for each in features if each.name in codes}
        reader = replace(reader, features=(*features,), missing_codes=codes)
    # -1 and 1 alone are two classes: a clustering with noise counts its clusters from 0.
    if plan.options.labels and found.rows.labels not in ({"-1", "1"}, {"-1.0", "1.0"}):
        reader = replace(reader, noise=tuple(sorted(found.rows.labels & _NOISE)))
    for column in reader.numeric:
        if not column.values:
            check_readable(column, found.tallies[column.name], column is reader.weight)
    return reader, dict(sorted(left_out.items(), key=lambda item: order[item[0]]))


def _named(plan: TablePlan, found: Scan) -> tuple[list[Column], list[str]]:
    """The columns of --columns that hold numbers, and the names of those that hold words."""
    numbers, texts = [], []
    for column in plan.reader.features:
        tally = found.tallies[column.name]
        # Answers such as 0, 1, 2 and "3 or more" have too many words to be typing errors.
        has_many_words = tally.n_unreadable > _MOST_TYPOS * tally.n_numbers
        is_mixed = has_many_words and len(tally.values) < MANY_VALUES
        if column.kind != "list" and holds_words(column, tally, is_mixed):
            texts.append(column.name)
        else:
            numbers.append(column)
    return numbers, texts


def _chosen(
    plan: TablePlan, found: Scan, left_out: dict[str, str]
) -> tuple[list[Column], list[str]]:
    """The numeric features, and the text columns to try as categories.

    Text is tried only where every number has at most two values or is mostly missing. The columns
    that are not numeric features are added to `left_out`.
    """
    candidates = [*plan.reader.features, *plan.unsure]
    codes = find_codes({each.name: found.tallies[each.name] for each in candidates})
    gaps = missing_counts(replace(plan.reader, features=(*candidates,), missing_codes=codes), found)
    mostly_missing = _mostly_missing(gaps, found)
    reasons = choose(candidates, found, codes, mostly_missing)
    left_out |= as_before(reasons, found, plan.was_used) | left_out
    numbers = [column for column in candidates if column.name not in left_out]
    for column in numbers:
        values = found.tallies[column.name].without(codes.get(column.name, ())).values
        if (column.kind == "list" or len(values) > 2) and column.name not in mostly_missing:
            return numbers, []
    return numbers, [name for name, reason in left_out.items() if reason == REASONS["text"]]


def _categories(
    plan: TablePlan, texts: Sequence[str], found: Scan, gaps: dict[str, int]
) -> list[Column]:
    """Those of the text columns that are categories. Their missing rows are added to `gaps`."""
    counted = categories.count_values(plan.reader, found.parts, texts) if texts else {}
    gaps |= {name: found.rows.n_rows - counts.total() for name, counts in counted.items()}
    return [
        categories.as_category(name, counts, plan.previous.categories if plan.previous else {})
        for name, counts in counted.items()
        if plan.options.columns or categories.is_category(counts)
    ]


def _informative(
    plan: TablePlan,
    features: Sequence[Column],
    found: Scan,
    gaps: dict[str, int],
    left_out: dict[str, str],
) -> list[Column]:
    """The features without those that say too little, which move to `left_out`."""
    reasons, mostly_missing = {}, _mostly_missing(gaps, found)
    for column in features:
        left_out.pop(column.name, None)
        may_go = not plan.options.columns or column.name in plan.dispensable
        if may_go and column.name in mostly_missing:
            reasons[column.name] = REASONS["missing"]
    if not plan.options.columns and any(column.values for column in features):
        numbers = (column.name for column in features if not column.values)
        constant = [name for name in numbers if len(found.tallies[name].values) == 1]
        reasons |= dict.fromkeys(constant, REASONS["constant"])
    if not features:
        raise no_features(plan.source.url, left_out)
    if len(reasons) == len(features):
        return list(features)
    rest = [column for column in features if column.name not in reasons]
    tallied = (name for name in reasons if name in found.tallies)
    measured = {name for name in tallied if len(found.tallies[name].values) > FEW_VALUES}
    if measured and not plan.options.columns and (kinds := _too_plain(rest, found)):
        reasons = {name: why for name, why in reasons.items() if name not in measured} | kinds
    left_out |= reasons
    return [column for column in features if column.name not in reasons]


def _too_plain(features: Sequence[Column], found: Scan) -> dict[str, str]:
    """Each feature with a reason to go, if their clusters could only be their own few values."""
    most = FEW_VALUES if len(features) == 1 else 2
    reasons = {}
    for column in features:
        n_values = len(column.values or found.tallies[column.name].values)
        if len(features) >= _FEWEST_FLAGS or column.kind == "list" or n_values > most:
            return {}
        kind = "text" if column.values else "flag" if n_values == 2 else "few"
        reasons[column.name] = REASONS[kind]
    return reasons


def _mostly_missing(gaps: Mapping[str, int], found: Scan) -> set[str]:
    return {name for name, n_rows in gaps.items() if n_rows > found.rows.n_rows / 2}
