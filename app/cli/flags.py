"""The flags that stand for nested fields of a job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchd import InvalidJobError
from benchd.fields import quote
from benchd.parsing import read_pairs

Words = Sequence[str] | None


def _extents(text: str) -> list[str]:
    return text.strip("[]").lower().replace("x", ",").split(",")


def local_file(flag: str, text: str) -> str:
    """As a job names it. A flag means a file here, never an earlier upload."""
    if not (path := Path(text).expanduser()).is_file():
        raise InvalidJobError(f"{flag}: there is no file {quote(text)}; check its path")
    return str(path.absolute())


def inputs(flags: Mapping[str, Words]) -> dict[str, dict[str, Any]]:
    """From the words of --shape, --value, --text, --range and --input."""
    specs: dict[str, dict[str, Any]] = {}
    for flag, words in flags.items():
        for name, text in read_pairs(f"--{flag}", words or []).items():
            if flag == "input":
                specs.setdefault(name, {})["file"] = local_file("--input", text)
            else:
                specs.setdefault(name, {})[flag] = text if flag in ("value", "text") else _extents(text)
    return specs


def sweep(words: Words) -> dict[str, Any]:
    lists: dict[str, Any] = {}
    for key, text in read_pairs("--sweep", words or []).items():
        values = [value.strip() for value in text.split(",")]
        field, _, dimension = key.partition(".")
        if field == "dimensions" and dimension:
            lists.setdefault(field, {})[dimension] = values
        elif key == "model":
            lists[key] = [local_file("--sweep", value) for value in values]
        else:
            lists[key] = list(map(_extents, values)) if key == "shape" else values
    return lists
