"""Plain values and arrays as bytes and back, with no pickle."""

import io
import json
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array


def pack(value: object) -> bytes:
    """Store JSON values that may hold arrays. An array that occurs twice is stored once."""
    arrays: dict[int, tuple[str, Array]] = {}

    def set_aside(item: Array | np.generic) -> object:
        if isinstance(item, np.generic):
            return item.item()
        return {"__array__": arrays.setdefault(id(item), (f"a{len(arrays)}", item))[0]}

    text = json.dumps(value, default=set_aside)
    buffer = io.BytesIO()
    named = dict(arrays.values())
    np.savez(buffer, allow_pickle=False, json=np.frombuffer(text.encode(), np.uint8), **named)
    return buffer.getvalue()


def unpack(data: bytes) -> Any:
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(
        arrays["json"].tobytes(),
        object_hook=lambda item: arrays[item["__array__"]] if "__array__" in item else item,
    )


def pack_record(record: object) -> bytes:
    """Like `pack`, for dataclasses and named tuples too, and for tuples and keys of any type."""
    return pack(_flattened(record))


def unpack_record(data: bytes, kinds: Iterable[type]) -> Any:
    """Return what `pack_record` stored. It may hold these `kinds` of record and no others."""
    makers: dict[str, Callable[..., object]] = {kind.__name__: kind for kind in kinds}
    makers |= {"list": lambda *items: list(items), "tuple": lambda *items: items}
    makers["dict"] = lambda *pairs: dict(pairs)

    def built(value: object) -> object:
        return makers[value[0]](*map(built, value[1:])) if isinstance(value, list) else value

    return built(unpack(data))


def _flattened(value: object) -> object:
    """Each container as a list: the name of its kind, then its items."""
    items: Iterable[object]
    if is_dataclass(value):
        items = (getattr(value, each.name) for each in fields(value))
    elif isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
    else:
        return value
    return [type(value).__name__, *map(_flattened, items)]
