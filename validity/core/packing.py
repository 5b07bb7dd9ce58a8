"""Plain values and arrays as bytes and back, with no pickle."""

import io
import json
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array


def pack(value: Any) -> bytes:
    """Store JSON values that may hold arrays. An array that occurs twice is stored once."""
    arrays: dict[int, tuple[str, Array]] = {}

    def set_aside(item: Any) -> Any:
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
