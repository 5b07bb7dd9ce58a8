"""Phrases that messages share."""

from collections.abc import Sequence


def listing(items: Sequence[object], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
