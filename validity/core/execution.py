"""What the numerics need to know about where Dask runs them. None of it changes a result."""

import math
import os
import shutil
import socket
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import dask
from dask import threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from distributed import Client, Worker

# Kernels, partials and transfers need the rest.
_MEMORY_SHARE = 0.35
_DISK_SHARE = 0.4
_LEAST_MEMORY = 2**29  # of any machine that can run us
# On fewer values a kernel is over before a thread could start it.
FEW_VALUES = 2**13
_SERIAL = ("sync", "synchronous", "single-threaded", dask.get)
# File systems that many machines may mount, by the start of their names in /proc/mounts.
_NETWORKED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "panfs", "weka", "fuse")

T = TypeVar("T")

# True where the caller is itself one of many parallel tasks.
in_task: ContextVar[bool] = ContextVar("kscout_in_task", default=False)

_lock, _restore, _callers = threading.Lock(), ExitStack(), 0


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CPU_COUNT, "kscout")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def active_client() -> "Client | None":
    """The Dask client in use, or None."""
    if "distributed" not in sys.modules:  # slow to import, and no client exists without it
        return None
    try:
        return cast("Client", sys.modules["distributed"].get_client())
    except ValueError:
        return None


def run_tasks(functions: Sequence[Callable[[], T]], parallel: bool = True) -> list[T]:
    """Call functions on as many threads as Dask would use, and return their results in order.

    They share the caller's memory, and cost far less than a graph. The caller works too, so calls
    may nest. Inside a task, or for work of under a millisecond, turn `parallel` off.
    """
    n_threads = min(len(functions), _thread_count()) if parallel else 1
    if n_threads < 2:
        return [function() for function in functions]
    waiting, results = deque(enumerate(functions)), dict[int, T]()

    def work() -> None:
        try:
            while task := _next(waiting):
                results[task[0]] = task[1]()
        finally:
            waiting.clear()  # after a failure, no more are begun

    helpers: list[Future[None]] = []
    try:
        helpers.extend(_helpers().submit(copy_context().run, work) for _ in range(n_threads - 1))
        work()
    finally:
        waiting.clear()
        wait(begun := [helper for helper in helpers if not helper.cancel()])
    for helper in begun:
        helper.result()
    return [results[i] for i in range(len(functions))]


def _next(waiting: deque[T]) -> T | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _thread_count() -> int:
    if in_task.get() or dask.config.get("scheduler", None) in _SERIAL:
        return 1
    in_pool = getattr(dask.config.get("pool", None), "_max_workers", None)  # as Dask reads it
    return int(in_pool or dask.config.get("num_workers", None) or CPU_COUNT)


def fits_in_memory(n_bytes: int) -> bool:
    """Whether so much data may stay in the workers' memory between passes."""
    client = active_client()
    if not client and n_bytes <= _MEMORY_SHARE * _LEAST_MEMORY:  # spares a slow import
        return True
    from distributed.system import memory_limit

    total = memory_limit()  # a container's, where that is less than the machine's
    if client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        total = sum(worker["memory_limit"] or total for worker in workers)
    return bool(n_bytes <= _MEMORY_SHARE * total)


def can_keep(n_bytes: int) -> bool:
    """Whether so much data fits in the workers' memory, or on the disks that they spill to."""
    if fits_in_memory(n_bytes):
        return True
    client = active_client()
    # A scheduler set beside the client would keep the data in this process, which cannot spill.
    if not client or not isinstance(getattr(get_scheduler(), "__self__", None), type(client)):
        return False
    rooms = list(client.run(_spill_room, on_error="ignore").values())
    sharing = Counter(disk for disk, _, _ in rooms)
    # The least room counts: Dask deals out blocks without regard to it.
    least = min((min(free / sharing[disk], most) for disk, free, most in rooms), default=0)
    return bool(n_bytes <= _DISK_SHARE * least * len(rooms))


def _spill_room(dask_worker: "Worker") -> tuple[tuple[str, int], int, float]:
    """A worker's spill disk, the free bytes there, and the most that it may spill."""
    folder, memory = Path(dask_worker.local_directory).resolve(), dask_worker.memory_manager
    kind, usage = _file_system(folder), shutil.disk_usage(folder)
    on_disk = kind not in ("tmpfs", "ramfs")  # as many containers' /tmp is not
    spills = memory.memory_limit and memory.memory_target_fraction and on_disk
    most = (memory.max_spill or math.inf) if spills else 0
    # Containers see one disk under different host names and device numbers, but at one size.
    disk = "" if kind.startswith(_NETWORKED) else _machine(), usage.total
    return disk, usage.free, most


def _machine() -> str:
    """A name that all the containers on one machine share."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return boot.read_text() if boot.exists() else socket.gethostname()


def _file_system(folder: Path) -> str:
    """The kind of file system that holds a folder; empty if that is unknown."""
    mounts = Path("/proc/mounts")
    lines = mounts.read_text(errors="replace").splitlines() if mounts.exists() else []
    kinds = {place: kind for _, place, kind, *_ in map(str.split, lines)}
    place = max(filter(folder.is_relative_to, kinds), key=len, default="")
    return kinds.get(place, "")


@contextmanager
def dask_owns_the_cores() -> Iterator[None]:
    """Hold BLAS to one thread, as workers do: its own threads would fight Dask's.

    The settings belong to the whole process, so the last caller to leave restores them.
    """
    global _callers
    with _lock:
        if not _callers:
            # Only a library that is loaded can be limited, and SciPy has a BLAS of its own.
            import_module("scipy.linalg.cython_blas")
            _restore.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
            # Left to choose, Dask would import distributed to look for a client.
            if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
                _restore.enter_context(dask.config.set(scheduler=threaded.get))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _restore.close()


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """Searched for again whenever an import may have brought another."""
    return ThreadpoolController().select(user_api="blas")
