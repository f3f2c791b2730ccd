"""Whether a stored file still is what its name says."""

import hashlib
from pathlib import Path


def sha256_of(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def kept_if_whole(path: Path, sha256: str) -> bool:
    """A damaged copy is removed, so that the next upload or download replaces it."""
    try:
        # Read twice before giving it up, as the fault may be the reading's.
        if not (is_whole := any(sha256_of(path) == sha256 for _ in range(2))):
            path.unlink()
    except FileNotFoundError:
        return False
    return is_whole
