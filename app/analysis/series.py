"""Any result as a list of measured things, for whatever treats them all alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from app.wording import told_apart
from benchd import CalibrateResult, CompareResult, LatencyResult, ScenarioResult, SweepResult
from benchd.compare import SIDES
from benchd.imports import ImportedRun, ImportResult
from benchd.reports import Result
from benchd.scenario_result import ModelResult
from benchd.sweep import Sweep


@dataclass(frozen=True)
class Series:
    label: str | None
    """None for a job's only one."""
    figures: LatencyResult | ImportedRun | ModelResult | None
    """None for a run that failed."""
    caveat: str | None = None
    """`simulated`, `emulated`, `software` or `imported`."""

    def figure(self, name: str) -> Any:
        if isinstance(self.figures, ModelResult) and name.endswith("_ms"):
            return getattr(self.figures.latency, name, None)
        if name == "delegated_share":
            return getattr(getattr(self.figures, "delegation", None), "share", None)
        return getattr(self.figures, name, None)

    @property
    def sample_count(self) -> int:
        return int(self.figure("iterations")) if self.figure("has_samples") else 0


def _measured(label: str | None, result: LatencyResult | None) -> Series:
    return Series(label, result, "software" if result and result.software else None)


def series_of(result: Result | None) -> list[Series]:
    if isinstance(result, ScenarioResult):
        used = [worker for worker in result.workers if worker.subgraphs_run]
        caveat = next(
            (name for name in ("emulated", "software") if any(getattr(worker, name) for worker in used)), None
        )
        caveat = "simulated" if result.simulated else caveat
        return [Series(model.graph, model, caveat) for model in result.models]
    if isinstance(result, SweepResult):
        return [_measured(run.label, run.result) for run in result.runs]
    if isinstance(result, CompareResult):
        return [_measured(side, getattr(result, side)) for side in SIDES]
    if isinstance(result, ImportResult):
        return [Series(run.label, run, "imported") for run in result.runs]
    return [_measured(None, None if isinstance(result, CalibrateResult) else result)]


def named_combinations(sweep: Sweep, names: Mapping[str, str]) -> list[dict[str, Any]]:
    """With each model by its name in `names`. Those of one name, as two builds have, get their position."""
    models = sweep.model and told_apart([names[ref] for ref in sweep.model])
    return sweep.model_copy(update={"model": models}).combinations()


def headline_series(result: Result | None) -> list[Series]:
    """Those that the job is about: of a comparison, only the candidate."""
    return series_of(result.candidate if isinstance(result, CompareResult) else result)
