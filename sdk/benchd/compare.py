"""The compare job: is the candidate slower than the baseline? docs/compare.md has the method."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationInfo

from benchd.catalog import Notice
from benchd.errors import InvalidJobError
from benchd.fields import Choice, Label, Number, Positive, RefText, Spec, Tags, quote, sparse_field
from benchd.inputs import pins
from benchd.jobs import BaseJob, Kind, Limits, Ref
from benchd.latency import LatencyJob, LatencyResult, Measurement
from benchd.wording import change, change_interval, counted, is_large

SIDES = "baseline", "candidate"
CONFIDENCE = 0.99
FIRST_TOKEN, DECODING = "time_to_first_token_ms", "inter_token_p50_ms"
TOKEN_FIGURES = {FIRST_TOKEN: "the first token", DECODING: "decoding"}
"""A comparison of two language models judges each against `threshold_pct`."""


class Side(Measurement):
    """A latency job's own fields. `profiling_level` has no effect, nor has `iterations` beside a baseline."""

    model: RefText

    def job(self) -> LatencyJob:
        return LatencyJob(**dict(self))

    @classmethod
    def of(cls, job: "LatencyJob | Side") -> Self:
        """A field that the job leaves unset stays so, and a candidate can then inherit it."""
        return cls(
            **{field: getattr(job, field) for field in cls.model_fields if field in job.model_fields_set}
        )

    def refs(self, side: str) -> list[Ref]:
        return [Ref("model", f"{side}.model", self.model), *self.file_refs(f"{side}.")]


class ByReport(Spec):
    report: Label


class Latest(Spec):
    name: Label | None = Field(None, description="Default: this job's.")
    tags: Tags = {}


class ByLatest(Spec):
    """The pool's latest latency job that succeeded, or comparison that passed."""

    latest: Latest


def _as_side(value: Any, info: ValidationInfo) -> Any:
    """The keys choose the form, so that a mistake gets one message and not three."""
    if isinstance(value, BaseModel):
        return Side.of(value) if isinstance(value, LatencyJob) else value
    value = {"model": value} if isinstance(value, str) else value
    keys = value if isinstance(value, dict) and info.field_name == "baseline" else {}
    form = ByReport if "report" in keys else ByLatest if "latest" in keys else Side
    return form.model_validate(value, context=info.context)


class Thresholds(Limits):
    """By how many percent each figure may grow. Memory and load time are judged against their noise."""

    model_bytes: Number | None = sparse_field(None, ge=0, le=100_000)
    peak_rss_bytes: Number | None = sparse_field(None, gt=0, le=100_000)
    load_ms: Number | None = sparse_field(None, gt=0, le=100_000)


class GateSettings(Spec):
    """What a comparison and a suite share. An agent of an older release refuses a key that it lacks."""

    threshold_pct: Positive = Field(2, le=1000, description="The least slowdown that is a regression.")
    thresholds_pct: Thresholds = sparse_field(Thresholds())
    max_time_s: Positive = Field(60, le=86_400, description="For the measuring.")
    allow_missing_baseline: bool = False
    inherit: bool = sparse_field(
        True, "The candidate takes a stored baseline's settings and budgets, unless it has its own."
    )


class CompareJob(GateSettings, BaseJob):
    """Runs both sides in turns, over fresh pairs of processes, until the verdict is clear."""

    kind: Literal[Kind.COMPARE] = Kind.COMPARE
    baseline: Annotated[Side | ByReport | ByLatest, BeforeValidator(_as_side)]
    candidate: Annotated[Side, BeforeValidator(_as_side)]
    confidence: Number = sparse_field(
        CONFIDENCE, "The chance that all of the job's intervals hold the truth.", ge=0.9, le=0.999999
    )
    baseline_report: Label | None = Field(None, description="Filled in: the report that gave the baseline.")

    @property
    def sides(self) -> dict[str, Side]:
        """The candidate first. A baseline counts once it has been looked up."""
        return {name: side for name in reversed(SIDES) if isinstance(side := getattr(self, name), Side)}

    def refs(self) -> list[Ref]:
        return [ref for name, side in self.sides.items() for ref in side.refs(name)]

    def check_distinct(self, found: Mapping[Ref, object]) -> None:
        """A path counts as its base name, so two refs can come to one file, and the gate would open."""
        refs = [side.refs(name)[0] for name, side in self.sides.items()]
        named = {ref.text: found[ref] for ref in refs if ref.sha256 is None and ref in found}
        if len(named) == len(SIDES) and len(set(named.values())) == 1:
            raise InvalidJobError(
                f"baseline.model: {' and '.join(map(quote, named))} both come to one file; send each side's"
                " file, or name a stored one by its hash"
            )

    def with_external_data(self, locations: Mapping[Ref, Mapping[str, str]]) -> Self:
        sides = {
            name: side.with_weights({ref: locations[ref] for ref in side.refs(name) if ref in locations})
            for name, side in self.sides.items()
        }
        return self.model_copy(update=sides)

    def pinned(self, hashes: Mapping[Ref, str]) -> Self:
        sides = {}
        for name, side in self.sides.items():
            own = {ref: hashes[ref] for ref in side.refs(name) if ref in hashes}
            model = pins(own, "model").get(side.model, side.model)
            sides[name] = side.with_files_pinned(own).model_copy(update={"model": model})
        return self.model_copy(update=sides)


class Verdict(Choice):
    REGRESSED = "regressed"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no_baseline"

    @property
    def passes(self) -> bool | None:
        return {Verdict.REGRESSED: False, Verdict.INCONCLUSIVE: None}.get(self, True)


class OperatorChange(BaseModel):
    """Its times are estimates: the operator's share of that side's median."""

    operator: str
    baseline_us: float | None = Field(description="Null if it was added.")
    candidate_us: float | None = Field(description="Null if it was removed.")
    difference: str | None = Field(description="In the shapes and types that it reads.")

    def in_words(self) -> str:
        change_us = (self.candidate_us or 0) - (self.baseline_us or 0)
        return f"{change_us:+,.{0 if abs(change_us) >= 10 else 1}f} µs {self.operator}"


class Cause(Notice):
    operators: list[int] = Field([], description="In the candidate; for removed ones, in the baseline.")
    change_us: float | None = sparse_field(None, "What those operators add to a run's time.")
    changes: list[OperatorChange] = sparse_field([], "Up to 100 of them, the largest change in time first.")


class Change(BaseModel):
    """Of a figure that has a threshold and varies from run to run."""

    change_pct: float
    interval_pct: tuple[float, float] | None
    verdict: Verdict


class CompareResult(BaseModel):
    verdict: Verdict
    change_pct: float | None = Field(description="Above 0, the candidate is slower.")
    interval_pct: tuple[float, float] | None = Field(description="Null with too few pairs.")
    confidence: float
    threshold_pct: float
    pairs: int
    pair_changes_pct: list[float] = Field(description="Each pair's own, in order.")
    pair_runs: list[int] = Field(description="How many of each side's `iteration_ms` belong to each pair.")
    measured_s: float
    needed_time_s: float | None = Field(
        description="If inconclusive, an estimate of the `max_time_s` for a verdict."
    )
    baseline: LatencyResult | None
    candidate: LatencyResult
    causes: list[Cause]
    changes: dict[str, Change] = Field(
        {}, description="By the figure's name: those in `thresholds_pct`, and a language model's two times."
    )
    figure: str | None = sparse_field(
        None, "Of a language model's two times, the one that `change_pct` and the pairs' changes are about."
    )
    same_file: bool = Field(
        False, description="Nothing ran, and `candidate` has the baseline's stored figures."
    )

    @classmethod
    def without_pairs(
        cls, job: CompareJob, verdict: Verdict, candidate: LatencyResult, *, same_file: bool = False
    ) -> Self:
        return cls(
            verdict=verdict,
            change_pct=0 if same_file else None,
            interval_pct=None,
            confidence=job.confidence,
            threshold_pct=job.threshold_pct,
            pairs=0,
            pair_changes_pct=[],
            pair_runs=[],
            measured_s=0,
            needed_time_s=None,
            baseline=None,
            candidate=candidate,
            causes=[],
            same_file=same_file,
        )

    def _change_in_words(self, change_pct: float, interval_pct: tuple[float, float] | None) -> str:
        words = change(change_pct)
        words = f"is {words} the baseline's" if is_large(change_pct) else f"differs by {words}"
        if not interval_pct:
            return words
        return f"{words} ({100 * self.confidence:.6g}% interval {change_interval(interval_pct, change_pct)})"

    def in_words(self) -> str:
        if self.same_file:
            return "the candidate is the same file as its baseline, so it was not run"
        if self.change_pct is None:
            return "there is no baseline, so the candidate was only measured"
        verdict = "broken outputs" if self.candidate.is_broken else self.verdict
        subject = TOKEN_FIGURES.get(self.figure or "")
        words = f"{verdict}: the candidate's time{f' for {subject}' if subject else ''} "
        words += self._change_in_words(self.change_pct, self.interval_pct)
        for name in (TOKEN_FIGURES.keys() & self.changes.keys()) - {self.figure}:
            other = self.changes[name]
            words += f", and for {TOKEN_FIGURES[name]} {self._change_in_words(other.change_pct, other.interval_pct)}"
        words += f" over {counted(self.pairs, 'pair')}, against a threshold of {self.threshold_pct:g}%"
        if self.verdict != Verdict.INCONCLUSIVE:
            return words
        if self.needed_time_s is None:
            return f"{words}; no time in reach would tell, so use a quieter machine or another threshold"
        about = "about" if self.interval_pct else "at least"
        return f"{words}; a verdict needs a `max_time_s` of {about} {self.needed_time_s:,.0f}"
