"""A training flow that takes its number of clusters from kscout.

python examples/train_with_kscout.py [TABLE.csv]
"""

import sys
from pathlib import Path

import pandas as pd
from prefect import flow, task
from sklearn.mixture import GaussianMixture

from prefect_kscout.flows import select_clusters


@task
def train(source: str, columns: list[str], n_clusters: int) -> GaussianMixture:
    rows = pd.read_csv(source, usecols=columns).dropna()
    return GaussianMixture(n_clusters, n_init=3, random_state=0).fit(rows)


@flow
def train_segments(source: str) -> GaussianMixture:
    choice = select_clusters(source)  # a subflow, with its own artifacts
    if choice.n_clusters == 1:
        raise ValueError(f"There are no segments to train on. {choice.explanation}")
    return train(source, choice.columns, choice.n_clusters)


if __name__ == "__main__":
    table = sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).with_name("customers.csv"))
    print(f"Trained a mixture of {train_segments(table).n_components} segments.")
