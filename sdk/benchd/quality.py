"""What a check of a model's outputs found. docs/quality.md defines each figure."""

from typing import Literal

from pydantic import BaseModel, Field

NOT_FINITE = "outputs_not_finite"
"""The code of the warning. It is also the name of the budget that broken outputs miss, which every job has."""
NEED_A_REFERENCE = {"cosine", "snr_db", "top1_agreement", "relative_accuracy"}
NEED_LABELS = {"accuracy", "relative_accuracy"}


class OutputFigures(BaseModel):
    """x is the checked model's output over all samples, and r is the reference's. Values are dequantised."""

    finite: bool = Field(description="No value is NaN or infinite.")
    empty: bool = Field(description="An output has no elements.")
    broken: bool = Field(
        False, description="It is NaN or infinite where the reference is not. The job fails."
    )
    identical: bool | None = None
    cosine: float | None = None
    snr_db: float | None = Field(None, description="Null if the outputs are identical.")
    max_abs_error: float | None = None
    top1_agreement: float | None = Field(None, description="How often both give the same best class.")
    accuracy: float | None = Field(None, description="How often the best class is the label, from 0 to 1.")
    reference_accuracy: float | None = None
    relative_accuracy: float | None = Field(None, description="`accuracy` over `reference_accuracy`.")


class OutputQuality(OutputFigures):
    name: str
    reference_name: str | None = Field(None, description="The reference's output that it was compared with.")


class Divergence(BaseModel):
    """The first operator of the checked model whose output departs from the reference's."""

    index: int
    type: str
    name: str
    snr_db: float | None = Field(
        description="Null if its output is not finite; 0 if the reference's is all zeros."
    )


class Quality(OutputFigures):
    """Each figure is that of the worst output."""

    samples: int
    finite_samples: int | None = Field(
        None,
        description="How many gave only finite outputs. The timed inputs are none of the random samples.",
    )
    source: Literal["dataset", "inputs", "random"] = Field(description="`inputs` are the job's own.")
    reference: str | None = Field(None, description="The model that the outputs were compared with.")
    outputs: list[OutputQuality]
    first_divergence: Divergence | None = None
    notes: list[str] = Field([], description="Why a figure is weak evidence.")

    @property
    def samples_are_finite(self) -> bool:
        """Also true where only the timed inputs gave NaN, as zeros do in a sound model that normalises them."""
        return self.finite or self.finite_samples == self.samples
