"""What a pipeline adds to a latency result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.analysis.statistics import summarise
from app.measure.pipeline.contest import Findings
from app.measure.pipeline.loop import Loop
from app.measure.pipeline.plan import InputPlan, Plan, in_words
from benchd import LatencyResult, Notice
from benchd.inputs import Feed
from benchd.pipeline import Before, Io, PipelineResult, Stages, Tip, TipResult


def with_pipeline(
    result: LatencyResult, io: Io, loop: Loop, findings: Findings, stages_ms: NDArray[np.float64]
) -> LatencyResult:
    plan, unasked = loop.plan, "`io` is naive" if io == Io.NAIVE else "it is not among the job's `tips`"
    reasons = {tip: findings.reasons.get(tip, unasked) for tip in Tip if tip not in loop.tips}
    routes = loop.handover.routes(reasons.get(Tip.STATE))
    roles = _roles(plan)
    pipeline = PipelineResult(
        io=io,
        preprocess=[
            in_words(each.tensor, list(each.steps.values()), roles.get(each.position, "write"))
            for each in plan.inputs
        ],
        postprocess=[in_words(each.tensor, list(each.steps.values()), "read") for each in plan.outputs],
        state=routes,
        tips=[
            TipResult(
                tip=tip,
                applied=tip in loop.tips,
                reason=reasons.get(tip),
                saving_ms=(saving := findings.savings.get(tip)) and saving.median_ms,
                saving_interval_ms=saving and saving.interval_ms,
            )
            for tip in Tip
        ],
        decode=loop.decoder.result(stages_ms.sum(axis=1)) if loop.decoder else None,
        comparison=findings.comparison,
    )
    leaves_the_runtime = bool(plan.outputs) or any(each.copied for each in routes)
    update: dict[str, Any] = {
        "stages": Stages.model_validate(
            dict(zip(Stages.model_fields, map(summarise, stages_ms.T), strict=True))
        ),
        "pipeline": pipeline,
        "feeds": _feeds(result.feeds, plan),
        "outputs_reused": result.outputs_reused and (Tip.VIEWS in loop.tips or not leaves_the_runtime),
        "outputs_on_device": result.outputs_on_device and not leaves_the_runtime,
    }
    return result.model_copy(update=update)


def _roles(plan: Plan) -> dict[int, str]:
    return {at: f"the decode loop's {role}" for at, role in plan.decode.roles.items()} if plan.decode else {}


def _feeds(feeds: Sequence[Feed], plan: Plan) -> list[Feed]:
    def made(each: InputPlan) -> str | None:
        if each.is_image:
            return "the job's image" if feeds[each.position].source == "image" else "a frame of seeded noise"
        return next((f"a {op}" for op in (Before.CONSTANT, Before.MASK) if op in each.steps), None)

    words = {each.position: f"{what}, through the pipeline" for each in plan.inputs if (what := made(each))}
    words |= {each.input: f"state, at first {feeds[each.input].values}" for each in plan.pairs}
    words |= _roles(plan)
    return [
        each.model_copy(update={"source": "pipeline", "values": words[at]}) if at in words else each
        for at, each in enumerate(feeds)
    ]


def doubts(result: LatencyResult) -> list[Notice]:
    comparison = result.pipeline and result.pipeline.comparison
    if not comparison or comparison.outputs_agree is not False:
        return []
    message = (
        "naive and optimized gave different results, so the savings do not hold; if the model draws random"
        " numbers that is the cause, or else try each of the `tips` alone"
    )
    return [Notice(code="outputs_differ", message=message)]
