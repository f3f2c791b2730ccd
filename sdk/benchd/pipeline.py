"""The work that an application does around inference. docs/pipelines.md has the rules."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, Discriminator, Field, Tag, model_validator

from benchd.fields import Choice, Integer, Number, Positive, RefText, Share, Spec
from benchd.statistics import Statistics


class _Word(Choice):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return super()._missing_(str(value).lower().replace("ise", "ize").replace("-", "_"))


class Io(_Word):
    NAIVE = "naive"
    OPTIMIZED = "optimized"
    COMPARE = "compare"


class Tip(Choice):
    FACTS = "facts"
    VIEWS = "views"
    FUSION = "fusion"
    STATE = "state"
    THREADS = "threads"


class Before(_Word):
    RESIZE = "resize"
    NORMALIZE = "normalize"
    QUANTIZE = "quantize"
    CONSTANT = "constant"
    MASK = "mask"


class After(_Word):
    DEQUANTIZE = "dequantize"
    SOFTMAX = "softmax"
    ARGMAX = "argmax"
    TOP_K = "top_k"
    DETECT = "detect"


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


_Listed = BeforeValidator(_as_list)
_Side = Annotated[Integer, Field(ge=1, le=8192)]
_Count = Annotated[Integer, Field(ge=1, le=65_536)]


class _Step(Spec):
    """A step without options may be written as its name."""

    OWNERS: ClassVar[dict[str, tuple[Choice, ...]]]
    op: Choice

    @model_validator(mode="before")
    @classmethod
    def _written_short(cls, data: Any) -> Any:
        return {"op": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _own_options(self) -> Self:
        for option, owners in self.OWNERS.items():
            if getattr(self, option) is not None and self.op not in owners:
                raise ValueError(f"`{option}` is for {' and '.join(owners)}, not {self.op}; leave it out")
        return self


class PreStep(_Step):
    OWNERS = {
        "frame": (Before.RESIZE,),
        "mean": (Before.NORMALIZE,),
        "std": (Before.NORMALIZE,),
        "value": (Before.CONSTANT, Before.MASK),
        "keep": (Before.MASK,),
        "length": (Before.MASK,),
    }
    op: Before
    input: RefText | None = Field(None, description="Default: the first that is no state.")
    frame: tuple[_Side, _Side] | None = Field(None, description="Height and width. Default: 480 by 640.")
    mean: Annotated[list[Number], Field(min_length=1, max_length=4), _Listed] | None = None
    std: Annotated[list[Positive], Field(min_length=1, max_length=4), _Listed] | None = None
    value: int | Number | None = Field(None, description="Of every element, or of a mask's hidden ones.")
    keep: int | Number | None = Field(None, description="Of a mask's first `length` elements.")
    length: Annotated[Integer, Field(ge=0)] | None = None


class PostStep(_Step):
    OWNERS = {
        "axis": (After.SOFTMAX, After.ARGMAX, After.TOP_K),
        "k": (After.TOP_K,),
        "threshold": (After.DETECT,),
        "iou": (After.DETECT,),
        "anchors": (After.DETECT,),
    }
    op: After
    output: RefText | None = Field(None, description="Default: the first that is no state; see the manual.")
    axis: Integer | None = Field(None, description="Default: the last.")
    k: _Count | None = Field(None, description="Default: 5.")
    threshold: Share | None = Field(None, description="Default: 0.25.")
    iou: Share | None = Field(None, description="Default: 0.45.")
    anchors: _Count | None = Field(None, description="Boxes for each cell of a grid. Default: 3.")


class StatePair(Spec):
    output: RefText
    input: RefText


class Decode(Spec):
    """The tensors are found by their names, unless they are named here."""

    tokens: _Count | None = Field(None, description="To generate. Default: 32, or as many as fit.")
    prompt: (
        Annotated[list[Annotated[Integer, Field(ge=0)]], Field(min_length=1, max_length=65_536)] | None
    ) = None
    prompt_length: _Count = Field(8, description="Without `prompt`, so many seeded tokens.")
    token_input: RefText | None = None
    position_input: RefText | None = None
    mask_input: RefText | None = None
    logits_output: RefText | None = None


_State = Annotated[
    Annotated[Literal["auto"], Tag("[auto]")]
    | Annotated[list[StatePair], Field(max_length=1024), _Listed, Tag("[pairs]")],
    Discriminator(lambda value: "[auto]" if isinstance(value, str) else "[pairs]"),
]


class Pipeline(Spec):
    """What is left out is chosen from the model. An empty list means none."""

    preprocess: Annotated[list[PreStep], Field(max_length=256), _Listed] | None = None
    postprocess: Annotated[list[PostStep], Field(max_length=256), _Listed] | None = None
    state: _State = "auto"
    decode: Decode | None = None
    io: Io = Io.OPTIMIZED
    tips: Annotated[list[Tip], Field(max_length=16), _Listed] | None = Field(
        None, description="Exactly these. Default: all that do not slow the step."
    )

    @model_validator(mode="after")
    def _naive_has_no_tips(self) -> Self:
        if self.io == Io.NAIVE and self.tips:
            raise ValueError('`tips` is not for "io": "naive"; leave one of them out')
        return self


class StageTimes(Statistics[float, float]):
    """The times of one stage, over all runs."""


class Stages(BaseModel):
    preprocess: StageTimes
    invoke: StageTimes
    postprocess: StageTimes


class StateRoute(BaseModel):
    output: str
    input: str
    matched_by: str = Field(description="`job`, `name` or `shape`.")
    copied: bool
    reason: str | None = Field(description="Why it is copied.")


class TipResult(BaseModel):
    tip: Tip
    applied: bool
    reason: str | None = Field(description="Why it is not.")
    saving_ms: float | None = Field(None, description="Of this tip alone against naive, in a comparison.")
    saving_interval_ms: tuple[float, float] | None = Field(None, description="At 95%.")


class Medians(BaseModel):
    preprocess_ms: float
    invoke_ms: float
    postprocess_ms: float
    whole_ms: float


class IoComparison(BaseModel):
    """From turns in one process."""

    naive: Medians
    optimized: Medians
    saving_ms: float
    saving_interval_ms: tuple[float, float] | None
    rounds: int
    outputs_agree: bool | None = Field(description="Null if the model has state that cannot be reset.")
    steps_checked: int


class DecodeResult(BaseModel):
    prompt: list[int]
    tokens: list[int] = Field(description="Those that the first sequence generated.")
    time_to_first_token_ms: float | None
    tokens_per_s: float | None = Field(description="After the first.")


class PipelineResult(BaseModel):
    io: Io
    preprocess: list[str] = Field(description="What was done for each input, in words.")
    postprocess: list[str]
    state: list[StateRoute]
    tips: list[TipResult]
    decode: DecodeResult | None
    comparison: IoComparison | None

    @property
    def applied(self) -> list[Tip]:
        return [each.tip for each in self.tips if each.applied]
