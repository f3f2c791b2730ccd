"""A scenario's report under the labels that Band's tool prints, with benchd's figures."""

from collections.abc import Sequence

from app.analysis.statistics import mean_latency_ms
from app.errors import ConflictError
from app.formats.controls import one_line
from benchd import Report, ScenarioJob, ScenarioResult
from benchd.scenario import ExecutionMode
from benchd.scenario_result import ModelResult

_Lines = list[tuple[str, object]]


def band_text(report: Report) -> str:
    job, result = report.job, report.result
    if not isinstance(job, ScenarioJob):
        raise ConflictError(
            "wrong_kind", f"format: `band` is for scenarios, and this is a {job.kind} job; use json"
        )
    if not isinstance(result, ScenarioResult):
        raise ConflictError("no_result", f"format: `band` needs a result, and {report.reason()}")
    options: _Lines = [
        ("Execution mode", job.execution_mode),
        ("Running time (ms)", f"{job.running_time_ms:.10g}"),
        (f"{'Simulated' if result.simulated else 'Measured'} duration (ms)", result.duration_ms),
    ]
    options += [("Scheduler", scheduler) for scheduler in job.schedulers]
    options += [
        ("Emulated worker", f"{w.id} ({w.device}, run on the CPU)") for w in result.workers if w.emulated
    ]
    blocks = [("Option", options), ("Model", [])]
    periodic = job.execution_mode == ExecutionMode.PERIODIC
    for spec, model in zip(job.models, result.models, strict=True):
        lines: _Lines = [
            ("Batch size", spec.batch_size),
            ("Request period (ms)", f"{spec.period_ms:.10g}" if periodic else -1),
            ("SLO (us)", round(model.slo_us or -1)),
            ("SLO scale", float(spec.slo_scale or -1)),
        ]
        blocks.append((model.graph, lines))
    if not periodic:
        blocks.append(("Result - Global", _figures(result, result.models)))
    blocks += [(f"Result - {model.graph}", _figures(model, [model])) for model in result.models]
    if report.warnings:
        blocks.append(("Warnings", [(warning.code, warning.message) for warning in report.warnings]))
    return "".join(
        f"<{one_line(heading)}>\n" + "".join(f"  [{label}] : {_text(value)}\n" for label, value in lines)
        for heading, lines in blocks
    )


def _text(value: object) -> str:
    return f"{value:.6f}" if isinstance(value, float) else one_line(str(value))


def _figures(whole: ScenarioResult | ModelResult, models: Sequence[ModelResult]) -> _Lines:
    completed = sum(model.completed for model in models)
    lines: _Lines = [
        ("# Processed requests", completed),
        ("Avg. Latency (ms)", mean_latency_ms(models) if completed else "n/a"),
        ("Avg. FPS", whole.throughput_requests_per_s),
        ("Total # requests", sum(model.requests for model in models)),
        ("Total # canceled requests", sum(model.dropped for model in models)),
        ("Total # failed requests", sum(model.failed for model in models)),
    ]
    if whole.slo_satisfaction is not None:
        lines.append(("SLO Satisfactory Rate (%)", 100 * whole.slo_satisfaction))
    return lines
