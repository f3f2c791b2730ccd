"""What the server knows about uploads."""

from pydantic import BaseModel, Field


class Notice(BaseModel):
    """A warning or an error: a stable code for programs and a message for people."""

    code: str
    message: str


class Quantization(BaseModel):
    """real = scale * (stored - zero_point). Several scales run along `axis`."""

    scales: list[float]
    zero_points: list[int]
    axis: int


class TensorInfo(BaseModel):
    name: str
    signature_name: str | None = Field(description="The signature's name for this tensor.")
    shape: list[int]
    shape_signature: list[int] = Field(description="The shape, with -1 for each dynamic dimension.")
    dtype: str
    quantization: Quantization | None


class Signature(BaseModel):
    """One way into a model. The main graph of a model without signatures has no name."""

    name: str | None
    subgraph: int
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class OperatorCount(BaseModel):
    type: str
    count: int
    custom: bool


class ModelFacts(BaseModel):
    """`inputs` and `outputs` are the main graph's; `operators` counts those of every graph."""

    format: str
    signatures: list[Signature]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    operators: list[OperatorCount]
    warnings: list[Notice]


class FileInfo(BaseModel):
    name: str
    sha256: str
    size_bytes: int


class ModelInfo(ModelFacts, FileInfo):
    pass
