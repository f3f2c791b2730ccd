from rich.console import RenderableType

from app.cli.views import pipeline
from app.cli.views.parts import facts, histogram, mebibytes, table
from app.formats.numbers import number
from benchd import LatencyResult

_COLUMNS = "p50", "p95", "p99", "mean", "stddev", "min", "max", "first_call", "load"
_MOST_INPUTS = 4


def view(result: LatencyResult) -> list[RenderableType]:
    figures = [number(getattr(result, f"{column}_ms")) for column in _COLUMNS]
    stages = [
        [f"  {name}", *(number(getattr(times, f"{column}_ms", None)) for column in _COLUMNS)]
        for name, times in result.stages or ()
    ]
    inputs = [
        f"{tensor.name} {tensor.shape} {tensor.dtype}: {feed.values}"
        for tensor, feed in zip(result.shapes[:_MOST_INPUTS], result.feeds, strict=False)
    ]
    if len(result.shapes) > _MOST_INPUTS:
        inputs.append(f"and {len(result.shapes) - _MOST_INPUTS} more")
    device = f" ({result.device_name}{', software' * result.software})" if result.device_name else ""
    runtime = f"{result.runtime.name} {result.runtime.version} on {result.device}{device}, threads: {result.threads}"
    runs = f"{result.iterations:,} after {result.warmup} to warm up"
    if result.signature:
        runs += f"; signature: {result.signature}"
    if result.achieved_rate_per_s:
        runs += f"; paced, {number(result.achieved_rate_per_s)} a second"
    if taken := result.delegation:
        runtime += f"; {taken.delegate} runs {taken.delegated_operators} of {taken.operators} operators"
    peak, before = (number(mebibytes(each)) for each in (result.peak_rss_bytes, result.baseline_rss_bytes))
    rate = f"{number(result.throughput_items_per_s)} items/s, {result.items_per_iteration} a run"
    rows = [
        ("runs", runs),
        ("inputs", "\n".join(inputs)),
        *([("throughput", rate)] if result.throughput_items_per_s else []),
        *([("memory", f"peak {peak} MiB; {before} before loading")] if result.peak_rss_bytes else []),
        ("runtime", runtime),
    ]
    return [
        table(["", *(column.replace("_", " ") for column in _COLUMNS)], [["ms", *figures], *stages]),
        *((histogram(result.iteration_ms), "") if result.iteration_ms else ()),
        facts(rows),
        *(pipeline.view(result.pipeline) if result.pipeline else ()),
    ]
