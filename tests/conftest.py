import os
import tempfile

import pytest

pytest_plugins = [
    "support.s3",
    "support.platform",
    "support.postgres",
    "support.lakes",
    "support.tables",
]

# Set before Prefect or boto is imported: nothing that the tests start may leave this machine.
_home = tempfile.TemporaryDirectory(prefix="kscout-tests-", ignore_cleanup_errors=True)
for _name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[_name]
os.environ.update(
    PREFECT_HOME=_home.name,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    KSCOUT_CACHE=os.path.join(_home.name, "stages"),
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(scope="session")
def process_cluster():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def process_client(process_cluster):
    """A client of two worker processes, active for one test only."""
    from distributed import Client

    with Client(process_cluster) as client:
        client.wait_for_workers(2)
        yield client
