"""Where files go by default, and which paths a library can open."""

import os
import sys
from pathlib import Path


def data_dir() -> Path:
    usual = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    return Path(os.environ.get("XDG_DATA_HOME") or usual or "~/.local/share") / "benchd"


def is_open_to_c(path: Path) -> bool:
    """Whether a library that takes a path as bytes finds the file. Windows reads those in its own code page."""
    return sys.platform != "win32" or str(path).isascii()


def for_c(path: Path) -> bytes:
    """For a library that must have the path. On Windows its short name is in ASCII, if the disk keeps such names."""
    if sys.platform == "win32" and not is_open_to_c(path):
        from app.host import windows

        return windows.short_name(path).encode("mbcs", "replace")
    return os.fsencode(path)


def lock_file() -> Path:
    """Not under TMPDIR or TEMP: every user and service of the host must find the same file."""
    shared = os.environ.get("PROGRAMDATA", r"C:\ProgramData") if sys.platform == "win32" else "/tmp"
    return Path(shared, "benchd.lock")


def with_home(path: str | Path) -> Path:
    """As in a shell, `~name` stays as it is if no user has that name. pathlib would raise RuntimeError."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
