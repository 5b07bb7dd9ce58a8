"""The Dask cluster of one run: this process's threads, a user's scheduler, or one that we start."""

import secrets
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from prefect_kscout.tasks.allocator import reusing_buffers
from prefect_kscout.tasks.failures import StepError
from prefect_kscout.validity.core.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

PACKAGE = "prefect-kscout"
CONNECT_SECONDS = 10
RETURN_SECONDS = 30  # for a scheduler that has restarted to get a worker
# LocalCluster would otherwise serve its dashboard on every interface.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


@dataclass(frozen=True)
class ClusterSpec:
    """Where to compute. The fields are those of the `DaskCluster` block."""

    address: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    cluster_class: str | None = None
    cluster_kwargs: Mapping[str, Any] = field(default_factory=dict, repr=False)
    adapt_kwargs: Mapping[str, Any] | None = None
    worker_timeout: float = 30


@contextmanager
def connect(cluster: ClusterSpec | None) -> Iterator[None]:
    """Send the Dask work of the block to `cluster`; None keeps the active client, or threads.

    A cluster started here is closed however the block ends. A user's own keeps running, and
    closing our client releases everything that we held on it.
    """
    with ExitStack() as stack:
        if cluster is not None:
            if cluster.cluster_class:
                client = _start(cluster, cluster.cluster_class, stack)
            else:
                client = stack.enter_context(_attach(cluster))
            _check_workers(client, cluster)
            stack.enter_context(reusing_buffers(client))
        yield


@contextmanager
def reconnecting(client: "Client | None") -> Iterator[None]:
    """Turn the loss of the client's scheduler into a ConnectionError if it comes back, so that
    the step is retried, and into a StepError if it does not."""
    if client is None:
        yield
        return
    # Once a client has closed, Dask would quietly compute on this machine instead.
    if client.status != "running":
        _await_return(client)
    try:
        yield
    except Exception as error:
        is_lost = isinstance(error, CancelledError) or type(error).__name__ == "CommClosedError"
        if not is_lost and client.status == "running":
            raise
        _await_return(client)
        raise ConnectionError("The connection to the Dask scheduler was interrupted.") from None


def _await_return(client: "Client") -> None:
    deadline = time.monotonic() + RETURN_SECONDS
    while client.status in ("running", "connecting") and time.monotonic() < deadline:
        with suppress(OSError, AttributeError):  # a client that is closing has no scheduler
            if client.status == "running" and client.nthreads():
                return
        time.sleep(0.2)
    raise StepError(
        "The Dask cluster was lost during the run. Run again once its scheduler and workers "
        "are back: finished stages are not repeated."
    ) from None


def _start(cluster: ClusterSpec, class_name: str, stack: ExitStack) -> "Client":
    from distributed import Client, LocalCluster

    try:
        cluster_class = resolve_name(class_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the cluster class {class_name!r} ({error}). "
            "Install its package where the flow runs, or correct the block."
        ) from None
    defaults = LOOPBACK if cluster_class is LocalCluster else {}
    arguments = {**defaults, **cluster.cluster_kwargs}
    # KubeCluster joins a running cluster of its name, which the first run to end would delete.
    if (
        class_name.endswith("KubeCluster")
        and "name" in arguments
        and "create_mode" not in arguments
    ):
        arguments["name"] = f"{arguments['name']}-{secrets.token_hex(4)}"
    started = stack.enter_context(cluster_class(**arguments))
    if cluster.adapt_kwargs:
        started.adapt(**cluster.adapt_kwargs)
    client: Client = stack.enter_context(Client(started))
    return client


def _attach(cluster: ClusterSpec) -> "Client":
    from distributed import Client, Security

    security = None  # Dask's own configuration applies
    if cluster.tls_ca_file or cluster.tls_cert:
        security = Security(
            tls_ca_file=cluster.tls_ca_file,
            tls_client_cert=cluster.tls_cert,
            tls_client_key=cluster.tls_key,
            require_encryption=True,
        )
    try:
        return Client(cluster.address, security=security, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach the Dask scheduler at {cluster.address} ({error}). Check the address "
            "and that the scheduler runs, or leave it out to compute on this machine."
        ) from None


def _check_workers(client: "Client", cluster: ClusterSpec) -> None:
    """Wait for a worker, then refuse a cluster that could not unpickle our graphs."""
    timeout = cluster.worker_timeout
    demand = client.submit(int, pure=False)  # an adaptive cluster starts no worker without work
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError:
        remedy = "Start one"
        if cluster.cluster_class and not cluster.adapt_kwargs:
            remedy = (
                'Some classes start none unless adapt_kwargs is set, as in {"maximum": 8}. Set it'
            )
        address = client.scheduler and client.scheduler.address
        raise InputError(
            f"The Dask scheduler at {address} had no worker after {timeout:g} s. "
            f"{remedy}, or raise worker_timeout in a DaskCluster block."
        ) from None
    finally:
        demand.cancel()
    ours = version(PACKAGE)
    found = client.run(version, PACKAGE, on_error="return")
    try:
        found["the scheduler"] = client.run_on_scheduler(version, PACKAGE)
    except ImportError:
        found["the scheduler"] = None
    if lacking := sorted(name for name, theirs in found.items() if theirs != ours):
        raise InputError(
            f"{PACKAGE} {ours} is not installed on {len(lacking)} of the Dask cluster's processes "
            f"({', '.join(lacking[:3])}). Install that version on the scheduler and every worker."
        )
