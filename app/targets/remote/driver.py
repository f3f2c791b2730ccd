"""Starts `benchmark_model` on a phone, and reads what it prints."""

import contextlib
import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from app.errors import InvalidError, RunError, SetupError
from app.formats.imports import benchmark_model
from app.formats.imports.reading import Run
from app.formats.imports.text import plain_lines
from app.integrity import sha256_of
from app.measure.inputs import ModelInputs
from app.messages import PhoneSetup
from app.runtimes.android import DelegateSetup
from app.targets.remote import flags
from app.targets.remote.adb import Adb
from app.targets.remote.device_cache import HOME, Item, push_missing
from benchd import Device, LatencyJob

_LIBRARIES = f"{HOME}/libraries"
_PROCESSORS = {3: "x86", 40: "armeabi-v7a", 62: "x86_64", 183: "arm64-v8a", 243: "riscv64"}
"""Android's names, by the number in an ELF header."""
_SIGNALLED, _SIGKILL = 128, 9


@dataclass(frozen=True)
class Output:
    run: Run
    text: str


def _complaints(text: str) -> str:
    lines = re.findall(r"^(?:ERROR|FATAL|WARN\w*): (?!Benchmarking failed|Tensor #)(.+)", text, re.MULTILINE)
    return " ".join((list(dict.fromkeys(lines)) or text.strip().splitlines()[-2:])[:5])[:1000]


def _processor(path: Path) -> str | None:
    with path.open("rb") as content:
        header = content.read(20)
    return _PROCESSORS.get(int.from_bytes(header[18:], "little")) if header.startswith(b"\x7fELF") else None


class Driver:
    def __init__(self, phone_setup: PhoneSetup, scratch: Path) -> None:
        assert phone_setup.machine.phone
        self.adb, self.phone = Adb(phone_setup.machine.phone.serial), phone_setup.machine.phone
        self.phone_setup, self._setup, self.scratch = phone_setup, phone_setup.setup, scratch
        self.binary = Item.of(self._setup.binary)
        self.version = f"sha256:{self.binary.sha256[:12]}"
        self._libraries = list(map(Item.of, self._setup.libraries))
        self._kept: set[Item] = set()
        self.known_flags = self._ask_for_flags()

    def _push(self, *items: Item) -> None:
        push_missing(self.adb, [self.binary, *self._libraries, *items], self._setup.cache_bytes)

    def _ask_for_flags(self) -> list[str]:
        for item in (self.binary, *self._libraries):
            # A DSP's libraries are for no processor in the table.
            if (built_for := _processor(item.path)) and built_for not in self.phone.abis:
                raise SetupError(
                    "wrong_processor",
                    f"{item.name} is built for {built_for}, but the phone runs {', '.join(self.phone.abis)};"
                    " name the Android build for that in the device file",
                )
        self._push()
        links = (
            shlex.join(["ln", "-s", each.there, f"{_LIBRARIES}/{each.name}"]) for each in self._libraries
        )
        self.adb.do(" && ".join([f"rm -rf {_LIBRARIES}", f"mkdir {_LIBRARIES}", *links]))
        usage = self.adb.ask(self._command({"help": True})).output
        if not (known := re.findall(r"^\s+--(\w+)=", usage, re.MULTILINE)):
            raise SetupError(
                "binary_failed",
                f"{self.binary.name} does not start on the phone ({_complaints(usage)}); name benchmark_model's"
                f" build for Android on {self.phone.abis[0]} in the device file, not one for Linux",
            )
        flags.require(flags.ESSENTIAL, known)
        return known

    def _command(self, given: flags.Flags, *before: str, environment: dict[str, str] | None = None) -> str:
        variables = {
            "LD_LIBRARY_PATH": _LIBRARIES,
            "ADSP_LIBRARY_PATH": f"{_LIBRARIES};/vendor/lib/rfsa/adsp;/vendor/dsp",
            **(environment or {}),
        }
        words = [
            *(f"{name}={value}" for name, value in variables.items()),
            *before,
            self.binary.there,
            *(
                f"--{name}={str(value).lower() if isinstance(value, bool) else value}"
                for name, value in given.items()
            ),
        ]
        return f"exec env {shlex.join(words)}"

    def delegate(self, device: Device) -> DelegateSetup:
        if (found := self._setup.devices.get(device)) is None:
            raise RunError(
                "device_missing", f"the device file has no {device} under `android`; add it, or use the CPU"
            )
        return found

    def files_for(self, model_inputs: ModelInputs, *, keep: bool = False) -> flags.Flags:
        """Pushes the model and its inputs. With `keep`, a later call does not take their room."""
        inputs = []
        for at, values in enumerate(model_inputs.arrays()):
            with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
                is_text = values.dtype.kind in "SU"
                strings = (each if isinstance(each, bytes) else each.encode() for each in values.flat)
                file.write(b"".join(each + b"\0" for each in strings) if is_text else values.data)
            inputs.append(Item(f"input {at}", path := Path(file.name), sha256_of(path)))
        model = Item(model_inputs.model.name, model_inputs.model.path, model_inputs.model.sha256)
        self._push(model, *inputs, *self._kept)
        if keep:
            self._kept |= {model, *inputs}
        return {
            "graph": model.there,
            **flags.for_inputs(model_inputs.shapes, [each.there for each in inputs]),
        }

    def run(
        self, job: LatencyJob, given: flags.Flags, limit_s: float | None = None, *, logs: bool = True
    ) -> Output:
        delegate = self.delegate(job.device)
        given = given | delegate.all_flags(_LIBRARIES)
        flags.require(given, self.known_flags)
        mask = sum(1 << cpu for cpu in flags.cpus_for(job, self.phone))
        pinning = ["taskset", f"{mask:x}"] if job.cpu_masks else []
        command = self._command(given, *pinning, environment=delegate.environment)
        status, text = self.adb.run(command, limit_s)
        if logs or status:
            print(command, text, sep="\n")
        if status:
            raise _failure(status, text)
        try:
            (run,) = benchmark_model.read(plain_lines(text)).runs
        except InvalidError as error:
            raise RunError("invoke_failed", f"benchmark_model's output cannot be read: {error}") from None
        if job.device != Device.CPU and run.figures["device"] in ("CPU", None):
            if "delegate is explicitly applied" in text:
                code = "device_unused"
                cause = "it takes none of the model; use a model with operators and types that it has"
            else:
                code = "device_missing"
                cause = f"its delegate did not load ({_complaints(text)}); check the device file"
            raise RunError(code, f"the {job.device} fell back to the CPU, as {cause}")
        return Output(run, text)


def _failure(status: int, text: str) -> RunError:
    if status == _SIGNALLED + _SIGKILL:
        return RunError("out_of_memory", "the phone killed benchmark_model, as it does when memory runs out")
    if status > _SIGNALLED:
        cause = f"benchmark_model died of signal {status - _SIGNALLED} on the phone ({_complaints(text)})"
        return RunError("worker_crashed", f"{cause}; `adb logcat -b crash` has the details")
    code = "invoke_failed" if "Initialized session" in text else "load_failed"
    return RunError(code, f"benchmark_model failed: {_complaints(text)}")


@contextlib.contextmanager
def driving(phone_setup: PhoneSetup | None) -> Iterator[Driver]:
    assert phone_setup
    with tempfile.TemporaryDirectory(dir=phone_setup.scratch) as scratch:
        yield Driver(phone_setup, Path(scratch))
