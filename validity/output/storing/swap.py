"""Replace several entries of a local folder in one atomic step.

No system call replaces four names at once, so for an instant each name becomes a link through one
shared `current` link. Turning that link switches them all; then they become plain files again.
Wherever the process dies, every name shows the old content or every name shows the new.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

_AT_FDCWD, _EXCHANGE = -100, 2


def replace_entries(folder: Path, stage: Path, names: Sequence[str]) -> None:
    """Make `names` in `folder` what they are in `stage/new`; the old ones end in `stage/old`.

    `stage` is a child of `folder`. The caller holds the folder's lock.
    """
    old, new, current = stage / "old", stage / "new", stage / "current"
    old.mkdir()
    _settle(folder, names)
    if not _can_exchange(stage):
        # The first name leaves first and arrives last, so it never stands beside a mixture.
        leaving = [(folder / name, old / name) for name in names]
        _rename_all([*leaving, *((new / name, folder / name) for name in reversed(names))])
        return
    current.symlink_to(old.name)
    try:
        for name in names:
            (old / name).symlink_to(current.relative_to(folder) / name)
            if (folder / name).exists():
                _exchange(old / name, folder / name)
            else:
                (old / name).rename(folder / name)
        (stage / "next").symlink_to(new.name)
        (stage / "next").replace(current)
    finally:
        _settle(folder, names)


def _settle(folder: Path, names: Sequence[str]) -> None:
    """Turn the links of a replacement, finished or interrupted, into what they point at."""
    for link in (folder / name for name in names):
        if not link.is_symlink():
            continue
        if link.exists():
            _exchange(link.resolve(), link)
        else:
            link.unlink()


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make every move whose source exists or, if one fails, none."""
    with ExitStack() as undo:
        for source, target in moves:
            if source.exists():
                source.rename(target)
                undo.callback(target.rename, source)
        undo.pop_all()


def _can_exchange(scratch: Path) -> bool:
    """Windows and most network drives lack links or the exchange."""
    try:
        (scratch / "a").symlink_to("old")
        (scratch / "b").mkdir()
        _exchange(scratch / "a", scratch / "b")
    except (OSError, AttributeError):
        return False
    return True


def _exchange(a: Path, b: Path) -> None:
    """Swap two paths atomically: `os.replace` cannot put a link in a folder's place."""
    # The standard library lacks this call. Without it `labels/` would be missing for an instant,
    # or would have to stay a link, which copies and uploads of the folder lose.
    if sys.platform == "win32":
        raise OSError("Windows cannot exchange two paths")
    libc = ctypes.CDLL(None, use_errno=True)
    if sys.platform == "darwin":
        failed = libc.renamex_np(bytes(a), bytes(b), _EXCHANGE)
    else:
        failed = libc.renameat2(_AT_FDCWD, bytes(a), _AT_FDCWD, bytes(b), _EXCHANGE)
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(b))
