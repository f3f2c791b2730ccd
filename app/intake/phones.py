"""Refuses jobs that the phones or boards of a pool cannot run."""

from collections.abc import Iterator, Sequence

from app.errors import InvalidError
from app.host.cpus import clusters_of, masked
from app.intake import calibrate
from app.intake.context import Context
from app.kinds.sweep.combinations import job_for
from app.measure.inputs import ModelInputs
from app.targets.remote.benchmark_model import flags
from benchd import CalibrateJob, CompareJob, ImportJob, Job, LatencyJob, Level, MachineInfo, Runtime, SweepJob
from benchd.quality import NEED_A_REFERENCE, NEED_LABELS

_NEVER_PRINTED = {"p99_ms", "peak_rss_bytes"}
_NOT_POOLED = {"p50_ms", "p95_ms", "throughput_items_per_s"}


def _singles(job: Job, context: Context) -> Iterator[LatencyJob]:
    if isinstance(job, LatencyJob):
        yield job
    elif isinstance(job, SweepJob):
        yield from (job_for(job, settings, context.by_text) for settings in job.sweep.combinations())
    elif isinstance(job, CompareJob):
        yield from (side.job() for side in job.sides.values())
    elif not isinstance(job, ImportJob) or job.models:
        raise flags.refusal(
            "kind",
            f"a phone runs one model at a time in benchmark_model, so it takes latency, sweep and compare jobs but"
            f" no {job.kind} job",
        )


def _check_for_worker(job: Job, machines: Sequence[MachineInfo], context: Context) -> None:
    if isinstance(job, CalibrateJob):
        _check_runtime(job.runtime)
        if calibrate.resolved(job, context).runtime == Runtime.ONNXRUNTIME:
            raise _refusal(
                "runtime",
                "cannot calibrate ONNX Runtime, which rewrites each model for its own CPU; time the model in a"
                " latency job",
            )
    if not isinstance(job, LatencyJob | SweepJob | CompareJob):
        return
    for single in _singles(job, context):
        for field, reason in (
            ("pipeline", "times only the model, since a pipeline's other steps are Python"),
            ("generate", "cannot generate, since the loop between the tokens is Python"),
            ("reset_state", "cannot clear a model's state, since LiteRT's C interface has no call for that"),
        ):
            if getattr(single, field):
                raise _refusal(field, f"{reason}; drop that, or use a pool of machines that run benchd")
        _check_runtime(single.runtime)
        if single.cpu_masks:
            for machine in machines:
                masked(single.cpu_masks, frozenset(machine.tops_khz), clusters_of(machine.tops_khz))


def _refusal(field: str, reason: str) -> InvalidError:
    return InvalidError("not_on_the_worker", f"{field}: the worker on a phone or a board {reason}")


def _check_runtime(runtime: Runtime | None) -> None:
    if runtime == Runtime.TFLITE_RUNTIME:
        raise _refusal("runtime", "cannot load tflite-runtime, which is a Python module; use litert")


def check(job: Job, machines: Sequence[MachineInfo], context: Context) -> None:
    """Any machine of the pool may get the job, so each must be able to run it."""
    for ref, file in context.files.items():
        if ref.kind == "model" and not isinstance(job, ImportJob) and file.model_facts.format == "gguf":
            raise InvalidError(
                "wrong_format",
                f"{ref.field}: benchd has no llama.cpp on a phone or a board; run `llama-bench` there and import"
                " its output, or use a pool of machines that run benchd",
            )
    if with_worker := [each for each in machines if each.measured_by == "worker"]:
        _check_for_worker(job, with_worker, context)
    if phones := [each for each in machines if each.measured_by != "worker"]:
        _check_for_binary(job, phones, context)


def _check_for_binary(job: Job, phones: Sequence[MachineInfo], context: Context) -> None:
    absent = _NEVER_PRINTED | (_NOT_POOLED if isinstance(job, CompareJob) else set())
    if isinstance(job, CompareJob) and job.thresholds_pct.peak_rss_bytes:
        raise flags.refusal("thresholds_pct.peak_rss_bytes", "a phone's benchmark_model gives no such figure")
    for single in _singles(job, context):
        if needing := job.budgets.limits().keys() & (NEED_A_REFERENCE | NEED_LABELS):
            raise flags.refusal(f"budgets.{min(needing)}", "a phone's benchmark_model does not check outputs")
        if unmet := absent & job.budgets.limits().keys():
            raise flags.refusal(
                f"budgets.{min(unmet)}",
                f"a phone's benchmark_model gives no such figure in a {job.kind} job; use mean_ms or max_ms",
            )
        if "first_call_ms" in job.budgets.limits() and not single.warmup and not isinstance(job, CompareJob):
            raise flags.refusal(
                "budgets.first_call_ms",
                "a phone's benchmark_model gives it only with a `warmup` of 1 or more",
            )
        needed = flags.flags_for(single, ModelInputs.of(single, context.by_text))
        if single.profiling_level == Level.DETAILED:
            needed |= flags.PROFILING
        for machine in phones:
            assert machine.phone
            flags.require(needed, machine.binary_flags)
            flags.cpus_for(single, machine.phone)
            status = next((each for each in machine.devices if each.device == single.device), None)
            if not (status and status.available):
                cause = status.problem if status else "add it under `android` in the device file"
                raise InvalidError(
                    "device_missing", f"device: {machine.name} has no {single.device}; {cause}"
                )
