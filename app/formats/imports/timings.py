"""Plain timings as JSON."""

from typing import Any

from pydantic import Field

from app.formats.imports.reading import Count, Reading, Run, Time, unique_keys
from benchd.fields import Label, Spec

_TIMES = "iteration_ms"


class _Plain(Spec):
    iteration_ms: list[Time] = Field(min_length=1)
    label: Label | None = None
    device: Label | None = None
    threads: Count | None = None
    warmup: Count | None = None
    first_call_ms: Time | None = None
    load_ms: Time | None = None
    peak_rss_bytes: Count | None = None


def _field(key: str) -> str:
    return "_".join(key.lower().split())


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and _TIMES in map(_field, document)


def read(document: dict[str, Any]) -> Reading:
    plain = _Plain.model_validate(unique_keys([(_field(key), value) for key, value in document.items()]))
    return Reading("timings", [Run.of_samples(plain.iteration_ms, **plain.model_dump(exclude={_TIMES}))])
