"""The fields that summarise a series of timings."""

from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, Field

Basic = TypeVar("Basic")
"""The type of the mean, the minimum and the maximum, which every measuring tool gives."""
Detail = TypeVar("Detail")
"""The type of the other fields, which need the raw samples."""
OptionalMs = Annotated[float | None, Field(default=None)]


class Times(BaseModel, Generic[Basic, Detail]):
    p50_ms: Detail
    p95_ms: Detail
    p99_ms: Detail
    mean_ms: Basic
    min_ms: Basic
    max_ms: Basic


class Statistics(Times[Basic, Detail], Generic[Basic, Detail]):
    stddev_ms: Detail
