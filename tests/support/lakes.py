"""Places for Delta and Iceberg tables, with what each library needs to write there."""

from dataclasses import dataclass

import pytest

from support.s3 import KEY, SECRET


@dataclass
class Lake:
    url: str
    options: dict | None = None  # fsspec's

    @property
    def delta(self):
        if not self.options:
            return None
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.options["endpoint_url"],
            "AWS_REGION": "eu-west-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def iceberg(self, schema, **options):
        """A new table in this very folder."""
        from pyiceberg.catalog.sql import SqlCatalog

        access = self.options and {
            "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
            "s3.endpoint": self.options["endpoint_url"],
            "s3.access-key-id": KEY,
            "s3.secret-access-key": SECRET,
            "s3.region": "eu-west-1",
        }
        catalog = SqlCatalog("test", uri="sqlite://", **access or {})
        catalog.create_namespace("db")
        location = self.url if self.options else f"file://{self.url}"
        return catalog.create_table("db.t", schema, location, **options)


@pytest.fixture(params=["local", "s3"])
def lake(request, tmp_path):
    if request.param == "local":
        return Lake(str(tmp_path / "a table"))
    bucket = request.getfixturevalue("s3")
    return Lake(f"{bucket.url}/lake/table", bucket.options)
