"""A timing series' figures of quality, split by what they were measured on."""

import json
from collections.abc import Sequence
from typing import Any

from app.analysis.series import Series
from benchd import CompareJob, Report
from benchd.history import QualitySeries
from benchd.jobs import HASH_PREFIX
from benchd.latency import Measurement
from benchd.metrics import QUALITY_METRICS
from benchd.quality import NEED_A_REFERENCE, Quality


def quality_series(points: Sequence[tuple[Report, Series]]) -> list[QualitySeries]:
    """Files are told apart by their hashes, and shown by their names."""
    names = {
        HASH_PREFIX + file.sha256: f"{file.name} ({file.sha256[:8]})"
        for report, _ in points
        for file in report.files
    }
    found: dict[str, QualitySeries] = {}
    for metric in QUALITY_METRICS:
        for at, (report, series) in enumerate(points):
            if (value := series.figure(metric.name)) is None:
                continue
            settings = _settings(report, series.figure("quality"), metric.name in NEED_A_REFERENCE)
            if (key := json.dumps([metric.name, settings], sort_keys=True)) not in found:
                shown = {field: names.get(str(each), each) for field, each in settings.items()}
                found[key] = QualitySeries(
                    metric=metric.name,
                    label=metric.label,
                    unit=metric.unit,
                    settings=shown,
                    points=[],
                    values=[],
                )
            found[key].points.append(at)
            found[key].values.append(value)
    return list(found.values())


def _settings(report: Report, quality: Quality, has_reference: bool) -> dict[str, Any]:
    job = report.job.candidate if isinstance(report.job, CompareJob) else report.job
    assert isinstance(job, Measurement)
    settings: dict[str, Any] = {"samples": quality.samples}
    if job.check and quality.source == "dataset":
        settings |= job.check.model_dump(mode="json", exclude={"reference", "samples", "locate"})
    else:
        settings |= {"source": quality.source, "seed": job.seed, "input_file": job.input_file}
        settings |= {
            f"inputs.{name}": spec.file or spec.range or spec.text for name, spec in job.inputs.items()
        }
    if has_reference and job.reference:
        settings["reference"] = job.reference.model
    elif has_reference:
        settings["reference"] = "the baseline" if isinstance(report.job, CompareJob) else quality.reference
    return {field: each for field, each in settings.items() if each}
