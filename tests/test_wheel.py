import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["flows", "tasks", "validity"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # From a copy, since a build leaves files behind that a later one would pick up.
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ["pyproject.toml", "README.md", "LICENSE"]:
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_the_sources_and_claims_one_name(wheel):
    sources = {
        f"prefect_kscout/{path.relative_to(ROOT).as_posix()}"
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_the_wheel_runs_beside_a_users_own_flows_and_tasks(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    project = tmp_path / "project"
    for name in FOLDERS:
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    command = ["-m", "prefect_kscout.flows", "run", ROOT / "examples/customers.csv"]
    done = subprocess.run(
        [sys.executable, *command, "--no-prefect", "--json"],
        cwd=project,
        env=os.environ
        | {"PYTHONPATH": str(tmp_path / "site"), "KSCOUT_CACHE": str(tmp_path / "c")},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["n_clusters"] == 4, done.stderr
    assert "compiling" in done.stderr
