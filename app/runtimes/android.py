"""The device file's `android`: the binary for phones, and how it reaches their devices. docs/phones.md has the keys."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from benchd import Device
from benchd.fields import Integer, Label, Spec, plain_text, quote


def _existing(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    if not (found := Path(info.context["folder"], path.expanduser())).is_file():
        raise ValueError(f"there is no file {quote(str(found))}; a relative path counts from the device file")
    return found


_File = Annotated[Path, AfterValidator(_existing)]


Text = Annotated[
    str,
    AfterValidator(plain_text),
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value),
]
"""Delegates take every option as text."""
Word = Annotated[str, Field(pattern=r"^\w+$")]


class DelegateSetup(Spec):
    name: Label | None = None
    delegate: Label | None = None
    options: dict[Label, Text] = {}
    flags: dict[Word, Text] = {}
    environment: dict[Word, Text] = {}
    software: bool = False

    @model_validator(mode="after")
    def _takes_effect(self) -> Self:
        if self.options and not self.delegate:
            raise ValueError("`options` are for a delegate; add `delegate`")
        if odd := [text for pair in self.options.items() for text in pair if {":", ";"} & set(text)]:
            raise ValueError(f"benchmark_model would drop the option with {quote(odd[0])}; leave out : and ;")
        return self

    def all_flags(self, libraries: str) -> dict[str, object]:
        """`libraries` is their folder on the phone."""
        implied = {
            "external_delegate_path": self.delegate and str(Path(libraries, self.delegate)),
            "external_delegate_options": ";".join(map(":".join, self.options.items())),
            "hexagon_lib_path": libraries if "use_hexagon" in self.flags else None,
        }
        return {**{flag: value for flag, value in implied.items() if value}, **self.flags}


class AndroidSetup(Spec):
    binary: _File
    libraries: list[_File] = []
    cache_bytes: Integer = Field(2 * 2**30, gt=0)
    delegates: dict[Device, DelegateSetup] = {}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        names = [path.name for path in self.libraries]
        if len(set(names)) < len(names):
            raise ValueError("two of `libraries` have one name; keep one")
        for device, setup in self.delegates.items():
            if setup.delegate and not setup.delegate.startswith("/") and setup.delegate not in names:
                raise ValueError(f"add {quote(setup.delegate)} to `libraries`, or give its path on the phone")
            if device in (Device.NPU, Device.DSP) and not (setup.delegate or setup.flags):
                raise ValueError(f"the {device} needs a `delegate`, or `flags` such as use_nnapi")
        return self

    @property
    def devices(self) -> dict[Device, DelegateSetup]:
        """The CPU and the GPU need no entry."""
        gpu = self.delegates.get(Device.GPU, DelegateSetup())
        if not gpu.delegate:
            gpu = gpu.model_copy(update={"flags": {"use_gpu": "true", **gpu.flags}})
        return {Device.CPU: DelegateSetup(), **self.delegates, Device.GPU: gpu}
