"""Measuring, and printing what was measured."""

import multiprocessing
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # the process's peak, the data and libraries included
    value: Any


def isolated(function, *args):
    """Call `function` in a new process, where no other library's threads or memory linger."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(function, *args, budget=4.0):
    """The best of up to five calls, as many as fit in `budget` seconds."""
    times = []
    while len(times) < 5 and sum(times) < budget:
        began = time.perf_counter()
        value = function(*args)
        times.append(time.perf_counter() - began)
    return Timed(min(times), peak_megabytes(), value)


def warm(function, shape, *args):
    """Time `function(X, labels, shape, *args)` alone in a process, after a call on a few rows."""
    return isolated(_warm, function, shape, args)


def _warm(function, shape, args):
    X, labels = shape.make()
    few = slice(None, None, max(1, len(X) // 3000))
    function(X[few].copy(), labels[few], shape, *args)
    return timed(function, X, labels, shape, *args)


def peak_megabytes():
    if sys.platform == "linux":  # where getrusage would count the parent's peak too
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    texts = (f"{c:,.0f}" if c >= 100 else f"{c:.3g}" for c in cells if isinstance(c, float))
    cells = [next(texts) if isinstance(c, float) else str(c) for c in cells]
    print(f"| {' | '.join(cells)} |", flush=True)
