"""How often the chosen count is right, beside the usual methods.

    python benchmarks/accuracy.py FOLDER     # BATTERY/NAME.data.gz with NAME.labelsK.gz beside it
    python benchmarks/accuracy.py --generated 10

A hit is a count equal to that of any reference labelling. ARI is the best adjusted Rand index over
the references, leaving out their noise rows (label 0). The data is used unscaled.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_generated import generated
from sklearn import metrics
from sklearn.cluster import KMeans

from prefect_kscout.validity import nni_score, select

# Each is highest at its pick; ties go to the larger count, as NNI's published rule asks.
BASELINES = {
    "silhouette": partial(metrics.silhouette_score, sample_size=2500, random_state=0),
    "Calinski-Harabasz": metrics.calinski_harabasz_score,
    "Davies-Bouldin": lambda X, labels: -metrics.davies_bouldin_score(X, labels),
    "NNI": lambda X, labels: -nni_score(X, labels, log=True),
}


def read_suite(folder: Path) -> Iterator[tuple[str, np.ndarray, list[np.ndarray]]]:
    for path in sorted(folder.rglob("*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        references = [np.loadtxt(each, int) for each in sorted(path.parent.glob(f"{name}.labels*"))]
        yield f"{path.parent.name}/{name}", np.loadtxt(path, ndmin=2), references


def count_of(reference: np.ndarray) -> int:
    return len(np.unique(reference[reference > 0]))


def counts_to_search(n_rows: int, references: list[np.ndarray]) -> range:
    most = max(map(count_of, references))
    top = 20 if most <= 15 else 60 if most <= 60 else 128
    return range(2, min(top, n_rows // 3) + 1)


def kscout(X: np.ndarray, counts: range | None, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    for algorithm in ("auto", "kmeans"):
        result = select(X, counts, algorithm, indices=[], random_state=seed)
        yield f"kscout {algorithm}", result.labels


def baselines(X: np.ndarray, counts: range, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """scikit-learn's K-means with five starts, and each index's pick."""
    feasible = [c for c in reversed(counts) if c <= len(np.unique(X, axis=0))]
    sweep = [KMeans(c, n_init=5, random_state=seed).fit_predict(X) for c in feasible]
    for name, index in BASELINES.items():
        yield name, max(sweep, key=partial(index, X))


def score(name: str, method: str, labels: np.ndarray, references: list[np.ndarray]) -> dict:
    c, true = len(np.unique(labels)), sorted({count_of(each) for each in references})
    ari = max(metrics.adjusted_rand_score(each[each > 0], labels[each > 0]) for each in references)
    return {
        "battery": name.split("/")[0],
        "set": f"{name} ({', '.join(map(str, true))})",
        "method": method,
        "c": c,
        "hit": c in true,
        "ari": ari,
    }


def markdown(cells: pd.Series, corner: str) -> str:
    """A table from cells indexed by (row, column), in order of first appearance."""
    rows, columns = (cells.index.unique(level) for level in (0, 1))
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += [[row, *(cells[row, column] for column in columns)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(scores: pd.DataFrame) -> tuple[str, str]:
    """Hits and mean ARI for each battery, then the count and ARI for each set."""
    groups = pd.concat([scores, scores.assign(battery="**all**")]).groupby(
        ["battery", "method"], sort=False
    )
    summary = groups[["hit", "ari"]].apply(lambda g: f"{g.hit.sum()}/{len(g)}, {g.ari.mean():.3f}")
    detail = scores.set_index(["set", "method"]).apply(
        lambda row: f"{f'**{row.c}**' if row.hit else row.c}, {row.ari:.2f}", axis=1
    )
    return markdown(summary, "Hits, mean ARI"), markdown(detail, "Count (hits in bold), ARI")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path, help="sets in the suite's format")
    source.add_argument("--generated", type=int, metavar="N", help="N sets of each own family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-baselines", action="store_true", help="they take most of the time")
    options = parser.parse_args(arguments)

    sets = read_suite(options.folder) if options.folder else generated(range(options.generated))
    scores = []
    for name, X, references in sets:
        print(name, file=sys.stderr)
        counts = counts_to_search(len(X), references)
        # On generated data kscout gets no hint of the range; the baselines need one.
        answers = list(kscout(X, counts if options.folder else None, options.seed))
        if not options.no_baselines:
            answers += baselines(X, counts, options.seed)
        scores += [score(name, method, labels, references) for method, labels in answers]
    if not scores:
        parser.error(f"found no NAME.data.gz under {options.folder}")
    print(*tables(pd.DataFrame(scores)), sep="\n\n")


if __name__ == "__main__":
    main()
