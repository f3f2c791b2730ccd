"""Says what to do about a file or folder that this user cannot write."""

import contextlib
import errno
import os
import pwd
import shlex
from collections.abc import Iterator
from pathlib import Path

from app.errors import UnavailableError


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # As in a container.
        return str(uid)


def not_writable(path: Path) -> UnavailableError:
    """`path` need not exist. The message names the part of it that is in the way."""
    existing = [each for each in (path, *path.parents) if os.path.exists(each)]  # noqa: PTH110 (it never raises)
    unwritable = (each for each in existing[:2] if not os.access(each, os.W_OK, effective_ids=True))
    blocked = next(unwritable, existing[0])
    me, owner = user_name(os.geteuid()), user_name(blocked.stat().st_uid)
    if me == owner or os.statvfs(blocked).f_flag & os.ST_RDONLY:
        fix = "make it and its disk writable, or set BENCHD_DATA_DIR"
    else:
        fix = (
            f"it belongs to {owner}, as it does after a `sudo benchd`; if it is benchd's own, run"
            f" `sudo chown -R {me} {shlex.quote(str(blocked))}`, or else set BENCHD_DATA_DIR"
        )
    return UnavailableError("folder_not_writable", f"the user {me} cannot write {blocked}; {fix}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS) or not error.filename:
            raise
        raise not_writable(Path(error.filename2 or error.filename)) from error
