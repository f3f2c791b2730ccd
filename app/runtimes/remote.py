"""The device file's `android` and `board`: what runs on a remote machine. docs/phones.md has the keys."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationInfo, model_validator

from app.errors import SetupError
from app.host.places import with_home
from app.runtimes.devices import DeviceSetup, Text, Word, read_with
from benchd import Device, Runtime
from benchd.fields import Integer, Label, RefText, Spec, quote

ASK_FOR_THE_WORKER = 'add "worker": true under `android` in the device file'


def _from_device_file(path: Path, info: ValidationInfo) -> Path:
    assert info.context
    return Path(info.context["folder"], with_home(path))


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {quote(str(path))}; a relative path counts from the device file")
    return path


def _program_here(words: list[str], info: ValidationInfo) -> list[str]:
    """A bare name is looked for on the PATH."""
    if words and "/" in words[0]:
        return [str(_from_device_file(Path(words[0]), info)), *words[1:]]
    return words


def _folder_there(text: str) -> str:
    if set(text) & set(":;$"):
        raise ValueError("the loader cannot search a folder with : ; or $ in its name; choose another")
    # benchd removes files in its folder, so it never takes one of the user's.
    return str(PurePosixPath(re.sub(r"^~(/+|$)", "", text), "benchd"))


_Path = Annotated[Path, AfterValidator(_from_device_file)]
_File = Annotated[_Path, AfterValidator(_existing)]
_Folder = Annotated[RefText, AfterValidator(_folder_there)]
_Command = Annotated[
    list[RefText], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class RemoteSection(Spec):
    folder: _Folder
    cache_bytes: Integer = Field(2 * 2**30, gt=0)
    libraries: list[_File] = []
    installed: dict[Runtime, Annotated[RefText, Field(pattern="^/")]] = {}
    devices: dict[Device, DeviceSetup] = {}
    compiler: Annotated[_Command, AfterValidator(_program_here)] = []
    architecture: Annotated[str, Field(pattern=r"^\w[\w-]*$")] | None = None
    wrapper: _Command = []

    @property
    def uses_worker(self) -> bool:
        return True

    @model_validator(mode="after")
    def _suits_the_worker(self) -> Self:
        if len(names := {path.name for path in self.libraries}) < len(self.libraries):
            raise ValueError("two of `libraries` have one name; keep one")
        if Device.CPU in self.devices:
            raise ValueError("the CPU needs no entry under `devices`; remove it")
        if any(setup.delegate for setup in self.devices.values()):
            raise ValueError(
                "the worker uses LiteRT's C interface, which takes no `delegate`; use `dispatch` or a `provider`"
            )
        for setup in self.devices.values():
            if setup.context_cache:
                raise ValueError(
                    "the worker has no `context_cache`; run `benchd agent` on the machine itself, or remove that key"
                )
            for key in ("dispatch", "plugin"):
                if (text := getattr(setup, key)) and not (text.startswith("/") or text in names):
                    raise ValueError(
                        f"`{key}` is {quote(text)}; for the worker, give the name of a file in `libraries`, or an"
                        " absolute path on the device"
                    )
        return self


class BoardSetup(RemoteSection):
    folder: _Folder = ".cache/benchd"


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


class AndroidSetup(RemoteSection):
    folder: _Folder = "/data/local/tmp/benchd"
    worker: bool = False
    ndk: _Path | None = None
    binary: _File | None = None
    delegates: dict[Device, DelegateSetup] = {}

    @property
    def uses_worker(self) -> bool:
        return self.worker

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.worker or self.binary):
            raise ValueError('name benchmark_model as `binary`, or add "worker": true')
        if not self.worker and (self.wrapper or self.devices):
            raise ValueError('`wrapper` and `devices` are for the worker; add "worker": true')
        if not self.worker and set(self.folder) & set(",="):
            raise ValueError(
                "benchmark_model cannot run from a `folder` with , or = in its name; choose another"
            )
        names = [path.name for path in self.libraries]
        for device, setup in self.delegates.items():
            if setup.delegate and not setup.delegate.startswith("/") and setup.delegate not in names:
                raise ValueError(f"add {quote(setup.delegate)} to `libraries`, or give its path on the phone")
            if device in (Device.NPU, Device.DSP) and not (setup.delegate or setup.flags):
                raise ValueError(f"the {device} needs a `delegate`, or `flags` such as use_nnapi")
        return self

    @property
    def binary_devices(self) -> dict[Device, DelegateSetup]:
        """Those of benchmark_model. The CPU and the GPU need no entry."""
        gpu = self.delegates.get(Device.GPU, DelegateSetup())
        if not gpu.delegate:
            gpu = gpu.model_copy(update={"flags": {"use_gpu": "true", **gpu.flags}})
        return {Device.CPU: DelegateSetup(), **self.delegates, Device.GPU: gpu}


_Section = TypeVar("_Section", bound=RemoteSection)


def _read_section(path: Path | None, name: str, kind: type[_Section]) -> _Section | None:
    def parse(entries: dict[str, Any], folder: Path) -> _Section | None:
        own = {key.strip().lower(): entry for key, entry in entries.items() if key.strip().lower() == name}
        sections = TypeAdapter(dict[str, kind])  # type: ignore[valid-type]
        return sections.validate_python(own, context={"folder": folder}).get(name)

    return read_with(path, parse) if path else None


def read_board(path: Path | None) -> BoardSetup:
    return _read_section(path, "board", BoardSetup) or BoardSetup()


def read_android(path: Path | None) -> AndroidSetup:
    if not (found := _read_section(path, "android", AndroidSetup)):
        raise SetupError(
            "invalid_setting",
            'BENCHD_DEVICES: a phone needs a device file with {"android": {"binary": PATH}}, the path of'
            ' benchmark_model, or with {"android": {"worker": true}}; see docs/phones.md',
        )
    return found
