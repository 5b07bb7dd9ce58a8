"""How a nightly job behaves on real data: steadiness, new classes, and outliers at prediction.

    python benchmarks/nightly.py FOLDER               # FAMILY/NAME.npz with X and y
    python benchmarks/nightly.py FOLDER --afresh      # the same nights, each with --force
    python benchmarks/nightly.py FOLDER --outliers
    python benchmarks/nightly.py --groups 300         # --by against a loop over select

Each night is a fresh sample of half a set's rows, and of 4,000 at most. On one more night, a tenth
of the rows are a new class: the largest class, moved away by the width of the data.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy_real import as_frame, read_sets

from prefect_kscout.tasks import select_table
from prefect_kscout.validity import select
from prefect_kscout.validity.output.runs import Run

SETS = ["pendigits", "satimage", "dry_bean", "optdigits", "segment"]
OUTLIER_SETS = [*SETS, "shuttle", "mnist", "hwu64_k20", *(f"clinc150_k{k}" for k in (12, 20, 30))]
MOST_ROWS, NEW_SHARE = 4_000, 0.1


def nights(family: str, X: np.ndarray, y: np.ndarray, count: int, seed: int = 0, **options) -> dict:
    """Return each night's count, the nights that changed, and whether a new class was reported."""
    rng, size = np.random.default_rng(seed), min(len(X) // 2, MOST_ROWS)
    with tempfile.TemporaryDirectory() as folder:

        def night(rows: np.ndarray) -> Run:
            frame = as_frame(family, rows)
            return select_table(frame, job="nightly", cache=folder, resume=False, **options)

        runs = [night(rng.choice(X, size, replace=False)) for _ in range(count + 1)]
        new = new_class(X, y, round(NEW_SHARE * size), rng)
        last = night(np.vstack([rng.choice(X, size - len(new), replace=False), new]))
    counts = [run.n_clusters for run in runs]
    found = np.isin(last.predict(as_frame(family, new)), last.comparison["new_clusters"])
    return {
        "counts": counts,
        "count changes": int(np.count_nonzero(np.diff(counts))),
        "changed events": sum(run.comparison["changed"] for run in runs[1:]),
        "held": sum(bool(run.held) for run in [*runs, last]),
        "new class reported": bool(found.mean() > 0.9),
    }


def new_class(X: np.ndarray, y: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    names, sizes = np.unique(y, return_counts=True)
    rows = rng.choice(X[y == names[sizes.argmax()]], size, replace=size > sizes.max())
    low, high = np.quantile(X, [0.05, 0.95], axis=0)
    return (rows + high - low).astype(X.dtype)


def outliers(family: str, X: np.ndarray, y: np.ndarray, seed: int = 0) -> dict:
    """Return the share of outliers in held-out rows, in a quarter of the classes, which the run
    has not seen, in a row of zeros, and in rows drawn uniformly from the columns' ranges."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(np.unique(y))
    is_unseen = np.isin(y, names[: max(1, len(names) // 4)])
    seen = rng.permutation(X[~is_unseen])
    training, held_out = np.split(seen, [len(seen) * 7 // 10])
    run = select_table(as_frame(family, training), resume=False, indices="nni")

    def share(rows: np.ndarray) -> float:
        if family != "embeddings":
            rows = as_frame(family, rows)[run.columns].to_numpy()
        return float(run.assign_features(run.preprocessing.transform(rows)).outlier.mean())

    random = rng.uniform(training.min(axis=0), training.max(axis=0), (500, X.shape[1]))
    kinds = {"held out": held_out, "unseen": X[is_unseen], "zeros": 0 * X[:1], "random": random}
    return {kind: share(rows) for kind, rows in kinds.items()}


def over_splits(found: list[dict]) -> dict:
    """Return the mean and the range of each share."""
    shares = {kind: [each[kind] for each in found] for kind in found[0]}
    return {k: f"{np.mean(v):.1%} ({min(v):.1%} to {max(v):.1%})" for k, v in shares.items()}


def groups(count: int, scale: str, seed: int = 0) -> dict:
    """Return the seconds for groups of 2,000 rows in 8 columns, in a loop and with `by`."""
    rng = np.random.default_rng(seed)
    centers = (rng.uniform(0, 12, (rng.integers(2, 7), 8)) for _ in range(count))
    sets = [rng.choice(each, 2_000) + rng.normal(size=(2_000, 8)) for each in centers]
    frame = as_frame("tables", np.vstack(sets)).assign(group=np.arange(count).repeat(2_000))
    select(sets[0])  # compiles the kernels, if need be
    began = time.perf_counter()
    looped = [select(X).n_clusters for X in sets]
    between = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:  # empty, so that nothing is resumed
        found = select_table(frame, by="group", scale=scale, cache=cache).result["groups"]
    loop, by = between - began, time.perf_counter() - between
    return {
        "loop": f"{loop:.1f} s",
        "by": f"{by:.1f} s",
        "ratio": f"{by / loop:.2f}",
        "same counts": sum(found[str(i)]["n_clusters"] == c for i, c in enumerate(looped)),
    }


def show(name: str, found: dict) -> None:
    print(f"{name}:", "; ".join(f"{key} {value}" for key, value in found.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--groups", type=int, metavar="N")
    parser.add_argument("--scale", default="auto", help="of --groups; `select` scales nothing")
    parser.add_argument("--sets", nargs="+", metavar="NAME")
    parser.add_argument("--nights", type=int, default=20)
    parser.add_argument("--splits", type=int, default=4, help="of each set, with --outliers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--afresh", action="store_true")
    parser.add_argument("--outliers", action="store_true")
    options = parser.parse_args()
    if options.groups:
        show(f"{options.groups} groups", groups(options.groups, options.scale, options.seed))
        return
    if not options.folder:
        parser.error("give FOLDER or --groups")
    wanted = options.sets or (OUTLIER_SETS if options.outliers else SETS)
    for family, name, X, (y, *_) in read_sets(options.folder):
        if name not in wanted:
            continue
        if options.outliers:
            seeds = range(options.seed, options.seed + options.splits)
            found = over_splits([outliers(family, X, y, seed) for seed in seeds])
        else:
            found = nights(family, X, y, options.nights, options.seed, force=options.afresh)
        show(name, found)


if __name__ == "__main__":
    main()
