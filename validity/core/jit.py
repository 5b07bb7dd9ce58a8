"""The one way in which kscout compiles a kernel."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, fast: bool = False, inline: bool = False) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, *, fast: bool = False, inline: bool = False) -> Any:
    """Compile a serial kernel that releases the GIL: Dask owns all parallelism.

    `fast` lets sums be reordered and fused, but keeps infinities and NaN meaningful.
    """

    def compile_lazily(function: F) -> F:
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": {"reassoc", "contract"} if fast else False,
            "forceinline": inline,
            "no_cfunc_wrapper": True,
        }
        function.__qualname__ += f"_{_fingerprint()}"  # which names its files in Numba's cache
        try:
            return cast(F, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # nowhere to write a cache: a read-only install must still run
            return cast(F, numba.njit(**options)(function))

    return compile_lazily if function is None else compile_lazily(function)


@cache
def _fingerprint() -> str:
    """Return a checksum of all the source that kernels are compiled from.

    Numba itself notices a change only in a kernel's own file, and fails on an entry from another
    version that names a class which has gone.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (text for text in sources if b"\n@kernel" in text or b"\n@operation" in text)
    return f"{zlib.crc32(b''.join(compiled)):08x}"


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the one slow start. Loading a cached kernel raises no event."""

    said = False

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        module = dispatcher.py_func.__module__ or ""
        if not self.said and module.startswith("prefect_kscout."):
            self.said = True
            outlook = (
                "Later runs reuse them."
                if dispatcher.stats.cache_path
                else "Set NUMBA_CACHE_DIR to a writable folder, so that later runs can reuse them."
            )
            logging.getLogger("prefect_kscout").warning(
                "kscout is compiling its kernels for this machine. %s", outlook
            )

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
