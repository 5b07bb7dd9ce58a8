"""The grammar of `--filter`: a condition in SQL's or pandas' spelling, as a tree of plain nodes."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from prefect_kscout.validity.core.errors import InputError

if TYPE_CHECKING:
    from lark import Lark

HELP = (
    "Compare columns with values, as in \"region = 'EU' and (age >= 18 or plan in (1, 2))\", "
    "and put `backticks` around a name with spaces."
)
_GRAMMAR = r"""
?start: any
?any: all (("or"i | "||" | "|") all)*
?all: negation (("and"i | "&&" | "&") negation)*
?negation: ("not"i | "~") negation -> negate
    | sum (COMPARISON sum)+ -> chain
    | sum [NOT] "between"i sum "and"i sum -> between
    | sum [NOT] "in"i values -> among
    | sum "is"i [NOT] sum -> equals
    | sum
values: "(" sum ("," sum)* ","? ")" | "[" sum ("," sum)* ","? "]" | value
?sum: product | sum (PLUS | MINUS) product -> arithmetic
?product: factor | product (TIMES | OVER) factor -> arithmetic
?factor: value | "(" any ")" | MINUS factor -> minus
?value: NUMBER -> number
    | TEXT -> text
    | DOUBLE_QUOTED -> text_or_column
    | BACKTICKED -> backticked
    | NAME -> column
    | ("null"i | "none"i) -> null
    | "true"i -> true
    | "false"i -> false

NOT: "not"i
PLUS: "+"
MINUS: "-"
TIMES: "*"
OVER: "/"
COMPARISON: "==" | "!=" | "<>" | "<=" | ">=" | "=" | "<" | ">"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /'([^']|'')*'/
DOUBLE_QUOTED: /"[^"]*"/
BACKTICKED: /`[^`]*`/
NAME: /[^\W\d]\w*/i
%ignore /\s+/
"""
_FUNCTIONS = {
    **dict.fromkeys(("=", "=="), "equal"),
    **dict.fromkeys(("!=", "<>"), "not_equal"),
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
}


class ColumnName(NamedTuple):
    name: str


class Constant(NamedTuple):
    value: str | int | float | bool | None


class Arithmetic(NamedTuple):
    function: str  # Arrow's name for it
    left: "Node"
    right: "Node"


class Predicate(NamedTuple):
    function: str  # Arrow's name for a comparison, such as less_equal
    left: "Node"
    right: "Node"


class Logic(NamedTuple):
    function: str  # and, or, or not
    terms: tuple["Node", ...]


Node = ColumnName | Constant | Arithmetic | Predicate | Logic


def parse(text: str, known: Collection[str]) -> Node:
    """Return the tree of a condition on the `known` columns."""
    from lark import UnexpectedInput

    try:
        tree = _node(_parser().parse(text), known)
        unknown = [name for name in names_in(tree) if name not in known]
    except (UnexpectedInput, RecursionError, ValueError):
        raise InputError(f"--filter {text[:200]!r} is not a condition. {HELP}") from None
    if unknown:
        raise InputError(f"--filter names {unknown[0]!r}, which is not a column. {HELP}")
    return tree


def names_in(node: Node) -> Iterator[str]:
    match node:
        case ColumnName(name):
            yield name
        case Arithmetic(_, left, right) | Predicate(_, left, right):
            yield from (*names_in(left), *names_in(right))
        case Logic(_, terms):
            for term in terms:
                yield from names_in(term)


@cache
def _parser() -> "Lark":
    from lark import Lark

    # The basic lexer reads a whole word before it looks for a keyword, so `notes` is a name.
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def _node(tree: Any, known: Collection[str]) -> Node:
    """The node for one of Lark's trees, whose children are trees, tokens or None."""

    def node(child: Any) -> Node:
        return _node(child, known)

    def compared(sign: str, left: Any, right: Any) -> Node:
        first, second = node(left), node(right)
        # Double quotes hold a name in SQL and text in pandas: text, after a name without them.
        is_sql = left.data == "text_or_column"
        if right.data == "text_or_column" and any(names_in(first)) and not is_sql:
            second = Constant(str(right.children[0][1:-1]))
        return Predicate(_FUNCTIONS[sign], first, second)

    def joined(function: str, terms: list[Node], negated: str | None = None) -> Node:
        whole = Logic(function, tuple(terms))
        return Logic("not", (whole,)) if negated else whole

    match tree.data, tree.children:
        case "any" | "all" as kind, terms:
            return joined("or" if kind == "any" else "and", list(map(node, terms)))
        case "negate", [term]:
            return Logic("not", (node(term),))
        case "chain", parts:
            return joined("and", list(map(compared, parts[1::2], parts[::2], parts[2::2])))
        case "between", [term, negated, low, high]:
            return joined("and", [compared(">=", term, low), compared("<=", term, high)], negated)
        case "among", [term, negated, values]:
            return joined("or", [compared("=", term, each) for each in values.children], negated)
        case "equals", [term, negated, other]:
            return joined("and", [compared("=", term, other)], negated)
        case "arithmetic", [left, sign, right]:
            return Arithmetic(_FUNCTIONS[sign], node(left), node(right))
        case "minus", [_, term] if term.data == "number":
            return number_in(f"-{term.children[0]}")
        case "minus", [_, term]:
            return Arithmetic("subtract", Constant(0), node(term))
        case "number", [digits]:
            return number_in(digits)
        case "text", [text]:
            return Constant(text[1:-1].replace("''", "'"))
        case "text_or_column", [text] if text[1:-1] not in known:
            return Constant(str(text[1:-1]))
        case "text_or_column" | "backticked", [text]:
            return ColumnName(str(text[1:-1]))
        case "column", [name]:
            return ColumnName(str(name))
    return Constant({"null": None, "true": True, "false": False}[tree.data])


def number_in(digits: str) -> Constant:
    return Constant(int(digits) if digits.lstrip("-").isdigit() else float(digits))
