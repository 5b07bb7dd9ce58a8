import os
import shutil
import subprocess
import sys
from pathlib import Path

from prefect_kscout.validity.core import jit

_KERNEL = """
from typing import NamedTuple
from .core.jit import kernel
from .callee import factor
class {name}(NamedTuple):
    x: int
@kernel
def scaled(record):
    return record.x * factor()
print(scaled({name}(7)))
"""
_CALLEE = "from .core.jit import kernel\n@kernel\ndef factor():\n    return {factor}\n"


def test_a_cache_from_another_version_is_not_used(tmp_path):
    package = tmp_path / "package"
    (package / "core").mkdir(parents=True)
    shutil.copy(Path(jit.__file__), package / "core")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def output_after(file, source):
        (package / file).write_text(source)
        command = [sys.executable, "-B", "-c", "import package.caller"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    (package / "callee.py").write_text(_CALLEE.format(factor=2))
    assert output_after("caller.py", _KERNEL.format(name="Before")) == "14"
    assert output_after("caller.py", _KERNEL.format(name="Renamed")) == "14"
    assert output_after("callee.py", _CALLEE.format(factor=3)) == "21"
