"""Which tips can apply to a plan, and the session that they need."""

from collections.abc import Set

from app import runtimes
from app.errors import RunError
from app.host.cpus import allowed_cpus
from app.measure.pipeline.plan import Plan
from app.runtimes.protocol import UNTIMED, Borrower, ExchangeLoader, Exchanger, Load, Phase, Session
from benchd.pipeline import Tip


def load_session(
    runtime: str, request: Load, plan: Plan, tips: Set[Tip], phase: Phase = UNTIMED
) -> tuple[Session, str | None]:
    """Returns the session and, if exchanging buffers was wanted but failed to load, the reason."""
    adapter, refusal = runtimes.adapter(runtime), None
    is_wanted = Tip.STATE in tips and any(not each.mismatch for each in plan.pairs)
    if is_wanted and isinstance(adapter, ExchangeLoader):
        try:
            return adapter.load_exchanging(request, phase), None
        except RunError as error:
            refusal = error.message
    return adapter.load(request, phase), refusal


def obstacles(plan: Plan, session: Session, refusal: str | None) -> dict[Tip, str]:
    """The tips that cannot apply, each with its reason. `session` and `refusal` come from `load_session`."""
    found = {}
    if not (plan.heads or any(each.steps for each in plan.inputs)):
        found[Tip.FACTS] = "no step needs a tensor's facts"
    if not (any(each.can_fuse for each in plan.inputs) or any(each.can_fuse for each in plan.outputs)):
        selected = (each.tensor.quantization for each in plan.outputs if each.selects)
        if any(each and len(each.scales) > 1 for each in selected):
            found[Tip.FUSION] = "under per-channel scales the integers are not in the values' order"
        else:
            found[Tip.FUSION] = "no step quantises, or selects among quantised values"
    if isinstance(session, Borrower):
        found[Tip.VIEWS] = "the runtime already takes and gives the host's arrays without a copy"
    elif session.hardware.holds_outputs:
        found[Tip.VIEWS] = "the tensors are in the device's memory"
    if refusal:
        found[Tip.STATE] = refusal
    elif not plan.pairs:
        found[Tip.STATE] = "the pipeline has no state"
    elif isinstance(session, Borrower):
        found[Tip.STATE] = (
            "on this device state passes through the host" if session.hardware.name else found[Tip.VIEWS]
        )
    elif all(each.mismatch for each in plan.pairs):
        found[Tip.STATE] = "no pair has one type and scale"
    elif not isinstance(session, Exchanger):
        found[Tip.STATE] = "only LiteRT exchanges buffers, and not with a delegate"
    elif not any(session.can_exchange(*each[:2]) for each in plan.pairs):
        found[Tip.STATE] = "the runtime gives the outputs another kind of buffer than the inputs"
    if plan.heads < 2:
        found[Tip.THREADS] = "there are not several heads to work on"
    elif len(allowed_cpus()) < 2:
        found[Tip.THREADS] = "there is only one CPU"
    return found
