"""The accuracy benchmark's protocol, on a folder made here."""

from pathlib import Path

import numpy as np
from support.clusters import blobs, lattice


def test_a_folder_is_scored_against_any_reference_without_its_noise(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import accuracy

    X, truth = blobs(lattice(3, 1, 20), 15)
    (tmp_path / "toys").mkdir()
    np.savetxt(tmp_path / "toys/three.data.gz", X)
    np.savetxt(tmp_path / "toys/three.labels0.gz", 1 + (truth > 0), "%d")
    np.savetxt(tmp_path / "toys/three.labels1.gz", (1 + truth) * (np.arange(45) % 9 > 0), "%d")
    accuracy.main([str(tmp_path)])
    printed = capsys.readouterr().out
    assert "| toys | 1/1, 1.000 | 1/1, 1.000 | 1/1, 1.000 |" in printed
    assert "| toys/three (2, 3) | **3**, 1.00 | **3**, 1.00 |" in printed
