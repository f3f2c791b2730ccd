"""The one place where the bytes of a user's file become text."""

from typing import Literal


def decode(content: bytes, errors: Literal["strict", "replace"] = "strict") -> str:
    """Reads UTF-8, with or without the byte order mark that Windows programs write."""
    return content.decode("utf-8-sig", errors)
