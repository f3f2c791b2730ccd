"""The runner's part of a calibrate job."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from app import runtimes
from app.analysis.costs.calibration import Calibration
from app.errors import RunError
from app.host.messages import Progress
from app.kinds.calibrate.methods import Source, SourceResult, method_for
from app.measure.inputs import ModelInputs
from app.messages import JobContext, Outcome
from app.runtimes.protocol import Load
from app.targets.protocol import OnProgress, Target
from benchd import CalibrateJob, CalibrateResult, CostMeasurement, Device, Notice
from benchd.costs import UNSUPPORTED, CalibratedModel
from benchd.latency import RuntimeInfo

_OPERATORS = 0.95
"""The share of the progress for timing operators. The rest is for transfers."""
_FATAL = "device_missing", "runtime_missing"
_ADVICE = "calibrate fewer models at a time, or raise `timeout_s`; if one has a loop, try another `fill`"


def run(target: Target[Any], context: JobContext, job: CalibrateJob, on_progress: OnProgress) -> Outcome:
    workers, method = target.workers(), method_for(job.runtime)
    files = [context.files[ref] for ref in dict.fromkeys(job.models)]
    sources = [Source(file.name, ModelInputs.to_calibrate(job, file)) for file in files]
    sources = sources or [Source(name, None) for name in method.GRID]
    request = context.on(job.device, Load(b"", threads=job.threads))
    measure = partial(method.measure, job=job, request=request, references=method.reference_networks())
    cpus, calibrations, calibrated = workers.take_cpus(job.threads), [], []
    for at, source in enumerate(sources):
        done = _OPERATORS * at / len(sources)
        on_progress(Progress(done, f"timing the operators of {source.name}", _ADVICE))
        try:
            timed = workers.ask(partial(measure, source=source), cpus, "timing operators")
        except RunError as error:
            if error.code in _FATAL:
                raise
            calibrated.append(CalibratedModel(name=source.name, error=error.notice()))
            continue
        calibrated.append(_summary(source.name, timed))
        if timed.calibration.operators or timed.calibration.refused:
            calibrations.append(timed.calibration)
    if not calibrations:
        first = calibrated[0]
        cause = first.error or Notice(
            code="load_failed", message=f"none can run alone ({', '.join(first.skipped)})"
        )
        raise RunError(cause.code, f"no operator was timed; of {first.name}, {cause.message}")

    moved = []
    if runtimes.named(job.runtime).format == "tflite":  # No other model is split between workers.
        from app.kinds.calibrate import transfers  # It imports LiteRT.

        on_progress(Progress(_OPERATORS, "timing transfers"))
        workers.keep_to(context.cpus, context.cpus - cpus or cpus)
        cpu, routes = Load(b""), [(request, request)]
        if (job.device, job.threads) != (Device.CPU, 1):
            routes += [(cpu, request), (request, cpu)]
        moved = [each for ends in routes for each in transfers.measure(workers, job.runtime, *ends)]
    result = CalibrateResult(
        backend=job.backend,
        runtime=RuntimeInfo(name=job.runtime, version=calibrations[0].runtime_version),
        software=any(each.software for each in calibrations),
        calibrated=calibrated,
        transfers=moved,
    )
    return Outcome(
        result,
        warnings=_warnings(result, calibrations),
        costs=[*table_updates(job.backend, calibrations), *moved],
        calibrations=calibrations,
    )


def _summary(name: str, timed: SourceResult) -> CalibratedModel:
    found = timed.calibration
    return CalibratedModel(
        name=name,
        measured=len(found.operators),
        unsupported=sorted({each.type for each in found.refused}),
        skipped=timed.skipped,
        operators_ms=sum(each.time_us for each in found.operators) / 1000,
        whole_ms=statistics.median(each.time_us for each in found.wholes) / 1000 if found.wholes else None,
    )


def table_updates(backend: str, calibrations: Sequence[Calibration]) -> list[CostMeasurement]:
    """One median for each table entry. With several updates, the last would weigh as much as all the others."""
    times_us = defaultdict(list)
    taken = {(each.features.type, each.features.quant) for found in calibrations for each in found.operators}
    for found in calibrations:
        timed = [(each.features, each.time_us) for each in found.operators]
        # The mark replaces a whole series, so it is only for a type of which the device took nothing.
        refused = [(each, UNSUPPORTED) for each in found.refused if (each.type, each.quant) not in taken]
        for features, time_us in timed + refused:
            times_us[features.type[:255], features.quant, min(features.size_bytes, 2**32 - 1)].append(time_us)
    return [
        CostMeasurement(
            backend=backend,
            operation=operation,
            quant=quant,
            size=size,
            time_us=UNSUPPORTED if UNSUPPORTED in times else max(round(statistics.median(times)), 1),
        )
        for (operation, quant, size), times in times_us.items()
    ]


def _warnings(result: CalibrateResult, calibrations: Sequence[Calibration]) -> list[Notice]:
    notices = []
    for each in result.calibrated:
        if each.error:
            notices.append(Notice(code="model_failed", message=f"{each.name}: {each.error.message}"))
        elif each.skipped:
            message = (
                f"{each.name}: some operators cannot run alone, and were not timed: {', '.join(each.skipped)}"
            )
            notices.append(Notice(code="operators_skipped", message=message))
    if not any(each.measured for each in result.calibrated):
        message = (
            f"{result.backend} refused every operator, so it has no times; calibrate with models whose operators"
            " and data types it supports"
        )
        notices.append(Notice(code="delegate_unused", message=message))
    if result.software:
        message = f"{result.backend} is a software device: its times are not a real one's"
        notices.append(Notice(code="software_device", message=message))
    paces_us = sorted(each.pace_us for found in calibrations for each in found.operators)
    if paces_us and (ratio := paces_us[9 * len(paces_us) // 10] / paces_us[len(paces_us) // 10]) > 1.5:
        message = (
            f"the machine's speed varied by a factor of {ratio:.1f}; predictions allow for that, but the table"
            " holds the times as measured, so calibrate again when it is quiet"
        )
        notices.append(Notice(code="drift", message=message))
    return notices
