"""Importing the package."""

import ast
import os
import subprocess
import sys
from importlib import import_module

import pytest
from support.platform import ROOT

from prefect_kscout.flows.telemetry import DO_NOT_TRACK, untracked

HOST = """
import gc, logging, os, signal, sys

tracked = []
sys.addaudithook(
    lambda event, args: event == "import"
    and args[0] == "prefect.flows"
    and tracked.append("DO_NOT_TRACK" not in os.environ)
)
import dask, numpy

def state():
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    hooks = sys.excepthook, sys.getrecursionlimit(), sys.getswitchinterval(), list(sys.path)
    scheduler = dask.config.get("scheduler", None)
    return dict(os.environ), gc.get_threshold(), numpy.geterr(), scheduler, handlers, hooks

before = state()
from prefect_kscout.flows import *
from prefect_kscout.tasks import *
from prefect_kscout.validity import *
changed = [(a, b) for a, b in zip(before, state()) if a != b]
assert not changed, changed
assert tracked == [False], tracked
assert not logging.getLogger("prefect.flow_runs").filters
"""


def test_importing_changes_nothing_in_the_host_and_prefect_reports_no_import():
    variables = {name: value for name, value in os.environ.items() if name != "DO_NOT_TRACK"}
    # Set by scikit-learn's import, not by ours.
    variables |= {"KMP_DUPLICATE_LIB_OK": "True", "KMP_INIT_AT_FORK": "FALSE"}
    ran = subprocess.run([sys.executable, "-c", HOST], env=variables, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()


def test_a_flow_that_ends_leaves_an_overlapping_one_untracked(monkeypatch):
    monkeypatch.delenv(DO_NOT_TRACK, raising=False)
    first = untracked()
    first.__enter__()
    with untracked():
        first.__exit__(None, None, None)
        assert os.environ[DO_NOT_TRACK] == "1"
    assert DO_NOT_TRACK not in os.environ


@pytest.mark.parametrize("folder", ["flows", "tasks", "validity"])
def test_a_star_import_and_completion_give_the_names_of_the_stub(folder):
    stub = ast.parse((ROOT / folder / "__init__.pyi").read_text())
    names = {alias.asname for line in stub.body for alias in line.names}
    exec(f"from prefect_kscout.{folder} import *", imported := {})
    assert imported.keys() - {"__builtins__"} == names
    assert set(dir(import_module(f"prefect_kscout.{folder}"))) == names
