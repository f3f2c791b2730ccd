"""The machine's device file: how each runtime reaches its GPU, DSP and NPU. docs/devices.md has the keys."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from app.errors import RunError, SetupError
from app.host.places import with_home
from app.runtimes.qnn import backends as qnn
from benchd import Device, InvalidJobError
from benchd.documents import read_json
from benchd.fields import Integer, Label, RefText, Spec, plain_text, quote, suggest
from benchd.parsing import explain

Text = Annotated[
    str,
    AfterValidator(plain_text),
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value),
]
"""Delegates take every option as text."""
Word = Annotated[str, Field(pattern=r"^\w+$")]
_REMOTE_SECTIONS = "android", "board"
_READ_AT_THE_START = {"LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES"}
_OWNERS = {
    **dict.fromkeys(("plugin", "cpu_fallback", "context_cache"), "provider"),
    "context_cache_bytes": "context_cache",
}
_Parsed = TypeVar("_Parsed")


class DeviceSetup(Spec):
    name: Label | None = None
    delegate: RefText | None = None
    options: dict[Label, Text] = {}
    dispatch: RefText | None = None
    provider: Label | None = None
    provider_options: dict[Label, Text] = {}
    plugin: RefText | None = None
    cpu_fallback: bool = True
    context_cache: RefText | None = None
    context_cache_bytes: Integer = Field(2 * 2**30, gt=0)
    environment: dict[Word, Text] = {}
    software: bool = False

    @model_validator(mode="after")
    def _takes_effect(self) -> Self:
        for options, owner in (("options", "delegate"), ("provider_options", "provider")):
            if getattr(self, options) and not getattr(self, owner):
                raise ValueError(f"`{options}` are for a {owner}; add `{owner}`")
        for key, owner in _OWNERS.items():
            if key in self.model_fields_set and not getattr(self, owner):
                raise ValueError(f"`{key}` has no effect alone; add `{owner}`")
        if self.provider == qnn.PROVIDER and self.provider_options.get("profiling_level", "off") != "off":
            raise ValueError("`profiling_level` here would slow the timed runs; set it in the job")
        if early := self.environment.keys() & _READ_AT_THE_START:
            raise ValueError(f"{min(early)} is read only when a program starts; set it for the service")
        return self

    def for_probing(self) -> Self:
        """A device that refuses the sample model may still take others."""
        return self.model_copy(update={"cpu_fallback": True})

    def enter(self) -> None:
        """For a worker, before it loads a driver."""
        os.environ.update(self.environment)


Devices = Mapping[Device, DeviceSetup]


def no_route(device: Device, what: str, key: str) -> RunError:
    return RunError(
        "device_missing",
        f"this machine has no {device} for {what}; name its `{key}` in the device file (BENCHD_DEVICES),"
        " or use the device CPU",
    )


def read_devices(path: Path | None) -> Devices:
    return read_with(path, _parse) if path else {}


def read_with(path: Path, parse: Callable[[dict[str, Any], Path], _Parsed]) -> _Parsed:
    try:
        return parse(
            TypeAdapter(dict[str, Any]).validate_python(read_json(path.read_bytes(), "it")), path.parent
        )
    except OSError as error:
        cause = f"{error.strerror}; check the path"
    except ValidationError as error:
        cause = explain(error.errors())
    except InvalidJobError as error:
        cause = str(error)
    raise SetupError("invalid_setting", f"BENCHD_DEVICES: {path}: {cause}")


def _parse(entries: dict[str, Any], folder: Path) -> Devices:
    devices, known = {}, [device for device in Device if device != Device.CPU]
    own = {key: entry for key, entry in entries.items() if key.strip().lower() not in _REMOTE_SECTIONS}
    for key, setup in TypeAdapter(dict[str, DeviceSetup]).validate_python(own).items():
        if (name := key.strip().upper()) not in known:
            raise InvalidJobError(f"{quote(key)} is no device to set up; {suggest('', known)}")
        if name in devices:
            raise InvalidJobError(f"it has {name} twice; keep one")
        devices[Device(name)] = _located(setup, folder)
    return devices


def _located(setup: DeviceSetup, folder: Path) -> DeviceSetup:
    """A bare name is a library for the system's loader to find, a package or a vendor. The cache is always a path."""
    named = {key: getattr(setup, key) or "" for key in ("delegate", "dispatch", "plugin")}
    paths = {key: text for key, text in named.items() if "/" in text or os.sep in text}
    if setup.context_cache:
        paths["context_cache"] = setup.context_cache
    return setup.model_copy(update={key: str(folder / with_home(text)) for key, text in paths.items()})
