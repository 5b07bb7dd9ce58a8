"""`--filter`: which rows pass a condition, and which files cannot hold one that does."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.comparisons import Comparer, Datum, Spellings, is_unpadded
from prefect_kscout.tasks.reading.filter_syntax import (
    HELP,
    ColumnName,
    Constant,
    Logic,
    Node,
    Predicate,
    names_in,
    parse,
)
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import mask
from prefect_kscout.validity.core.errors import InputError


@dataclass(frozen=True)
class Filter:
    tree: Node
    columns: tuple[str, ...]
    spellings: Spellings

    def keeps(self, cells: Mapping[str, pa.Array]) -> Array:
        """Which rows pass. As in SQL, a comparison with a missing value does not."""
        return self._evaluate(self.tree, cells)

    def rules_out(self, bounds: Mapping[str, pa.Array]) -> bool:
        """Whether no row can pass, given some columns' only value, or their least and greatest."""
        only = {name: values for name, values in bounds.items() if len(values) == 1}
        for term in _required(self.tree):
            if (names := set(names_in(term))) and names <= only.keys():
                if not self._evaluate(term, only)[0]:
                    return True
            elif names <= bounds.keys() and self._is_out_of_range(term, bounds):
                return True
        return False

    def _is_out_of_range(self, term: Node, bounds: Mapping[str, pa.Array]) -> bool:
        """Whether a term fails for every value between its columns' least and greatest."""
        match term:
            case Predicate("equal", ColumnName(), Constant(value)) if value is not None:
                sides = (term._replace(function=each) for each in ("less_equal", "greater_equal"))
                return any(self._is_out_of_range(side, bounds) for side in sides)
            case Predicate(function, ColumnName(), Constant()) | Predicate(
                function, Constant(), ColumnName()
            ):
                is_order = function not in ("equal", "not_equal")
                return is_order and not self._evaluate(term, bounds).any()
            case Logic("or", terms):
                return all(self._is_out_of_range(each, bounds) for each in terms)
        return False

    def _evaluate(self, tree: Node, cells: Mapping[str, pa.Array]) -> Array:
        try:
            result = _truth(tree, Comparer(cells, self.spellings))
        except (pa.ArrowException, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"--filter compares values that cannot be compared. {HELP}", private=str(error)
            ) from None
        if not isinstance(result, pa.Array):
            raise InputError(f"A condition in --filter names no column. {HELP}")
        return mask(result)


def parse_filter(
    text: str, columns: Mapping[str, Column], first: Mapping[str, pa.Array], typed: Collection[str]
) -> Filter:
    """Parse a condition on these columns, given their `first` cells. `typed` is as in Spellings."""
    tree = parse(text, columns)
    used = [columns[name] for name in dict.fromkeys(names_in(tree))]
    numbers = [column for column in used if column.kind == "number"]
    spellings = Spellings(
        decimals={column.name: column.decimal for column in numbers},
        typed=frozenset(column.name for column in used if column.name in typed),
        flags=frozenset(column.name for column in used if column.kind == "flag"),
        unpadded=frozenset(column.name for column in numbers if is_unpadded(first[column.name])),
    )
    return Filter(tree, tuple(column.name for column in used), spellings)


def _required(node: Node) -> Iterator[Node]:
    """The terms that `and` joins at the top of the tree."""
    if isinstance(node, Logic) and node.function == "and":
        for term in node.terms:
            yield from _required(term)
    else:
        yield node


def _truth(node: Node, comparer: Comparer) -> Datum:
    match node:
        case Logic("not", (term,)):
            return pc.invert(_truth(term, comparer))
        case Logic(function, terms):
            join = pc.and_kleene if function == "and" else pc.or_kleene
            return reduce(join, (_truth(term, comparer) for term in terms))
        case Predicate(function, left, right):
            return comparer.compare(function, left, right)
        case ColumnName():
            return comparer.compare("equal", node, Constant(True))
    raise InputError(f"--filter is not a condition. {HELP}")
