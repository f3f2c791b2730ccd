"""The flags of the commands that make jobs, and the job fields that they stand for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Annotated, Any, Literal, get_args

import typer

from app.cli.connection import Serial, Server, Ssh, Token, address_of, own_pool
from app.cli.output import AsJson, Format
from app.host.places import with_home
from benchd import Generate, InvalidJobError, LatencyJob
from benchd.fields import quote
from benchd.parsing import overridden, read_pairs

Command = Callable[..., None]
Words = Sequence[str] | None
_NESTED = {"dim": "dimensions", "budget": "budgets", "tag": "tags"}
_AUDIO = {"audio_seconds": "seconds", "audio_output": "output", "sample_rate": "sample_rate"}
_PANEL = "Job fields (they override a job file)"


def job_field(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=_PANEL)


Tag = Annotated[list[str] | None, job_field("Repeatable.", "KEY=VALUE")]
FLAGS: dict[str, Any] = {
    "threads": Annotated[int | None, job_field("CPU threads. Default: 1.")],
    "iterations": Annotated[int | None, job_field("Measured runs. Default: at least 50 and 1 s.")],
    "warmup": Annotated[int | None, job_field("Runs before those. Default: 5.")],
    "duration_s": Annotated[
        float | None, job_field("Run for this long, and compare the first minute with the last.")
    ],
    "cold": Annotated[bool | None, job_field("Load with the model's files out of the page cache.")],
    "device": Annotated[str | None, job_field("Default: CPU.")],
    "cpu_masks": Annotated[str | None, job_field("LITTLE, BIG, PRIMARY, or CPUs such as 4,5.")],
    "runtime": Annotated[str | None, job_field("Default: the one for the model's format.")],
    "signature": Annotated[str | None, job_field("Default: the model's main graph.")],
    "fill": Annotated[str | None, job_field("zeros, ones or random.")],
    "seed": Annotated[int | None, job_field("For random values.")],
    "shape": Annotated[list[str] | None, job_field("An input's shape. Repeatable.", "INPUT=1,224,224,3")],
    "dim": Annotated[list[str] | None, job_field("An ONNX dimension. Repeatable.", "NAME=128")],
    "value": Annotated[list[str] | None, job_field("One value throughout. Repeatable.", "INPUT=16000")],
    "text": Annotated[list[str] | None, job_field("One string throughout. Repeatable.", "INPUT=hello")],
    "range": Annotated[list[str] | None, job_field("Random values. Repeatable.", "INPUT=0,999")],
    "input": Annotated[list[str] | None, job_field("A .npy, image or raw file. Repeatable.", "INPUT=FILE")],
    "input_file": Annotated[str | None, job_field("A .npz with arrays named as inputs.", "FILE")],
    "profiling_level": Annotated[str | None, job_field("off, basic, moderate or detailed.")],
    "xnnpack": Annotated[bool | None, job_field("Default: use it, unless it refuses the model.")],
    "delay_ms": Annotated[float | None, job_field("A pause before each run.")],
    "rate_per_s": Annotated[float | None, job_field("Runs to start each second.")],
    "reset_state": Annotated[bool | None, job_field("Clear variable tensors before each run.")],
    "sweep": Annotated[
        list[str] | None, job_field("Such as threads=1,2 or shape=1x64,1x128. Repeatable.", "FIELD=A,B")
    ],
    "batch_axis": Annotated[int | None, job_field("The first input's axis of items.")],
    "io": Annotated[str | None, job_field("Time a pipeline: naive, optimized or compare.")],
    "simulate": Annotated[bool | None, job_field("Run a scenario on a virtual clock.")],
    "prompt_tokens": Annotated[
        int | None, job_field("Time a language model, with such a prompt. Default: 128.", "N")
    ],
    "new_tokens": Annotated[
        int | None, job_field("Time a language model, for so many tokens. Default: 32.", "N")
    ],
    "gpu_layers": Annotated[int | None, job_field("Of a GGUF model, with --device GPU. Default: all.", "N")],
    "audio_seconds": Annotated[
        float | None, job_field("The audio that a run takes, for the real-time factor.")
    ],
    "audio_output": Annotated[
        str | None, job_field("The output that holds audio. Default: the only one.", "NAME")
    ],
    "sample_rate": Annotated[
        float | None, job_field("Of the audio that a model makes, for the real-time factor.", "HZ")
    ],
    "dataset": Annotated[str | None, job_field("Check the outputs on a .npz, or a zip of images.", "FILE")],
    "samples": Annotated[int | None, job_field("Inputs to check. Default: the dataset's, or a few.", "N")],
    "reference": Annotated[str | None, job_field("The model that gives the right outputs.", "MODEL")],
    "locate": Annotated[
        bool,
        typer.Option(
            "--locate", help="Find the first operator that departs from it.", rich_help_panel=_PANEL
        ),
    ],
    "no_check": Annotated[
        bool, typer.Option("--no-check", help="Do not check the outputs.", rich_help_panel=_PANEL)
    ],
    "budget": Annotated[list[str] | None, job_field("Such as p95_ms=12. Repeatable.", "NAME=LIMIT")],
    "name": Annotated[str | None, job_field("Default: the model's name.")],
    "tag": Tag,
    "pool": Annotated[list[str] | None, job_field("Repeat it for one job in each pool.")],
    "priority": Annotated[int | None, job_field("1 (first) to 5.")],
    "timeout_s": Annotated[float | None, job_field("The time limit of one attempt.")],
    "json": AsJson,
    "format": Format,
    "server": Server,
    "token": Token,
    "adb": Serial,
    "ssh": Ssh,
}
"""All that `benchd run` takes. The other commands that make jobs take some of them."""


def taking(*names: str) -> Callable[[Command], Command]:
    """Gives a command these flags, in place of its last parameter, `**given`."""

    def add(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        for name in names:
            default = False if get_args(FLAGS[name])[0] is bool else None
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=FLAGS[name]))
        command.__signature__ = inspect.Signature(own)
        return command

    return add


def job_fields(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The job's fields for each pool, from a command's parameters. Flags that were not given are left out."""
    fields = {key: value for key, value in given.items() if key in (*LatencyJob.model_fields, "simulate")}
    fields |= {field: read_pairs(f"--{flag}", given.get(flag) or []) for flag, field in _NESTED.items()}
    fields |= {
        "inputs": _inputs({flag: given.get(flag) for flag in ("shape", "value", "text", "range", "input")}),
        "input_file": (path := given.get("input_file")) and local_file("--input-file", path),
        "pipeline": {"io": given["io"]} if given.get("io") else None,
        "cpu_masks": (mask := given.get("cpu_masks")) and (mask if mask.isalpha() else _extents(mask)),
        "sweep": _sweep(given.get("sweep")),
        "check": _check(given),
        "generate": overridden({}, {key: given.get(key) for key in Generate.model_fields}),
        "audio": overridden({}, {key: given.get(flag) for flag, key in _AUDIO.items()}),
    }
    if address := address_of(given.get("adb"), given.get("ssh")):
        return [overridden({}, fields | {"pool": own_pool(address, given["pool"])})]
    return [overridden({}, fields | {"pool": pool}) for pool in given["pool"] or [None]]


def _extents(text: str) -> list[str]:
    return text.strip("[]").lower().replace("x", ",").split(",")


def local_file(flag: str, text: str) -> str:
    """The name by which a job refers to this file. A flag always means a local file, never an upload."""
    if not (path := with_home(text)).is_file():
        raise InvalidJobError(f"{flag}: there is no file {quote(text)}; check its path")
    return str(path.absolute())


def _inputs(flags: Mapping[str, Words]) -> dict[str, dict[str, Any]]:
    """From the words of --shape, --value, --text, --range and --input."""
    specs: dict[str, dict[str, Any]] = {}
    for flag, words in flags.items():
        for name, text in read_pairs(f"--{flag}", words or []).items():
            if flag == "input":
                specs.setdefault(name, {})["file"] = local_file("--input", text)
            elif flag == "value":
                specs.setdefault(name, {})[flag] = {"false": 0, "true": 1}.get(text.lower(), text)
            else:
                specs.setdefault(name, {})[flag] = text if flag == "text" else _extents(text)
    return specs


def _check(given: Mapping[str, Any]) -> dict[str, Any] | Literal[False]:
    fields = {key: given[key] for key in ("dataset", "reference", "samples") if given.get(key) is not None}
    if given.get("locate"):
        fields["locate"] = True
    if not given.get("no_check"):
        files = fields.keys() & {"dataset", "reference"}
        return fields | {key: local_file(f"--{key}", fields[key]) for key in sorted(files)}
    if fields:
        raise InvalidJobError(f"--no-check and --{next(iter(fields))} exclude each other; keep one")
    return False


def _sweep(words: Words) -> dict[str, Any]:
    lists: dict[str, Any] = {}
    for key, text in read_pairs("--sweep", words or []).items():
        values = [value.strip() for value in text.split(",")]
        field, _, dimension = key.partition(".")
        if field == "dimensions" and dimension:
            lists.setdefault(field, {})[dimension] = values
        elif key == "model":
            lists[key] = [local_file("--sweep", value) for value in values]
        else:
            lists[key] = list(map(_extents, values)) if key == "shape" else values
    return lists
