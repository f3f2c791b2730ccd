"""Times variants of one pipeline against each other, in short turns in one process. A variant is a set of tips."""

import functools
import math
import random
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.analysis.statistics import median_interval
from app.host.cpus import confine
from app.host.messages import Progress
from app.host.processes import Parent
from app.measure import loading, outputs
from app.measure.pipeline.loop import Loop, explaining_step_errors
from app.measure.pipeline.plan import Plan
from app.measure.pipeline.tensors import Array
from app.measure.pipeline.tips import load_session, obstacles
from app.measure.profiling.load_spec import LoadSpec
from app.measure.timing import Extent, time_runs
from app.runtimes.protocol import Exchanger
from benchd import Device
from benchd.catalog import State
from benchd.pipeline import Io, IoComparison, Medians, Pipeline, Tip

_Variant = frozenset[Tip]
_NAIVE: _Variant = frozenset()
_CHOOSING_S, _COMPARING_S, _CHECKING_S = 1, 3, 4
_MIN_ROUNDS, _MAX_ROUNDS = 6, 400
_TURN_MS, _SLOW_MS, _MAX_TURN_STEPS = 2, 50, 16
_MAX_CHECKED_STEPS = 100
_LOAD_BIAS = 0.05
"""Two loaded copies of one model differ by up to about this share, however long they are timed."""
_MIN_EXCHANGE_SAVING = 0.005
_TOLERANCE = outputs.Tolerance(absolute=1e-6, relative=1e-5)


class Saving(NamedTuple):
    median_ms: float
    interval_ms: tuple[float, float] | None


@dataclass
class TuningResult:
    tips: _Variant
    reasons: dict[Tip, str] = field(default_factory=dict)
    """Why each other tip is not used."""
    savings: dict[Tip, Saving] = field(default_factory=dict)
    comparison: IoComparison | None = None


def without_tuning(pipeline: Pipeline) -> TuningResult | None:
    """Returns the tips if the job already decides them, or None if they must be chosen by timing."""
    if pipeline.io == Io.COMPARE or (pipeline.io == Io.OPTIMIZED and pipeline.tips is None):
        return None
    return TuningResult(frozenset(pipeline.tips or ()))


def choose_optimizations(parent: Parent, pipeline: Pipeline, plan: Plan, load_spec: LoadSpec) -> TuningResult:
    confine(load_spec.cpus)
    runtime, request, model_inputs = load_spec.runtime, load_spec.request, load_spec.input_sets[0]
    parent.send(
        Progress(0, "trying the tips", "name the `tips` to use, raise `timeout_s`, or try another `fill`")
    )
    exchanging, refusal = load_session(runtime, request, plan, {Tip.STATE})
    separate_sessions = request.device == Device.CPU and isinstance(exchanging, Exchanger)
    plain = load_session(runtime, request, plan, _NAIVE)[0] if separate_sessions else exchanging
    for session in {plain, exchanging}:
        loading.feed(session, model_inputs)
    if separate_sessions:
        try:
            if loading.outgrows(plain, exchanging):
                exchanging = plain
                refusal = "an output grows while the model runs, so no buffer would hold it"
            else:
                exchanging.invoke()
        except RuntimeError as error:
            exchanging = plain
            refusal = f"LiteRT's compiled model, which alone exchanges buffers, fails ({error})"
    reasons = obstacles(plan, exchanging, refusal)
    possible = frozenset(Tip).difference(reasons)

    @functools.cache
    def loop(variant: _Variant) -> Loop:
        """Variants share a session where they can, because each loaded copy has a slightly different speed."""
        return Loop(exchanging if Tip.STATE in variant else plain, model_inputs, plan, variant)

    with loading.running(), explaining_step_errors():
        timer = _VariantTimer(loop)
        tuned = TuningResult(
            possible if pipeline.tips is None else possible.intersection(pipeline.tips), reasons
        )
        if pipeline.tips is None and possible:
            _drop_unhelpful_tips(timer, tuned)
        if pipeline.io == Io.COMPARE:
            parent.send(Progress(0, "comparing naive and optimized", "raise `timeout_s`"))
            _compare(timer, tuned, possible, model_inputs.facts.state != State.RESOURCE_VARIABLES)
    return tuned


class _VariantTimer:
    def __init__(self, loop: Callable[[_Variant], Loop]) -> None:
        self.loop = loop
        self._on_device = loop(_NAIVE).session.hardware.holds_outputs
        """If true, the cost of a transfer can appear in any stage."""
        self.step_ms = float(self._steps(loop(_NAIVE), 2)[-1].sum())
        self.rounds_ms: dict[_Variant, NDArray[np.float64]] = {}

    def _steps(self, loop: Loop, count: int) -> NDArray[np.float64]:
        if loop.decoder:
            loop.restart()
        time_runs(loop.step, Extent.exactly(count), before_each=[loop.between_steps])
        return loop.take_ms()

    def _turn(self, loop: Loop) -> NDArray[np.float64]:
        """Skips the first step if it is quick (other variants have used the caches) or if it reads the prompt."""
        skipped = 1 if self.step_ms < _SLOW_MS or loop.decoder else 0
        count = min(math.ceil(_TURN_MS / self.step_ms), _MAX_TURN_STEPS)
        stages_ms: NDArray[np.float64] = np.median(self._steps(loop, skipped + count)[skipped:], axis=0)
        return stages_ms

    def run(self, variants: Iterable[_Variant], budget_s: float) -> None:
        turns: dict[_Variant, list[NDArray[np.float64]]] = {variant: [] for variant in variants}
        order, chance, until = list(turns), random.Random(0), time.perf_counter() + budget_s
        for variant in order:
            self._turn(self.loop(variant))
        for rounds in range(1, _MAX_ROUNDS + 1):
            chance.shuffle(order)
            for variant in order:
                turns[variant].append(self._turn(self.loop(variant)))
            if rounds >= _MIN_ROUNDS and time.perf_counter() > until:
                break
        self.rounds_ms = {variant: np.array(each) for variant, each in turns.items()}

    def saving(self, without: _Variant, variant: _Variant) -> Saving:
        """If both variants share a session, inference is left out: it is the same, and would only add noise."""
        separate_sessions = self.loop(without).session is not self.loop(variant).session
        counts_inference = separate_sessions or self._on_device
        differences_ms = (self.rounds_ms[without] - self.rounds_ms[variant]) @ [1, int(counts_inference), 1]
        bias_ms = _LOAD_BIAS * self.medians(variant).invoke_ms if separate_sessions else 0
        ends = median_interval(differences_ms)
        return Saving(float(np.median(differences_ms)), ends and (ends[0] - bias_ms, ends[1] + bias_ms))

    def medians(self, variant: _Variant) -> Medians:
        before, invoke, after = np.median(self.rounds_ms[variant], axis=0)
        whole = np.median(self.rounds_ms[variant].sum(axis=1))
        return Medians(preprocess_ms=before, invoke_ms=invoke, postprocess_ms=after, whole_ms=whole)


def _helps(timer: _VariantTimer, tip: Tip, without: _Variant, variant: _Variant) -> bool:
    """Whether to keep a tip. Exchanging buffers changes the runtime's call, so it needs a clear gain."""
    median_ms, interval_ms = timer.saving(without, variant)
    low_ms, high_ms = interval_ms or (median_ms, median_ms)
    if tip == Tip.STATE:
        before, after = timer.medians(without), timer.medians(variant)
        return (
            median_ms > 0
            and before.postprocess_ms - after.postprocess_ms > _MIN_EXCHANGE_SAVING * after.invoke_ms
        )
    return low_ms > 0 if tip == Tip.THREADS else high_ms >= 0


def _drop_unhelpful_tips(timer: _VariantTimer, tuned: TuningResult) -> None:
    """Tries the tips with the largest effect first. The others cost microseconds, too little to see in a slow step."""
    groups = [{Tip.STATE, Tip.THREADS}]
    if timer.step_ms < _SLOW_MS:
        groups.append({Tip.FACTS, Tip.VIEWS, Tip.FUSION})
    for group in groups:
        if not (tried := (everything := tuned.tips) & group):
            continue
        timer.run([everything, *(everything - {tip} for tip in tried)], _CHOOSING_S / 2)
        for tip in (each for each in tried if not _helps(timer, each, everything - {each}, everything)):
            tuned.tips -= {tip}
            tuned.reasons[tip] = "beside the other tips, it was not measured to shorten the step"


def _compare(timer: _VariantTimer, tuned: TuningResult, possible: _Variant, can_restart: bool) -> None:
    alone = {tip: frozenset({tip}) for tip in possible}
    variants = dict.fromkeys([_NAIVE, tuned.tips, *alone.values()])
    plan = timer.loop(_NAIVE).plan
    affordable = int(1000 * _CHECKING_S / timer.step_ms)
    steps = min(max(affordable, 3), _MAX_CHECKED_STEPS) if plan.pairs or plan.decode else 2
    expected = _observed(timer.loop(_NAIVE), steps)
    agree = all(_agree(expected, _observed(timer.loop(variant), steps)) for variant in variants if variant)
    timer.run(variants, _COMPARING_S)
    tuned.savings = {tip: timer.saving(_NAIVE, variant) for tip, variant in alone.items()}
    saving = timer.saving(_NAIVE, tuned.tips)
    tuned.comparison = IoComparison(
        naive=timer.medians(_NAIVE),
        optimized=timer.medians(tuned.tips),
        saving_ms=saving.median_ms,
        saving_interval_ms=saving.interval_ms,
        rounds=len(timer.rounds_ms[_NAIVE]),
        outputs_agree=agree if can_restart else None,
        steps_checked=steps,
    )


def _observed(loop: Loop, steps: int) -> list[Array]:
    """Each step's results, and the state after the last."""
    loop.restart()
    return [each for at in range(steps) for each in loop.observed_step(with_state=at == steps - 1)]


def _agree(ours: list[Array], theirs: list[Array]) -> bool:
    return all(outputs.compare(*pair, _TOLERANCE).agrees for pair in zip(ours, theirs, strict=True))
