"""The latency job and its result."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from benchd.catalog import TensorShape
from benchd.fields import Integer, Label, Number, Positive, RefText
from benchd.inputs import Feed, Fill, ModelSetup, pins
from benchd.jobs import BaseJob, CpuMask, Device, Kind, Ref, Runtime
from benchd.pipeline import Pipeline, PipelineResult, Stages
from benchd.profile import Level
from benchd.statistics import Statistics

Threads = Annotated[Integer, Field(ge=1, le=256)]
Delay = Annotated[Number, Field(ge=0, le=3_600_000)]


class Measurement(ModelSetup):
    """How to run a model."""

    device: Device = Device.CPU
    runtime: Runtime | None = Field(None, description="Default: the one for the model's format.")
    threads: Threads = 1
    cpu_masks: CpuMask | None = Field(None, description="A cluster, or CPU numbers, to run on.")
    xnnpack: bool | None = Field(None, description="Default: use it, unless it refuses the TFLite model.")
    warmup: Integer = Field(5, ge=0, description="Runs before the measured ones.")
    iterations: Annotated[Integer, Field(ge=1)] | None = Field(
        None, description="Default: at least 50 runs and 1 s, at most 10,000 runs or 150 s."
    )
    delay_ms: Delay | None = Field(None, description="A pause between runs.")
    rate_per_s: Annotated[Positive, Field(ge=1 / 3600)] | None = Field(
        None, description="Runs to start each second."
    )
    reset_state: bool = Field(False, description="Clear variable tensors before each run.")
    profiling_level: Level = Field(
        Level.OFF, description="A pass after the timed runs, served at `/profile`."
    )
    fill: Fill = Fill.ZEROS
    seed: Integer = Field(0, ge=0, lt=2**63)
    batch_axis: Integer = Field(-1, ge=-1, description="The first input's axis of items; -1: one per run.")
    signature: Label | None = Field(None, description="Default: the model's main graph.")
    pipeline: Pipeline | None = Field(None, description="Time an application's work around each run too.")

    @model_validator(mode="after")
    def _one_pace(self) -> Self:
        if self.delay_ms and self.rate_per_s:
            raise ValueError("delay_ms and rate_per_s exclude each other; keep one")
        return self


class LatencySettings(Measurement, BaseJob):
    """What a latency job and a sweep share."""

    def with_external_data(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        return self.sharing(locations)


class LatencyJob(LatencySettings):
    """Times one model, one run after another."""

    kind: Literal[Kind.LATENCY] = Kind.LATENCY
    model: RefText = Field(description="An uploaded model's name, or `sha256:<hex>`.")

    def refs(self) -> list[Ref]:
        return [Ref("model", "model", self.model), *self.file_refs()]

    def pinned(self, hashes: Mapping[Ref, str]) -> Self:
        model = pins(hashes, "model").get(self.model, self.model)
        return self.with_files_pinned(hashes).model_copy(update={"model": model})


class RuntimeInfo(BaseModel):
    name: str
    version: str


class Delegation(BaseModel):
    """How much of the graph the delegate took from the runtime's own kernels."""

    delegate: str
    operators: int
    delegated_operators: int
    share: float
    partitions: int


class LatencyResult(Statistics[float, float | None]):
    """docs/method.md defines each figure. Those that may be null are so only on a phone."""

    shapes: list[TensorShape]
    outputs: list[TensorShape] | None
    device: Device
    fill: Fill
    warmup: int
    iterations: int
    threads: int
    outputs_reused: bool | None
    outputs_on_device: bool
    iteration_ms: list[float] | None = Field([], description="Left out of lists and by `?iterations=false`.")
    first_call_ms: float | None
    batch_axis: int
    items_per_iteration: int
    throughput_items_per_s: float | None
    peak_rss_bytes: int | None
    device_memory: dict[str, int] | None
    device_memory_valid: bool
    load_ms: float
    baseline_rss_bytes: int | None
    runtime: RuntimeInfo
    delegation: Delegation | None
    signature: str | None
    cpus: list[int]
    feeds: list[Feed]
    device_name: str | None = Field(description="The adapter, delegate or provider. Null on the CPU.")
    software: bool = Field(description="The CPU did this device's work, so the times are not the device's.")
    achieved_rate_per_s: float | None = Field(description="Runs started each second, in a paced run.")
    stages: Stages | None = Field(
        None, description="With a pipeline. The figures above then cover all three."
    )
    pipeline: PipelineResult | None = None
    has_samples: bool = Field(True, description="False on a phone, whose binary prints only a summary.")

    @property
    def typical_ms(self) -> float:
        """The median, or without one the mean."""
        return self.p50_ms or self.mean_ms
