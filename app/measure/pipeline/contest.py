"""Sets ways of running one pipeline against each other, in short turns in one process."""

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
from app.measure.pipeline import tips as tipping
from app.measure.pipeline.loop import Loop, stepping
from app.measure.pipeline.plan import Plan
from app.measure.pipeline.tensors import Array
from app.measure.profiling.load_spec import LoadSpec
from app.measure.timing import Extent, time_runs
from app.runtimes.protocol import Exchanger
from benchd import Device
from benchd.catalog import State
from benchd.pipeline import Io, IoComparison, Medians, Pipeline, Tip

_Way = frozenset[Tip]
_NAIVE: _Way = frozenset()
_CHOOSING_S, _COMPARING_S, _CHECKING_S = 1, 3, 4
_MIN_ROUNDS, _MAX_ROUNDS = 6, 400
_TURN_MS, _SLOW_MS, _LONGEST_TURN = 2, 50, 16
_MOST_CHECKED = 100
_LOAD_BIAS = 0.05
"""Two loaded copies of one model differ by up to about this share, however long they are timed."""
_WORTH_EXCHANGING = 0.005
_TOLERANCE = outputs.Tolerance(absolute=1e-6, relative=1e-5)


class Saving(NamedTuple):
    median_ms: float
    interval_ms: tuple[float, float] | None


@dataclass
class Findings:
    tips: _Way
    reasons: dict[Tip, str] = field(default_factory=dict)
    """Why the others are left off."""
    savings: dict[Tip, Saving] = field(default_factory=dict)
    comparison: IoComparison | None = None


def settled(pipeline: Pipeline) -> Findings | None:
    """None where it takes a contest."""
    if pipeline.io == Io.COMPARE or (pipeline.io == Io.OPTIMIZED and pipeline.tips is None):
        return None
    return Findings(frozenset(pipeline.tips or ()))


def hold(parent: Parent, pipeline: Pipeline, plan: Plan, load_spec: LoadSpec) -> Findings:
    confine(load_spec.cpus)
    runtime, request, model_inputs = load_spec.runtime, load_spec.request, load_spec.input_sets[0]
    parent.send(
        Progress(0, "trying the tips", "name the `tips` to use, raise `timeout_s`, or try another `fill`")
    )
    exchanging, refusal = tipping.load(runtime, request, plan, {Tip.STATE})
    is_apart = request.device == Device.CPU and isinstance(exchanging, Exchanger)
    plain = tipping.load(runtime, request, plan, _NAIVE)[0] if is_apart else exchanging
    for session in {plain, exchanging}:
        loading.feed(session, model_inputs)
    if is_apart:
        try:
            exchanging.invoke()
        except RuntimeError as error:
            exchanging, refusal = (
                plain,
                f"LiteRT's compiled model, which alone exchanges buffers, fails ({error})",
            )
    reasons = tipping.obstacles(plan, exchanging, refusal)
    possible = frozenset(Tip).difference(reasons)

    @functools.cache
    def loop(way: _Way) -> Loop:
        """Ways share a session wherever they can, since each loaded copy has a speed of its own."""
        return Loop(exchanging if Tip.STATE in way else plain, model_inputs, plan, way)

    with loading.running(), stepping():
        arena = _Arena(loop)
        found = Findings(possible if pipeline.tips is None else possible.intersection(pipeline.tips), reasons)
        if pipeline.tips is None and possible:
            _leave_off_what_slows(arena, found)
        if pipeline.io == Io.COMPARE:
            parent.send(Progress(0, "comparing naive and optimized", "raise `timeout_s`"))
            _compare(arena, found, possible, model_inputs.facts.state != State.RESOURCE_VARIABLES)
    return found


class _Arena:
    def __init__(self, loop: Callable[[_Way], Loop]) -> None:
        self.loop = loop
        self._on_device = loop(_NAIVE).session.hardware.holds_outputs
        """Then a transfer may be paid in any stage."""
        self.step_ms = float(self._steps(loop(_NAIVE), 2)[-1].sum())
        self.rounds_ms: dict[_Way, NDArray[np.float64]] = {}

    def _steps(self, loop: Loop, count: int) -> NDArray[np.float64]:
        if loop.decoder:
            loop.restart()
        time_runs(loop.step, Extent.exactly(count), before_each=[loop.between_steps])
        return loop.take_ms()

    def _turn(self, loop: Loop) -> NDArray[np.float64]:
        """A first step is left out where it is quick, as the others have had the caches, or takes the prompt."""
        spare = self.step_ms < _SLOW_MS or bool(loop.decoder)
        count = min(math.ceil(_TURN_MS / self.step_ms), _LONGEST_TURN)
        stages_ms: NDArray[np.float64] = np.median(self._steps(loop, spare + count)[spare:], axis=0)
        return stages_ms

    def run(self, ways: Iterable[_Way], budget_s: float) -> None:
        turns: dict[_Way, list[NDArray[np.float64]]] = {way: [] for way in ways}
        order, chance, until = list(turns), random.Random(0), time.monotonic() + budget_s
        for way in order:
            self._turn(self.loop(way))
        for rounds in range(1, _MAX_ROUNDS + 1):
            chance.shuffle(order)
            for way in order:
                turns[way].append(self._turn(self.loop(way)))
            if rounds >= _MIN_ROUNDS and time.monotonic() > until:
                break
        self.rounds_ms = {way: np.array(each) for way, each in turns.items()}

    def saving(self, without: _Way, way: _Way) -> Saving:
        """On one session the inference is the same, and would only add its noise."""
        is_apart = self.loop(without).session is not self.loop(way).session
        differences_ms = (self.rounds_ms[without] - self.rounds_ms[way]) @ [1, is_apart or self._on_device, 1]
        bias_ms, ends = _LOAD_BIAS * self.medians(way).invoke_ms * is_apart, median_interval(differences_ms)
        return Saving(float(np.median(differences_ms)), ends and (ends[0] - bias_ms, ends[1] + bias_ms))

    def medians(self, way: _Way) -> Medians:
        before, invoke, after = np.median(self.rounds_ms[way], axis=0)
        whole = np.median(self.rounds_ms[way].sum(axis=1))
        return Medians(preprocess_ms=before, invoke_ms=invoke, postprocess_ms=after, whole_ms=whole)


def _helps(arena: _Arena, tip: Tip, without: _Way, way: _Way) -> bool:
    """An exchange changes the runtime's call, so its gain must not be a matter of chance."""
    median_ms, interval_ms = arena.saving(without, way)
    low_ms, high_ms = interval_ms or (median_ms, median_ms)
    if tip == Tip.STATE:
        before, after = arena.medians(without), arena.medians(way)
        return (
            median_ms > 0
            and before.postprocess_ms - after.postprocess_ms > _WORTH_EXCHANGING * after.invoke_ms
        )
    return low_ms > 0 if tip == Tip.THREADS else high_ms >= 0


def _leave_off_what_slows(arena: _Arena, found: Findings) -> None:
    """Those that change most go first. The others cost microseconds at worst, which a slow step cannot show."""
    groups = [{Tip.STATE, Tip.THREADS}] + [{Tip.FACTS, Tip.VIEWS, Tip.FUSION}] * (arena.step_ms < _SLOW_MS)
    for group in groups:
        if not (tried := (everything := found.tips) & group):
            continue
        arena.run([everything, *(everything - {tip} for tip in tried)], _CHOOSING_S / 2)
        for tip in (each for each in tried if not _helps(arena, each, everything - {each}, everything)):
            found.tips -= {tip}
            found.reasons[tip] = "beside the other tips, it was not measured to shorten the step"


def _compare(arena: _Arena, found: Findings, possible: _Way, can_restart: bool) -> None:
    alone = {tip: frozenset({tip}) for tip in possible}
    ways = dict.fromkeys([_NAIVE, found.tips, *alone.values()])
    plan = arena.loop(_NAIVE).plan
    steps = (
        min(max(int(1000 * _CHECKING_S / arena.step_ms), 3), _MOST_CHECKED)
        if plan.pairs or plan.decode
        else 2
    )
    expected = _observed(arena.loop(_NAIVE), steps)
    agree = all(_agree(expected, _observed(arena.loop(way), steps)) for way in ways if way)
    arena.run(ways, _COMPARING_S)
    found.savings = {tip: arena.saving(_NAIVE, way) for tip, way in alone.items()}
    saving = arena.saving(_NAIVE, found.tips)
    found.comparison = IoComparison(
        naive=arena.medians(_NAIVE),
        optimized=arena.medians(found.tips),
        saving_ms=saving.median_ms,
        saving_interval_ms=saving.interval_ms,
        rounds=len(arena.rounds_ms[_NAIVE]),
        outputs_agree=agree if can_restart else None,
        steps_checked=steps,
    )


def _observed(loop: Loop, steps: int) -> list[Array]:
    """Each step's results, and the state after the last."""
    loop.restart()
    return [each for at in range(steps) for each in loop.observed_step(with_state=at == steps - 1)]


def _agree(ours: list[Array], theirs: list[Array]) -> bool:
    return all(outputs.compare(*pair, _TOLERANCE).agrees for pair in zip(ours, theirs, strict=True))
