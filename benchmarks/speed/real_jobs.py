"""Real data as Parquet files, through the command and the flow, each in a new process."""

import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from real import GROWN, grow
from small_jobs import KSCOUT, call, prefect_server
from timing import header, row

PEER = [sys.executable, str(Path(__file__).with_name("peer_job.py"))]
GROWN_SET = "pendigits"


def real_jobs(options):
    """Seconds from the start of the process to its end. No stage is resumed."""
    paths = list(_saved(options))
    if not paths:
        raise SystemExit("No set was chosen. Give the folder of the real sets with --real.")
    plain = os.environ | {"PREFECT_HOME": str(options.folder / "home")}
    for path in paths:  # compiles every kernel that these sets need
        call([*KSCOUT, "run", path, "--no-resume", "--no-prefect"], plain)
    direct = [_seconds(path, plain, ["--no-prefect"], []) for path in paths]
    with prefect_server(options.folder) as environment:
        _seconds(paths[0], environment, [], ["--flow"])  # a server's first runs are slow
        flows = [_seconds(path, environment, [], ["--flow"]) for path in paths]
    header(
        *("Data", "`--no-prefect`, s", "The peer's script, s", "Faster by"),
        *("The flow, s", "The peer's flow, s", "Faster by"),
    )
    seconds = np.hstack([direct, flows])
    names = ["all", *(path.stem for path in paths)]
    for name, (a, b, c, d) in zip(names, [seconds.sum(axis=0), *seconds], strict=True):
        row(name, a, b, f"{b / a:.1f}x", c, d, f"{d / c:.1f}x")


def _saved(options):
    """Yield a file for each family's smallest and largest set, in cells, and the grown one."""
    families = sorted(options.real.glob("*/")) if options.real else []
    chosen = []
    for family in families:
        sets = [(path.stem, np.load(path)["X"]) for path in sorted(family.glob("*.npz"))]
        sets.sort(key=lambda each: each[1].size)
        ends = sets[:1] + sets[1:][-1:]
        chosen += [(family.name, name, X) for name, X in ends]
        chosen += [
            (family.name, f"{name} grown", grow(X.astype(np.float32), GROWN[name]))
            for name, X in sets
            if name == GROWN_SET
        ]
    for family, name, X in chosen:
        if re.search(options.only, name):
            path = options.folder / f"{name}, {len(X):,} x {X.shape[1]}.parquet"
            columns = {"embedding": list(X)} if family == "embeddings" else X
            pd.DataFrame(columns).rename(columns=str).to_parquet(path, index=False)
            yield path


def _seconds(path, environment, our_flags, peer_flags):
    """Return kscout's seconds and the peer's."""
    found = []
    for command in [*KSCOUT, "run", path, "--no-resume", *our_flags], [*PEER, path, *peer_flags]:
        began = time.perf_counter()
        call(command, environment)
        found.append(time.perf_counter() - began)
    return found
