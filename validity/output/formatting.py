"""Numbers as people read them."""

import math

_YEARS = 1800, 2200


def number(value: float, digits: int = 3, unit: float = math.inf) -> str:
    """Round to so many digits, or to more if a difference of `unit` would not show."""
    if not value or not math.isfinite(value):
        return f"{value or 0:g}"
    size = int(f"{value:.{digits - 1}e}".partition("e")[2])  # after rounding: 9.99 is 10, not 10.0
    if 0 < unit < math.inf:
        digits = min(15, digits + max(0, size - math.floor(math.log10(unit))))
    if not -4 <= size < max(9, digits):
        return f"{value:.{digits - 1}e}"
    decimals = digits - 1 - size
    separator = "" if _YEARS[0] < value < _YEARS[1] and unit < 200 else ","
    return f"{round(value, decimals):{separator}.{max(0, decimals)}f}"


def share(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int) -> str:
    """Return the text on one line, cut in the middle if it has over `most` characters."""
    text = " ".join("".join(each if each.isprintable() else " " for each in text).split())
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}\u2026{text[-tail:]}"
