"""What every kind of job shares."""

import posixpath
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, create_model, field_validator

from benchd.fields import (
    Choice,
    Integer,
    Label,
    Number,
    Positive,
    RefText,
    Share,
    Spec,
    Tags,
    either,
    sparse_field,
)
from benchd.metrics import EXTRA_METRICS, METRICS

LOCAL_POOL = "local"
HASH_PREFIX = "sha256:"
MODEL_SUFFIXES = ".tflite", ".lite", ".onnx", ".ort", ".gguf"
RefKind = Literal["model", "file"]
_YEAR_S = 365 * 86_400


class Kind(Choice):
    LATENCY = "latency"
    SCENARIO = "scenario"
    SWEEP = "sweep"
    COMPARE = "compare"
    IMPORT = "import"
    CALIBRATE = "calibrate"


class Device(Choice):
    CPU = "CPU"
    GPU = "GPU"
    DSP = "DSP"
    NPU = "NPU"


class Runtime(Choice):
    LITERT = "litert"
    TFLITE_RUNTIME = "tflite-runtime"
    ONNXRUNTIME = "onnxruntime"
    LLAMA_CPP = "llama.cpp"
    """Only for a job that is sent. No answer has it in a field of this type, since 0.1.0 could not read that."""


class Cluster(Choice):
    ALL = "ALL"
    LITTLE = "LITTLE"
    BIG = "BIG"
    PRIMARY = "PRIMARY"


CpuMask = Annotated[
    Cluster | Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1, max_length=1024)],
    either("ALL, LITTLE, BIG, PRIMARY, or a list of CPU numbers"),
]


def _limit(metric: str) -> Any:
    return sparse_field(None, "A lower limit." if METRICS[metric].higher_is_better else "An upper limit.")


if TYPE_CHECKING:  # A type checker cannot follow fields that come from a table.
    _ExtraBudgets = Spec
else:
    _fields = {metric.name: (Number | None, _limit(metric.name)) for metric in EXTRA_METRICS}
    _ExtraBudgets = create_model("ExtraBudgets", __base__=Spec, **_fields)


class Limits(Spec):
    @field_validator("*")
    @classmethod
    def _not_null(cls, limit: float | None) -> float:
        """A script whose look-up failed writes null, and its gate must not open for that."""
        if limit is None:
            raise ValueError("must be a number, not null; leave the key out for no limit")
        return limit

    def limits(self) -> dict[str, float]:
        return self.model_dump()


class Budgets(Limits, _ExtraBudgets):
    """Limits that decide a report's `passed`. A figure equal to its limit meets it."""

    p50_ms: Positive | None = _limit("p50_ms")
    p95_ms: Positive | None = _limit("p95_ms")
    p99_ms: Positive | None = _limit("p99_ms")
    mean_ms: Positive | None = _limit("mean_ms")
    max_ms: Positive | None = _limit("max_ms")
    first_call_ms: Positive | None = _limit("first_call_ms")
    load_ms: Positive | None = _limit("load_ms")
    peak_rss_bytes: Positive | None = _limit("peak_rss_bytes")
    throughput_items_per_s: Positive | None = _limit("throughput_items_per_s")
    throughput_requests_per_s: Positive | None = _limit("throughput_requests_per_s")
    slo_satisfaction: Share | None = _limit("slo_satisfaction")
    delegated_share: Share | None = _limit("delegated_share")
    model_bytes: Positive | None = _limit("model_bytes")
    cosine: Annotated[Number, Field(ge=-1, le=1)] | None = _limit("cosine")
    top1_agreement: Share | None = _limit("top1_agreement")
    accuracy: Share | None = _limit("accuracy")


def phone_pool(serial: str) -> str:
    """The pool that `benchd run --adb` uses, so that each phone has its own history and baselines."""
    return f"adb-{serial}"


def base_name(path: str) -> str:
    """The last part of a path written for any system."""
    return re.split(r"[/\\]", path)[-1] or path


def plain_path(path: str) -> str:
    """One spelling for a path written for any system."""
    return posixpath.normpath(path.replace("\\", "/"))


@dataclass(frozen=True)
class Ref:
    """A place where a job names a model or a file."""

    kind: RefKind
    field: str
    text: str
    optional: bool = False
    """The job runs without it if there is no such file."""

    @property
    def sha256(self) -> str | None:
        text = self.text.lower()
        return text.removeprefix(HASH_PREFIX) if text.startswith(HASH_PREFIX) else None

    @property
    def name(self) -> str:
        return base_name(self.text)


class BaseJob(Spec):
    name: Label | None = Field(None, description="The series in history. Default: the model's name.")
    pool: Label = LOCAL_POOL
    tags: Tags = {}
    priority: Integer = Field(3, ge=1, le=5, description="1 runs first.")
    timeout_s: Positive = Field(600, le=_YEAR_S, description="The time limit of one attempt.")
    queue_timeout_s: Positive = Field(86_400, le=_YEAR_S, description="How long it may wait to start.")
    budgets: Budgets = Budgets()
    paths: dict[RefText, RefText] = sparse_field(
        {}, "The caller's name or path for each file that the job names as `sha256:<hex>`, by that ref."
    )
    rerun_of: Label | None = sparse_field(
        None, "The report that this job repeats. Such a job is never a baseline."
    )

    @abstractmethod
    def refs(self) -> list[Ref]:
        """Every model and file that the job names, its main model first."""

    @abstractmethod
    def with_external_data(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        """The same job, with a ref for each file in which these models keep their weights, unless it has one."""

    @abstractmethod
    def pinned(self, hashes: Mapping[Ref, str]) -> Self:
        """The same job with these refs replaced by `sha256:<hex>`."""
