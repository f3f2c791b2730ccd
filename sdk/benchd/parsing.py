"""From the text that a caller wrote to a job, or to a message that says what to mend."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import pyjson5
from pydantic import ValidationError

from benchd.errors import InvalidJobError
from benchd.fields import quote, suggest
from benchd.jobs import Kind
from benchd.latency import LatencyJob

Job: TypeAlias = LatencyJob
JOB_TYPES: dict[Kind, type[Job]] = {Kind.LATENCY: LatencyJob}
MAX_NESTING = 32


def read_json(content: bytes, what: str = "the job") -> Any:
    """Reads JSON as people write it, with comments and trailing commas."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidJobError(f"{what} is not UTF-8 text; save it as JSON in UTF-8") from None
    if not text.strip():
        raise InvalidJobError(f"{what} is empty; it must be JSON")
    try:
        return pyjson5.decode(text, maxdepth=MAX_NESTING)
    except pyjson5.Json5NestingTooDeep:
        raise InvalidJobError(f"{what} nests deeper than {MAX_NESTING} levels; flatten it") from None
    except pyjson5.Json5EOF:
        raise InvalidJobError(
            f"{what} is not valid JSON: it ends early; close each quote and bracket,"
            " and send a file with comments by `curl --data-binary`, not `-d`"
        ) from None
    except pyjson5.Json5DecoderException as error:
        raise InvalidJobError(f"{what} is not valid JSON{_where(text, str(error.message))}") from None


def _where(text: str, complaint: str) -> str:
    position = re.search(r"near (\d+)", complaint)
    if not position:
        return "; check its numbers and escapes"
    offset = max(int(position[1]) - 1, 0)
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return (
        f" at line {line}, column {column}, near {quote(text[offset : offset + 20])}; check commas and quotes"
    )


def read_document(content: bytes) -> dict[str, Any]:
    document = read_json(content)
    if not isinstance(document, dict):
        raise InvalidJobError('the job must be a JSON object, such as {"model": "m.tflite"}')
    return document


def read_pairs(field: str, pairs: Iterable[str]) -> dict[str, str]:
    """Reads `key=value` words, as flags and query strings give them."""
    found = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise InvalidJobError(f"{field}: {quote(pair)} lacks a key or its `=`; write it as key=value")
        found[key] = value
    return found


def overridden(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The document with the given fields replaced. Maps, such as tags, are merged."""
    merged = dict(document)
    for key, value in overrides.items():
        if isinstance(value, dict):
            old = merged.get(key, {})
            if value and isinstance(old, dict):
                merged[key] = overridden(old, value)
        elif value is not None:
            merged[key] = value
    return merged


def kind_of(document: Mapping[str, Any]) -> Kind:
    written = document.get("kind") or Kind.LATENCY
    try:
        return Kind(written)
    except ValueError:
        raise InvalidJobError(f"kind: unknown kind {quote(written)}; {suggest(str(written), Kind)}") from None


def parse_job(document: Mapping[str, Any]) -> Job:
    kind = kind_of(document)
    try:
        return JOB_TYPES[kind].model_validate({**document, "kind": kind})
    except ValidationError as error:
        raise InvalidJobError(explain(error.errors())) from None


def explain(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's findings as one message, with one cause for each field."""
    causes: dict[str, str] = {}
    for error in errors[:20]:
        causes.setdefault(_field_path(error["loc"]), _cause(error))
    return "; ".join(f"{path}: {cause}" if path else cause for path, cause in causes.items())


def _field_path(location: Iterable[str | int]) -> str:
    path = ""
    for step in location:
        if isinstance(step, int):
            path += f"[{step}]"
        elif not re.match(r"(int|str|float)$|(function-\w+|list|str-enum)?\[", step):  # a union's branch
            path += f".{step[:100]}"
    return path.removeprefix(".")


def _cause(error: Mapping[str, Any]) -> str:
    if error["type"] == "missing":
        return "is required; add it"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("model_type", "dict_type"):
        return f"must be a JSON object, not {quote(error['input'])}"
    expectation = re.sub(r"^\w+ should", "must", error["msg"])
    return f"{expectation} (got {quote(error['input'])})"
