"""A group's name is its value as text, which may be spelled otherwise in another file."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"(-?\d+)\.0*")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(\.\d+)?(?:Z|\+00:?00)?)?")


class GroupNames:
    """Finds a saved group under another spelling: 7.0 for 7, True for true, a date for its
    midnight. A name that is itself known, or that would fit two groups, stays as it is."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        self._spellings: dict[str, list[str]] = {}
        for name in self._known:
            self._spellings.setdefault(_plain(name), []).append(name)

    def find(self, name: str) -> str:
        """Return the known name of this group, or else `name`."""
        if name in self._known:
            return name
        found = self._spellings.get(_plain(name), [])
        return found[0] if len(found) == 1 else name


def _plain(name: str) -> str:
    if number := _NUMBER.fullmatch(name):
        return number[1]
    if time := _TIME.fullmatch(name):
        return f"{time[1]} {time[2] or '00:00:00'}{(time[3] or '').rstrip('0').rstrip('.')}"
    return name.lower() if name.lower() in ("true", "false") else name
