"""The rule's answer on a small data set, with no scoring."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from prefect_kscout.validity.clustering.candidates import Candidate, Model, label_rows
from prefect_kscout.validity.core.sample import Sample, distinct
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting.seeking import Previous, seek
from prefect_kscout.validity.rule.judging import judge


class Answer:
    def __init__(self, X, weights=None, fit=None, previous=None, **settings):
        X = np.asarray(X, float)
        weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
        sample, origin = Sample(*distinct(X, weights), len(X), True), np.zeros(X.shape[1])
        before = previous and Previous(
            Model(previous.chosen, origin, "euclidean"), origin, previous.c
        )
        found = seek(sample, Settings(**settings), fit, before)
        ruling = judge(found.findings, Settings(**settings))
        self.verdict, self.counts = ruling.verdict, ruling.counts
        self.candidates = [found.candidates[row] for row in ruling.evidence]
        self.evidence = list(ruling.evidence.values())
        self.chosen = Candidate.from_centers("kmeans", X[:1])
        self.codes = [warning.code for warning in self.verdict.warnings]
        self.c, self.labels = 1, np.zeros(len(X), int)
        if ruling.winner is not None:
            self.chosen = found.candidates[ruling.winner]
            self.c, self.labels = self.chosen.c, label_rows([self.chosen], X)[0]

    def ari(self, truth):
        """On the first rows, which `truth` labels; any further ones are noise."""
        return adjusted_rand_score(truth, self.labels[: len(truth)])
