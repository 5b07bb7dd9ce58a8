"""How well `kscout run` with no flags recovers the classes of real data.

    python benchmarks/accuracy_real.py FOLDER            # FAMILY/NAME.npz with X, y and perhaps y2
    python benchmarks/accuracy_real.py FOLDER --peers    # needs the packages in accuracy_peers.py
    python benchmarks/accuracy_real.py FOLDER --stability pendigits mnist

ARI is the best adjusted Rand index over the references. A count is close within a quarter of a
reference's. The family `embeddings` is written as one list column, the others as plain columns.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import markdown
from sklearn.metrics import adjusted_rand_score

from prefect_kscout.flows.cli.commands import main as kscout
from prefect_kscout.validity import load_run


def read_sets(folder: Path) -> Iterator[tuple[str, str, np.ndarray, list[np.ndarray]]]:
    """Yield (family, name, rows, reference labellings)."""
    for path in sorted(folder.glob("*/*.npz")):
        with np.load(path) as saved:
            references = [saved[key] for key in ("y", "y2") if key in saved]
            yield path.parent.name, path.stem, saved["X"], references


def as_frame(family: str, X: np.ndarray) -> pd.DataFrame:
    if family == "embeddings":
        return pd.DataFrame({"embedding": list(X)})
    return pd.DataFrame(X).add_prefix("f")


def run(frame: pd.DataFrame, seed: int, new_rows: pd.DataFrame | None = None):
    """The command's result, and its labels for the frame or else for `new_rows`."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(f"{folder}/data.parquet", index=False)
        options = ["--out", f"{folder}/run", "--seed", str(seed), "--no-prefect", "--no-resume"]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if kscout(["run", f"{folder}/data.parquet", "--json", *options]):
                raise RuntimeError("kscout run failed")
        if new_rows is None:
            labels = pd.read_parquet(f"{folder}/run/labels")["cluster"].fillna(-1).to_numpy(int)
        else:
            labels = load_run(f"{folder}/run").predict(new_rows)
        return json.loads(printed.getvalue()), labels


def score(labels: np.ndarray, references: list[np.ndarray]) -> dict:
    c, true = len(np.unique(labels[labels >= 0])), [len(np.unique(each)) for each in references]
    return {
        "c": c,
        "true": ", ".join(map(str, true)),
        "close": any(abs(c - count) <= count / 4 for count in true),
        "ari": max(adjusted_rand_score(each, labels) for each in references),
    }


def stability(family: str, X: np.ndarray, seed: int, pairs: int = 3) -> float:
    """The mean ARI, over all the rows, between the models of two 80% samples."""
    frame, rng = as_frame(family, X), np.random.default_rng(seed)
    labels = [
        run(frame.sample(frac=0.8, random_state=rng), seed, frame)[1] for _ in range(2 * pairs)
    ]
    return float(np.mean(list(map(adjusted_rand_score, labels[::2], labels[1::2]))))


def tables(scores: pd.DataFrame) -> Iterator[str]:
    """The mean ARI by method and family, kscout's by clarity, and each set's count and ARI."""
    both = pd.concat([scores.assign(family="all"), scores])
    summary = both.groupby(["method", "family"], sort=False)[["close", "ari"]].apply(
        lambda g: f"{g.ari.mean():.3f}, {g.close.sum()}/{len(g)}"
    )
    yield markdown(summary, "Mean ARI, close counts")
    by_clarity = scores.groupby(["method", "clarity"]).ari
    yield markdown(by_clarity.apply(lambda g: f"{g.mean():.3f} on {len(g)}"), "Mean ARI")
    named = scores.assign(name=scores.name + " (" + scores.true + ")").set_index(["name", "method"])
    yield markdown(named.apply(lambda row: f"{row.c}, {row.ari:.2f}", axis=1), "Count, ARI")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--stability", nargs="+", metavar="NAME", help="only this, on these sets")
    options = parser.parse_args(arguments)

    scores = []
    for family, name, X, references in read_sets(options.folder):
        if options.stability:
            if name in options.stability:
                print(f"{name}: {stability(family, X, options.seed):.3f}")
            continue
        began = time.perf_counter()
        result, labels = run(as_frame(family, X), options.seed)
        known = {"family": family, "name": name}
        row = known | score(labels, references) | {"method": "kscout", "clarity": result["clarity"]}
        scores.append(row)
        facts = [*row.values(), result["scaling"], result["algorithm"], result["levels"]]
        print(*facts, f"{time.perf_counter() - began:.1f} s", file=sys.stderr)
        if options.peers:
            from accuracy_peers import peers

            for method, labels in peers(family, X, options.seed):
                scores.append(known | score(labels, references) | {"method": method})
    if scores:
        print(*tables(pd.DataFrame(scores)), sep="\n\n")


if __name__ == "__main__":
    main()
