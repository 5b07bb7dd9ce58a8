"""The generated data sets."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    kind: str = "blobs"
    clusters: int = 10
    most: int = 20  # the sweep is 2 to this
    seed: int = 0

    def __str__(self):
        rows = f"{self.rows / 1e6:g}M" if self.rows >= 1e6 else f"{self.rows / 1e3:g}k"
        kind = "" if self.kind == "blobs" else f", {self.kind}"
        return f"{rows} x {self.columns}{kind}" + (f", c to {self.most}" if self.most != 20 else "")

    @property
    def counts(self):
        return range(2, self.most + 1)

    def centers(self):
        centers = np.random.default_rng(self.seed).uniform(-10, 10, (self.clusters, self.columns))
        if self.kind == "touching":
            gaps = np.linalg.norm(centers[:, None] - centers, axis=2)
            centers *= 4.5 / np.median(np.sort(gaps, axis=1)[:, 1])
        return centers * (self.kind != "no clusters")

    def make(self, rows=None, part=0):
        """Unit Gaussians about centres drawn from a box of side 20, varied as `kind` says."""
        rng, size = np.random.default_rng([self.seed, part]), (rows or self.rows, self.columns)
        dtype = np.float32 if self.kind == "float32" else np.float64
        X = (
            rng.standard_t(3, size)
            if self.kind == "heavy tails"
            else rng.standard_normal(size, dtype)
        )
        labels = rng.integers(self.clusters, size=len(X))
        X += self.centers().astype(dtype)[labels]
        if self.kind == "duplicates":
            X = np.round(X)
        order = np.argsort(X[:, 0]) if self.kind == "sorted" else slice(None)
        return X[order], labels[order]

    def write(self, folder, file_rows=1_000_000):
        folder.mkdir()
        for part, start in enumerate(range(0, self.rows, file_rows)):
            X, _ = self.make(min(file_rows, self.rows - start), part)
            table = pa.table({f"x{j}": X[:, j] for j in range(self.columns)})
            pq.write_table(table, folder / f"part-{part:04}.parquet")
        return folder
