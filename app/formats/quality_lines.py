"""What a report's check of outputs found, as lines for the command, Markdown and JUnit."""

from collections.abc import Iterator

from app.analysis.series import headline_series
from app.formats.numbers import in_unit, number, percent
from app.wording import counted, listing
from benchd import CompareJob, Report, SweepResult
from benchd.jobs import HASH_PREFIX
from benchd.metrics import QUALITY_METRICS
from benchd.quality import NEED_LABELS, Divergence, OutputFigures, OutputQuality, Quality

Line = tuple[str, str]
"""A label, and its words."""


def quality_lines(report: Report) -> list[Line]:
    """A model that was checked alone and is sound gets one line. A sweep's figures are left to its table."""
    if isinstance(report.result, SweepResult):
        return list(dict.fromkeys(_of_sweep(report, report.result)))
    found = (each.figure("quality") for each in headline_series(report.result))
    return [line for quality in found if quality for line in _of_run(report, quality)]


def remarks(result: SweepResult) -> list[str]:
    """For each run, its standing in a word or two."""
    marks = (
        {
            "failed": not run.result,
            "unfit": run.unfit,
            "best": result.has_best and at == result.best,
            "pareto": run.pareto,
        }
        for at, run in enumerate(result.runs)
    )
    return [", ".join(word for word, applies in each.items() if applies) for each in marks]


def _of_run(report: Report, quality: Quality) -> Iterator[Line]:
    yield "outputs", f"{_state(quality)}; {_scope(report, quality)}"
    if not (quality.identical or quality.broken) and (figures := _differences(quality)):
        yield "difference", figures
    if quality.accuracy is not None:
        yield "accuracy", _accuracy(quality)
    if len(quality.outputs) > 1 and (worst := _worst(quality)):
        own = "" if _differences(worst) == _differences(quality) else f": {_differences(worst)}"
        yield "worst", f"the output {worst.name!r}, of {len(quality.outputs):,}{own}"
    if quality.first_divergence:
        yield "diverges", _divergence(quality.first_divergence)
    yield from (("note", note) for note in quality.notes)


def _of_sweep(report: Report, result: SweepResult) -> Iterator[Line]:
    checked = [(run.label, run.result.quality) for run in result.runs if run.result and run.result.quality]
    if any(run.pareto for run in result.runs):
        yield "pareto", "no other fit run beats it in time, size, memory and quality at once"
    yield from (("outputs", _scope(report, quality)) for _, quality in checked)
    yield from (("unfit", f"{run.label}: {run.unfit}") for run in result.runs if run.unfit)
    for label, quality in checked:
        if quality.first_divergence:
            yield "diverges", f"{label}: {_divergence(quality.first_divergence)}"
    yield from (("note", note) for _, quality in checked for note in quality.notes)


def _state(quality: Quality) -> str:
    if not quality.finite:
        names = listing([repr(each.name) for each in quality.outputs if not each.finite])
        return f"{'BROKEN: ' if quality.broken else ''}NaN or infinity in {names}"
    if quality.empty:
        return f"no elements in {listing([repr(each.name) for each in quality.outputs if each.empty])}"
    return "identical" if quality.identical else "finite and not empty"


def _scope(report: Report, quality: Quality) -> str:
    against = f" against {quality.reference}" if quality.reference else ""
    if quality.source == "inputs":
        return f"checked{against} on the job's inputs"
    if quality.source == "random":
        return f"checked{against} on {counted(quality.samples, 'random sample')}"
    check = getattr(report.job.candidate if isinstance(report.job, CompareJob) else report.job, "check", None)
    names = (file.name for file in report.files if check and HASH_PREFIX + file.sha256 == check.dataset)
    return f"checked{against} on {counted(quality.samples, 'sample')} of {next(names, 'the dataset')}"


def _differences(figures: OutputFigures) -> str:
    parts = [
        f"{metric.label} {in_unit(value, metric.unit)}{' dB' if metric.unit == 'dB' else ''}"
        for metric in QUALITY_METRICS
        if metric.name not in NEED_LABELS and (value := getattr(figures, metric.name)) is not None
    ]
    if figures.max_abs_error is not None:
        parts.append(f"largest error {number(figures.max_abs_error)}")
    return ", ".join(parts)


def _accuracy(quality: Quality) -> str:
    own, theirs = percent(quality.accuracy), percent(quality.reference_accuracy)
    if quality.relative_accuracy is not None:
        return f"{own}, which is {percent(quality.relative_accuracy)} of the reference's {theirs}"
    return own if quality.reference_accuracy is None else f"{own}; the reference's is {theirs}"


def _worst(quality: Quality) -> OutputQuality | None:
    """The output with the most noise. Outputs that are not finite have been named already."""
    measured = [each for each in quality.outputs if each.cosine is not None and not each.identical]
    if not measured or not quality.finite:
        return None
    return min(measured, key=lambda each: (each.snr_db is not None, each.snr_db or 0))


def _divergence(found: Divergence) -> str:
    extent = "NaN or infinity" if found.snr_db is None else f"SNR {number(found.snr_db)} dB"
    return f"first at operator {found.index} ({found.type} {found.name!r}): {extent}"
