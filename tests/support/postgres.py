"""A real PostgreSQL server on loopback, which asks for a password."""

import os
import shutil
import subprocess
import tempfile
from glob import glob
from pathlib import Path
from urllib.parse import quote

import pytest

from support.platform import free_port

PASSWORD = "hush/p@ss word"


class Postgres:
    def __init__(self, port):
        self.bare = f"postgresql://ann@127.0.0.1:{port}/postgres"
        self.url = self.bare.replace("@", f":{quote(PASSWORD, safe='')}@")

    def connect(self):
        from adbc_driver_postgresql import dbapi

        return dbapi.connect(self.url, autocommit=True)


@pytest.fixture(scope="session")
def postgres():
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's server is not installed: there is no initdb")
    programs, port = Path(found).parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    with tempfile.TemporaryDirectory(prefix="kscout-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "-U", "ann", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-o", options, "-l", "log", "--wait", "start")
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
