"""The latency job and its result."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from benchd.catalog import TensorShape, Weights
from benchd.fields import Integer, Label, Number, Positive, RefText, Spec, sparse_field
from benchd.generation import Audio, Generate, Generation
from benchd.inputs import Bounds, Feed, Fill, ModelSetup, pins
from benchd.jobs import BaseJob, CpuMask, Device, Kind, Ref, Runtime
from benchd.pipeline import Pipeline, PipelineResult, Stages
from benchd.profile import Level
from benchd.quality import Quality
from benchd.statistics import Statistics
from benchd.sustained import Sustained

Threads = Annotated[Integer, Field(ge=1, le=256)]
Delay = Annotated[Number, Field(ge=0, le=3_600_000)]
GpuLayers = Annotated[Integer, Field(ge=1, le=9999)]
_REFERENCE = "check.reference.model"


class RunSettings(ModelSetup):
    """How to run a model."""

    device: Device = Device.CPU
    runtime: Runtime | None = Field(None, description="Default: the one for the model's format.")
    threads: Threads = 1
    cpu_masks: CpuMask | None = Field(None, description="A cluster, or CPU numbers, to run on.")
    xnnpack: bool | None = Field(None, description="Default: use it, unless it refuses the TFLite model.")
    gpu_layers: GpuLayers | None = sparse_field(None, "Of a GGUF model on the device GPU. Default: all.")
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


class Reference(RunSettings):
    """The model that gives the right outputs. It gets the inputs of the checked model, and is not timed."""

    model: RefText

    def job(self) -> "LatencyJob":
        return LatencyJob(**dict(self))


class Check(Spec):
    """How to check a model's outputs. docs/quality.md has the method."""

    reference: Reference | None = Field(
        None,
        description="A model's ref, or its fields. Default: a comparison's baseline, a sweep's first run, or for"
        " another device the same model on the CPU.",
    )
    dataset: RefText | None = Field(None, description="An uploaded .npz file, or a zip of images by class.")
    samples: Annotated[Integer, Field(ge=1, le=10_000_000)] | None = Field(
        None, description="How many inputs. Default: the whole dataset, or else a few."
    )
    locate: bool = Field(False, description="Find the first operator that departs from the reference.")
    output: RefText | None = Field(None, description="The output with the class scores, if several could be.")
    classes: Annotated[list[Label], Field(min_length=1, max_length=100_000)] | None = Field(
        None, description="The zip's folder names, in the order of the model's classes."
    )
    pixel_range: Bounds | None = Field(None, description="The values that an image's 0 and 255 become.")
    pixel_mean: Annotated[list[Number], Field(min_length=1, max_length=4)] | None = Field(
        None, description="Is then subtracted from each channel."
    )
    pixel_std: Annotated[list[Positive], Field(min_length=1, max_length=4)] | None = Field(
        None, description="Each channel is then divided by it."
    )

    @field_validator("reference", mode="before")
    @classmethod
    def _from_a_ref(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_its_dataset(self) -> Self:
        for field in ("output", "classes", "pixel_range", "pixel_mean", "pixel_std"):
            if getattr(self, field) and not self.dataset:
                raise ValueError(f"{field} is about a dataset; add `dataset`")
        return self


def _as_check(value: Any, info: ValidationInfo) -> Any:
    """Validates it here, so that a mistake gets one message and not one for each form."""
    if value is False:
        return value
    return Check.model_validate({} if value is True or value is None else value, context=info.context)


class Measurement(RunSettings):
    """How to run a model, and how to check its outputs."""

    check: Annotated[Check | Literal[False], BeforeValidator(_as_check)] = sparse_field(
        Check(), "`false` turns the check of the outputs off."
    )
    duration_s: Annotated[Positive, Field(le=43_200)] | None = sparse_field(
        None, "Run for this long, and compare the first minute with the last."
    )
    # A candidate's `false` must arrive, or it would inherit.
    cold: bool | None = sparse_field(None, "Load with the model's files out of the page cache.")
    generate: Generate | None = sparse_field(
        None, "Time a language model's tokens. `iterations`, `warmup` and a pace then count sequences."
    )
    audio: Audio | None = sparse_field(None, "Gives the result `real_time_factor`.")

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.iterations and self.duration_s:
            raise ValueError("iterations and duration_s exclude each other; keep one")
        return self

    @property
    def reference(self) -> Reference | None:
        """The one that the job names."""
        return self.check.reference if self.check else None

    def file_refs(self, prefix: str = "") -> list[Ref]:
        refs = super().file_refs(prefix)
        if self.check and self.check.dataset:
            refs.append(Ref("file", f"{prefix}check.dataset", self.check.dataset))
        if self.reference:
            refs.append(Ref("model", f"{prefix}{_REFERENCE}", self.reference.model))
            refs += self.reference.file_refs(f"{prefix}check.reference.")
        return refs

    def with_files_pinned(self, hashes: Mapping[Ref, str]) -> Self:
        pinned = super().with_files_pinned(hashes)
        if self.check and self.check.dataset:
            pinned = pinned._checking(
                dataset=pins(hashes, "file").get(self.check.dataset, self.check.dataset)
            )
        if reference := self.reference:
            model = pins(hashes, "model").get(reference.model, reference.model)
            pinned = pinned._checking(
                reference=reference.with_files_pinned(hashes).model_copy(update={"model": model})
            )
        return pinned

    def with_weights(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        """With refs for the external files of its models. The reference gets its own."""
        of_reference = {ref: files for ref, files in locations.items() if ref.field.endswith(_REFERENCE)}
        named = self.sharing({ref: files for ref, files in locations.items() if ref not in of_reference})
        return named._checking(reference=self.reference.sharing(of_reference)) if self.reference else named

    def _checking(self, **fields: object) -> Self:
        return self.model_copy(update={"check": self.check and self.check.model_copy(update=fields)})


class LatencySettings(Measurement, BaseJob):
    """What a latency job and a sweep share."""

    def with_external_data(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        return self.with_weights(locations)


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
    """docs/method.md defines each figure. Those that may be null are so only with a phone's benchmark_model."""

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
    has_samples: bool = Field(True, description="False with a phone's `benchmark_model`.")
    model_bytes: int | None = Field(None, description="The model's file, with its external data.")
    quality: Quality | None = Field(None, description="Null if `check` is off, and with `benchmark_model`.")
    sustained: Sustained | None = Field(None, description="With `duration_s`.")
    cold: bool = Field(False, description="The model's files were out of the page cache when it was loaded.")
    cold_start_ms: float | None = Field(None, description="With `cold`: `load_ms` plus `first_call_ms`.")
    compiled_context: str | None = sparse_field(
        None, "With the device's `context_cache`: `created` if this load compiled the model, else `reused`."
    )
    generation: Generation | None = sparse_field(
        None, "With `generate` or a pipeline's `decode`. With `generate`, a run is a token after the first."
    )
    weights: Weights | None = sparse_field(None, "Of a GGUF model.")
    gpu_layers: int | None = sparse_field(None, "How many of a GGUF model's layers were on the GPU.")
    audio_s: float | None = sparse_field(None, "With `audio`: the median length of a run's audio.")
    real_time_factor: float | None = sparse_field(
        None, "p50 over `audio_s`. Below 1 is faster than real time."
    )

    @property
    def is_broken(self) -> bool:
        """Its outputs hold NaN or infinity where the reference's do not."""
        return bool(self.quality and self.quality.broken)

    @property
    def typical_ms(self) -> float:
        """The median, or without one the mean."""
        return self.p50_ms or self.mean_ms
