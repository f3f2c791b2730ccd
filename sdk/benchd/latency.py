"""The latency job and its result."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from benchd.fields import Choice, Integer, Label, Number, RefText, Spec
from benchd.jobs import HASH_PREFIX, BaseJob, Device, Kind, Ref, Runtime


class Fill(Choice):
    ZEROS = "zeros"
    ONES = "ones"
    RANDOM = "random"


class InputSpec(Spec):
    """How to size and fill one input. Numbers are real values: benchd quantises them."""

    shape: Annotated[list[Annotated[Integer, Field(ge=1, lt=2**31)]], Field(max_length=16)] | None = None
    value: int | Number | None = Field(None, description="One value for every element.")
    range: tuple[int | Number, int | Number] | None = Field(
        None, description="Seeded random values from the first number to the second."
    )
    file: RefText | None = Field(None, description="An uploaded .npy file, which also gives the shape.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("value", "range", "file") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} exclude each other; keep one")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("range must be [low, high]; swap the two")
        return self


class LatencyJob(BaseJob):
    """Times one model, one run after another."""

    kind: Literal[Kind.LATENCY] = Kind.LATENCY
    model: RefText = Field(description="An uploaded model's name, or `sha256:<hex>`.")
    device: Device = Device.CPU
    runtime: Runtime | None = Field(None, description="Default: the one for the model's format.")
    threads: Integer = Field(1, ge=1, le=256)
    warmup: Integer = Field(5, ge=0, description="Runs before the measured ones.")
    iterations: Annotated[Integer, Field(ge=1)] | None = Field(
        None, description="Default: at least 50 runs and 1 s, at most 10,000 runs or 150 s."
    )
    fill: Fill = Fill.ZEROS
    seed: Integer = Field(0, ge=0, lt=2**63)
    batch_axis: Integer = Field(-1, ge=-1, description="The first input's axis of items; -1: one per run.")
    signature: Label | None = Field(None, description="Default: the model's main graph.")
    inputs: dict[RefText, InputSpec] = Field({}, description="By tensor name, or the signature's name.")

    def _file_refs(self) -> dict[str, Ref]:
        return {
            key: Ref("file", f"inputs.{key}.file", spec.file)
            for key, spec in self.inputs.items()
            if spec.file
        }

    def refs(self) -> list[Ref]:
        return [Ref("model", "model", self.model), *self._file_refs().values()]

    def pinned(self, hashes: Mapping[Ref, str]) -> Self:
        inputs = dict(self.inputs)
        for key, ref in self._file_refs().items():
            if ref in hashes:
                inputs[key] = inputs[key].model_copy(update={"file": HASH_PREFIX + hashes[ref]})
        model = hashes.get(self.refs()[0])
        return self.model_copy(
            update={"model": HASH_PREFIX + model if model else self.model, "inputs": inputs}
        )


class TensorShape(BaseModel):
    name: str
    shape: list[int]
    dtype: str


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


class LatencyResult(BaseModel):
    """docs/method.md defines each figure."""

    shapes: list[TensorShape]
    outputs: list[TensorShape]
    device: Device
    fill: Fill
    warmup: int
    iterations: int
    threads: int
    outputs_reused: bool
    outputs_on_device: bool
    iteration_ms: list[float] = Field([], description="Left out of lists and by `?iterations=false`.")
    first_call_ms: float
    p50_ms: float
    p95_ms: float
    p99_ms: float
    mean_ms: float
    min_ms: float
    max_ms: float
    stddev_ms: float
    batch_axis: int
    items_per_iteration: int
    throughput_items_per_s: float
    peak_rss_bytes: int
    device_memory: dict[str, int] | None
    device_memory_valid: bool
    load_ms: float
    baseline_rss_bytes: int
    runtime: RuntimeInfo
    delegation: Delegation | None
    signature: str | None
    cpus: list[int]
