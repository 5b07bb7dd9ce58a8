import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import pytest

from prefect_kscout.validity.core.execution import run_tasks


def test_nested_calls_keep_their_order():
    def row(i):
        return run_tasks([partial(pow, i, j) for j in range(5)])

    assert run_tasks([partial(row, i) for i in range(9)]) == [
        [i**j for j in range(5)] for i in range(9)
    ]


def test_a_failure_on_another_thread_reaches_the_caller():
    both, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def fails_elsewhere():
        both.wait()
        if threading.get_ident() != caller:
            raise KeyError("elsewhere")

    with dask.config.set(num_workers=2), pytest.raises(KeyError, match="elsewhere"):
        run_tasks([fails_elsewhere] * 2)


@pytest.mark.parametrize(
    "config", [{"scheduler": "sync"}, {"num_workers": 1}, {"pool": ThreadPoolExecutor(1)}]
)
def test_dask_s_settings_turn_the_threads_off(config):
    with dask.config.set(config):
        assert set(run_tasks([threading.get_ident] * 50)) == {threading.get_ident()}


FORKS = """
import os, threading, dask
from prefect_kscout.validity.core.execution import run_tasks
dask.config.set(num_workers=2)
both = threading.Barrier(2, timeout=20)
run_tasks([both.wait] * 2)
if not os.fork():
    run_tasks([both.wait] * 2)
    print("two threads", flush=True)
    os._exit(0)
os.wait()
"""


def test_a_forked_child_gets_threads_of_its_own():
    assert subprocess.check_output([sys.executable, "-c", FORKS], text=True) == "two threads\n"
