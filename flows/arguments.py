"""One plain sentence for a wrong argument to a flow."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact

_KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    list[str]: "a list of names",
    list[int]: "a list of whole numbers",
}
_LONGEST = 60  # characters of a value in a message


def by_name(
    flow: str, signature: Signature, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """Return a call's arguments by name. Refuse one that is unknown, given twice or missing."""
    names = list(signature.parameters)
    if len(args) > len(names):
        raise InputError(f"{flow} takes at most {len(names)} arguments, not {len(args)}.")
    given = dict(zip(names, args, strict=False))
    for name, value in kwargs.items():
        if name not in names:
            hint = "".join(f"; did you mean {x!r}?" for x in get_close_matches(name, names, 1))
            raise InputError(f"{flow} has no parameter called {name!r}{hint or '.'}")
        if name in given:
            raise InputError(f"{flow} was given {name} twice, by position and by name.")
        given[name] = value
    for name, parameter in signature.parameters.items():
        if parameter.default is Parameter.empty and name not in given:
            raise InputError(f"{flow} needs the argument {name!r}.")
    return given


def converted(signature: Signature, arguments: Mapping[str, object]) -> dict[str, object]:
    """Return the arguments as their parameters' types, or refuse the first that cannot be."""
    values = {}
    for name, value in arguments.items():
        annotation = signature.parameters[name].annotation
        try:
            values[name] = _adapter(annotation).validate_python(value)
        except ValidationError:
            kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
            wanted = " or ".join(_KINDS[kind] for kind in kinds if kind is not NoneType)
            raise InputError(f"{name} is {_shown(value)}, but it must be {wanted}.") from None
    return values


def without_data(signature: Signature, arguments: Mapping[str, object]) -> dict[str, object]:
    """Return the arguments with each wrong one described: it may be a column, not its name."""
    shown = dict(arguments)
    for name in arguments.keys() & signature.parameters.keys():
        try:
            converted(signature, {name: arguments[name]})
        except InputError:
            shown[name] = _shown(arguments[name])
    return shown


@cache
def _adapter(annotation: Any) -> TypeAdapter[object]:
    return TypeAdapter(annotation)


def _shown(value: object) -> str:
    if isinstance(value, str):
        return repr(redact(value)[:_LONGEST])
    if isinstance(value, int | float | None):
        return repr(value)
    return f"of the type {type(value).__name__}"
