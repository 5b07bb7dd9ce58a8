"""A real S3-compatible server (moto) on loopback."""

import uuid
from dataclasses import dataclass

import fsspec
import pytest

KEY, SECRET = "test-access-key", "test-secret-never-shown"


@dataclass(frozen=True)
class Bucket:
    url: str
    endpoint: str

    @property
    def options(self):
        """fsspec storage options."""
        return {
            "key": KEY,
            "secret": SECRET,
            "endpoint_url": self.endpoint,
            "client_kwargs": {"region_name": "eu-west-1"},
        }

    @property
    def env(self):
        """The same credentials, for a child process."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "eu-west-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @property
    def fs(self):
        return fsspec.filesystem("s3", use_listings_cache=False, **self.options)


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty bucket."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    bucket = Bucket(f"s3://test-{uuid.uuid4().hex[:12]}", s3_server)
    bucket.fs.mkdir(bucket.url)
    return bucket
