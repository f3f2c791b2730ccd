"""The cost table, the calibrate job that fills it, and predictions. docs/costs.md has the rules."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from benchd.catalog import Notice
from benchd.fields import Choice, Integer, Label, RefText, Spec, sparse_field
from benchd.inputs import Extent, Fill, Inputs, pins
from benchd.jobs import LOCAL_POOL, BaseJob, Device, Kind, Ref, Runtime
from benchd.latency import RuntimeInfo, Threads

UNKNOWN = -1
UNSUPPORTED = 2**31 - 1
"""The time that marks an operation as one which its backend cannot run."""

Size = Annotated[Integer, Field(ge=0, lt=2**32)]
Microseconds = Annotated[Integer, Field(ge=0, le=UNSUPPORTED)]
ExecTimes = dict[str, dict[str, dict[str, list[tuple[int, int]]]]]
"""onert's exec_time.json: by backend, operation and "0" or "1" for quantised, pairs of size and time."""


def backend_id(runtime: Runtime, device: Device, threads: int) -> str:
    return f"{runtime}/{device}/{threads}"


class CostMeasurement(Spec):
    backend: Label
    operation: Label = Field(description="For a transfer, the destination backend.")
    quant: bool
    size: Size = Field(description="The bytes of the operator's inputs, weights and outputs.")
    time_us: Microseconds


class Lookup(BaseModel):
    time_us: int = Field(description="-1 when unknown; 2147483647 when unsupported.")


class Backend(Spec):
    device: Device = Device.CPU
    runtime: Runtime = Runtime.LITERT
    threads: Threads = 1

    @property
    def backend(self) -> str:
        return backend_id(self.runtime, self.device, self.threads)


class CalibrateJob(Backend, BaseJob):
    """Times operators one by one, and transfers between workers, for the pool's cost table and predictions."""

    kind: Literal[Kind.CALIBRATE] = Kind.CALIBRATE
    models: list[RefText] = Field([], max_length=64, description="Default: a built-in grid of operators.")
    fill: Fill = Fill.RANDOM
    seed: Integer = Field(0, ge=0, lt=2**63)
    dimensions: dict[RefText, Extent] = sparse_field({}, "ONNX models' symbolic dimensions, by name.")

    def refs(self) -> list[Ref]:
        return [Ref("model", f"models[{at}]", model) for at, model in enumerate(self.models)]

    def with_external_data(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        return self

    def pinned(self, hashes: Mapping[Ref, str]) -> Self:
        pin = pins(hashes, "model")
        return self.model_copy(update={"models": [pin.get(model, model) for model in self.models]})


class CalibratedModel(BaseModel):
    name: str
    measured: int = Field(0, description="Operators timed on the device.")
    unsupported: list[str] = Field([], description="Types that the device refused.")
    skipped: list[str] = Field([], description="Types that cannot run alone.")
    operators_ms: float = Field(0, description="The sum of the measured operators.")
    whole_ms: float | None = Field(None, description="The median run of the whole model.")
    error: Notice | None = None

    @property
    def has_failed(self) -> bool:
        """It added nothing to the cost table. An operator that the device refuses is an entry there."""
        return bool(self.error or (self.skipped and not (self.measured or self.unsupported)))


class CalibrateResult(BaseModel):
    backend: str
    runtime: RuntimeInfo
    software: bool = Field(description="The CPU did this device's work, so the times are not the device's.")
    calibrated: list[CalibratedModel]
    transfers: list[CostMeasurement]


class PredictionRequest(Backend):
    model: RefText = Field(description="An uploaded model's name, or `sha256:<hex>`.")
    pool: Label = LOCAL_POOL
    signature: Label | None = None
    inputs: Inputs = Field({}, description="As in a latency job. Only shapes matter.")
    dimensions: dict[RefText, Extent] = sparse_field({}, "An ONNX model's symbolic dimensions, by name.")


class Basis(Choice):
    MEASURED = "measured"
    FITTED = "fitted"
    TABLE = "table"
    GENERIC = "generic"
    UNKNOWN = "unknown"


class PredictedOperator(BaseModel):
    index: int
    type: str
    name: str
    dtype: str
    macs: int | None
    bytes: int
    device: Device = Field(description="The CPU, where the device refuses the operator.")
    basis: Basis
    predicted_us: float | None = Field(description="Null if it is unknown.")


class Prediction(BaseModel):
    model: str
    pool: str
    backend: str
    predicted_ms: float = Field(description="An estimate of `p50_ms`, without the unknown operators.")
    low_ms: float | None
    high_ms: float | None = Field(description="Null with unknown operators, or with nothing to hold out.")
    confidence: float
    held_out: int = Field(description="How many errors the interval rests on.")
    coverage: float = Field(
        description="The likely share of the time in operators whose own kind was measured."
    )
    operators: list[PredictedOperator]
    unknown_operators: list[str]
    software: bool
    warnings: list[Notice]
    summary: str = Field("", description="The total, its interval and the coverage, in sentences.")
