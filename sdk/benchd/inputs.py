"""How a job sizes and fills a model's inputs. docs/models.md has the rules."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from benchd.errors import InvalidJobError
from benchd.fields import Choice, Integer, Number, RefText, Spec, quote
from benchd.jobs import HASH_PREFIX, Ref

Extent = Annotated[Integer, Field(ge=0, lt=2**31)]
Shape = Annotated[list[Extent], Field(max_length=16)]
Bounds = tuple[int | Number, int | Number]


class Fill(Choice):
    ZEROS = "zeros"
    ONES = "ones"
    RANDOM = "random"


class InputSpec(Spec):
    """How to size and fill one input. Numbers are real values: benchd quantises them."""

    shape: Shape | None = None
    value: int | Number | None = Field(None, description="One value for every element.")
    text: Annotated[str, Field(max_length=65_536)] | None = Field(None, description="The same, for strings.")
    range: Bounds | None = Field(
        None, description="Seeded random values from the first number to the second."
    )
    file: RefText | None = Field(None, description="An uploaded .npy or .npz file, image, or raw tensor.")
    array: RefText | None = Field(None, description="Which array of a .npz file. Default: the input's name.")
    pixel_range: Bounds | None = Field(None, description="The values that an image's 0 and 255 become.")

    @property
    def sources(self) -> list[str]:
        return [key for key in ("value", "text", "range", "file") if getattr(self, key) is not None]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if len(self.sources) > 1:
            raise ValueError(f"{' and '.join(self.sources)} exclude each other; keep one")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("range must be [low, high]; swap the two")
        if (self.array or self.pixel_range) and not self.file:
            raise ValueError("array and pixel_range are about a file; add `file`")
        return self


Inputs = dict[RefText, InputSpec]


class ModelSetup(Spec):
    """What a job says about one model, besides which it is."""

    inputs: Inputs = Field({}, description="By tensor name, or the signature's name.")
    dimensions: dict[RefText, Extent] = Field({}, description="An ONNX model's symbolic dimensions, by name.")
    input_file: RefText | None = Field(None, description="An uploaded .npz file with arrays named as inputs.")
    external_data: dict[RefText, RefText] = Field(
        {}, description="Uploaded files, by the names that an ONNX model has for them. Default: those names."
    )

    def file_refs(self, prefix: str = "") -> list[Ref]:
        texts = {f"inputs.{key}.file": spec.file for key, spec in self.inputs.items()}
        texts |= {f"external_data.{location}": text for location, text in self.external_data.items()}
        texts["input_file"] = self.input_file
        return [Ref("file", prefix + field, text) for field, text in texts.items() if text]

    def with_files_pinned(self, hashes: Mapping[Ref, str]) -> Self:
        pin = pins(hashes, "file")
        return self.model_copy(
            update={
                "inputs": pinned_inputs(self.inputs, pin),
                "input_file": self.input_file and pin.get(self.input_file, self.input_file),
                "external_data": {key: pin.get(text, text) for key, text in self.external_data.items()},
            }
        )

    def naming(self, files: Mapping[str, str]) -> Self:
        """With these refs for a model's external files. Its own come first."""
        return self.model_copy(update={"external_data": {**files, **self.external_data}}) if files else self

    def sharing(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        """The same, for several models."""
        files: dict[str, str] = {}
        for each in {ref.text: each for ref, each in locations.items()}.values():
            if shared := files.keys() & each.keys():
                raise InvalidJobError(
                    f"two models keep their weights in {quote(min(shared))}; give each a job of its own"
                )
            files |= each
        return self.naming(files)


def pins(hashes: Mapping[Ref, str], kind: str) -> dict[str, str]:
    """From each ref as written to `sha256:<hex>`."""
    return {ref.text: HASH_PREFIX + sha256 for ref, sha256 in hashes.items() if ref.kind == kind}


def pinned_inputs(inputs: Inputs, pin: Mapping[str, str]) -> Inputs:
    return {
        key: spec.model_copy(update={"file": pin[spec.file]}) if spec.file and spec.file in pin else spec
        for key, spec in inputs.items()
    }


class Feed(BaseModel):
    """What went into one input."""

    name: str
    source: str = Field(description="`fill`, `value`, `text`, `range`, `array`, `image` or `raw`.")
    values: str = Field(description="In words, with the reason.")
    shape_from: str = Field(description="`model`, `job`, `file`, or `default` for a dynamic one left unset.")
