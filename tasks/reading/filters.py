"""`--filter`: a condition in SQL's or pandas' spelling, parsed into comparisons and nothing else.

The text is never evaluated. Its syntax tree may hold only the nodes that `_Evaluator` knows.
"""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import kind_of, mask, present, to_flags, to_numbers
from prefect_kscout.validity.core.errors import InputError

_TOKEN = re.compile(
    r"""\s*(?:(?P<text>'(?:[^']|'')*'|"[^"]*")|(?P<quoted>`[^`]*`)"""
    r"""|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<word>[^\W\d]\w*)"""
    r"""|(?P<sign>[=!<>]=|<>|&&?|\|\|?|[-+*/<>=~(),\[\]]))"""
)
_SPELLINGS = {
    **{word: word for word in ("and", "or", "not", "in", "is", "between")},
    "=": "==",
    "<>": "!=",
    "&": "and",
    "&&": "and",
    "|": "or",
    "||": "or",
    "~": "not",
    "null": "None",
    "none": "None",
    "true": "True",
    "false": "False",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
}
_VALUE = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?:- )?\S+)"""
_BETWEEN = re.compile(rf"(c\d+) (not )?between {_VALUE} and {_VALUE}")
_ZONE = re.compile(r":\d\d.*(Z|[-+]\d\d:?\d\d)$")
_HELP = (
    "Compare columns with values, as in \"region = 'EU' and (age >= 18 or plan in (1, 2))\", "
    "and put `backticks` around a name with spaces."
)


@dataclass(frozen=True)
class Filter:
    """Columns stand in `tree` as c0, c1, ..., which are positions in `columns`."""

    tree: ast.expr
    columns: tuple[str, ...]
    decimals: Mapping[str, str]  # the decimal mark of each column of numbers

    def keeps(self, cells: Mapping[str, pa.Array]) -> Array:
        """Which rows pass. As in SQL, a comparison with a missing value does not."""
        return self._evaluate(self.tree, cells)

    def rules_out(self, partitions: Mapping[str, str | None]) -> bool:
        """Whether a file's Hive folders alone show that none of its rows pass."""
        cells = {name: pa.array([value], pa.string()) for name, value in partitions.items()}
        is_and = isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And)
        return any(
            not self._evaluate(term, cells)[0]
            for term in (self.tree.values if is_and else [self.tree])  # type: ignore[attr-defined]
            if {self.name(node) for node in ast.walk(term) if isinstance(node, ast.Name)}
            <= cells.keys()
        )

    def name(self, node: ast.Name) -> str:
        return self.columns[int(node.id[1:])]

    def _evaluate(self, tree: ast.expr, cells: Mapping[str, pa.Array]) -> Array:
        try:
            result = _Evaluator(self, cells).truth(tree)
        except (pa.ArrowException, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"--filter compares values that cannot be compared. {_HELP}", private=str(error)
            ) from None
        if not isinstance(result, pa.Array):
            raise InputError(f"A condition in --filter names no column. {_HELP}")
        return mask(result)


def parse_filter(text: str, known: Collection[str], decimals: Mapping[str, str]) -> Filter:
    """Parse a condition on the `known` columns, whose numbers use these decimal marks."""
    text = text.strip()
    words: list[str] = []
    columns: list[str] = []
    at = 0
    while at < len(text):
        if not (token := _TOKEN.match(text, at)):
            raise InputError(f"--filter cannot use {text[at:].lstrip()[:20]!r}. {_HELP}")
        at, kind = token.end(), token.lastgroup
        word = token[kind or 0]
        starts_term = not words or words[-1] in ("and", "or", "not", "(")
        if kind == "text" and not (word[0] == '"' and starts_term and word[1:-1] in known):
            words.append(repr(word[1:-1].replace("''", "'")))
        elif kind in ("number", "sign") or (kind == "word" and word.lower() in _SPELLINGS):
            words.append(_SPELLINGS.get(word.lower(), re.sub(r"^0+(?=\d)", "", word)))
        else:
            columns.append(word if kind == "word" else word[1:-1])
            words.append(f"c{len(columns) - 1}")
    for name in columns:
        if name not in known:
            raise InputError(f"--filter names {name!r}, which is not a column. {_HELP}")
    try:
        tree = ast.parse(_BETWEEN.sub(r"(\2\3 <= \1 <= \4)", " ".join(words)), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(f"--filter {text[:200]!r} is not a condition. {_HELP}") from None
    return Filter(tree, tuple(columns), decimals)


@dataclass(frozen=True)
class _Evaluator:
    filter: Filter
    cells: Mapping[str, pa.Array]

    def truth(self, node: ast.expr) -> Any:
        match node:
            case ast.BoolOp(op, terms):
                join = pc.and_kleene if isinstance(op, ast.And) else pc.or_kleene
                return reduce(join, map(self.truth, terms))
            case ast.UnaryOp(ast.Not(), term):
                return pc.invert(self.truth(term))
            case ast.Compare(left, ops, rights):
                return reduce(pc.and_kleene, map(self.compare, [left, *rights], ops, rights))
            case ast.Name():
                return self.compare(node, ast.Eq(), ast.Constant(True))
        raise InputError(f"--filter is not a condition. {_HELP}")

    def compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        match left, op, right:
            case _, ast.NotIn() | ast.IsNot(), _:
                positive = ast.In() if isinstance(op, ast.NotIn) else ast.Is()
                return pc.invert(self.compare(left, positive, right))
            case _, ast.In(), ast.Tuple(items) | ast.List(items) if items:
                return reduce(pc.or_kleene, (self.compare(left, ast.Eq(), item) for item in items))
            case _, ast.In() | ast.Is(), _:
                return self.compare(left, ast.Eq(), right)
            case ast.Name(), ast.Eq() | ast.NotEq(), ast.Constant(None):
                held = present(self.column(left), self.is_numeric(left))
                return pa.array(held == isinstance(op, ast.NotEq))
        operands = [self.operand(left, right), self.operand(right, left)]
        if any(operand.type == pa.float32() for operand in operands):  # so that x = 0.1 can hold
            operands = [operand.cast(pa.float32(), safe=False) for operand in operands]
        return pc.call_function(_COMPARISONS[type(op)], operands)

    def operand(self, node: ast.expr, other: ast.expr) -> Any:
        """One side of a comparison, in the type that the two sides together call for."""
        match node, other:
            case ast.Name(), ast.Constant(str()):
                return self.column(node)
            case ast.Constant(str(text)), ast.Name():
                return _literal(text, self.column(other).type)
            case ast.Name(), ast.Constant(bool()):
                return pa.array(self.flags(node), from_pandas=True)
            case ast.Name(), ast.Name() if not self.is_numeric(node):
                return self.column(node)
            case ast.Name(), ast.Constant(int()) if pa.types.is_integer(self.column(node).type):
                return self.column(node)  # floats would round a long id
            case ast.Constant(int(whole)), ast.Name() if pa.types.is_integer(
                self.column(other).type
            ):
                return pa.scalar(int(whole))
        return self.number(node)

    def number(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(value) | float(value)):
                return pa.scalar(float(value))
            case ast.UnaryOp(ast.USub(), term):
                return pc.negate(self.number(term))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return pc.call_function(
                    _ARITHMETIC[type(op)], [self.number(left), self.number(right)]
                )
            case ast.Name():
                name = self.filter.name(node)
                values = to_numbers(self.cells[name], self.filter.decimals.get(name, "."))
                if (unread := present(self.cells[name]) & np.isnan(values)).any():
                    raise InputError(
                        f"--filter uses {name!r} as a number, but it holds other values. "
                        "Put quotes around text and dates, as in day >= '2024-01-31'.",
                        private=f"One is {self.cells[name][int(unread.argmax())].as_py()!r}.",
                    )
                return pa.array(values, from_pandas=True)
        raise InputError(f"--filter can compare only columns, numbers and quoted text. {_HELP}")

    def column(self, node: ast.Name) -> pa.Array:
        return self.cells[self.filter.name(node)]

    def flags(self, node: ast.Name) -> Array:
        return np.fmax(to_flags(self.column(node)), to_numbers(self.column(node)))

    def is_numeric(self, node: ast.Name) -> bool:
        return self.filter.name(node) in self.filter.decimals


def _literal(text: str, dtype: pa.DataType) -> pa.Scalar:
    """Quoted text as a value of the column's type. A time with no zone is in the column's."""
    if kind_of(dtype) == "date" and getattr(dtype, "tz", None) and not _ZONE.search(text):
        return pc.assume_timezone(pa.scalar(text).cast(pa.timestamp(dtype.unit)), dtype.tz)
    return pa.scalar(text).cast(dtype)
