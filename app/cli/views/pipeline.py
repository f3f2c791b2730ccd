from collections import Counter
from collections.abc import Sequence

from rich.console import RenderableType

from app.cli.views.parts import facts, table
from app.formats.numbers import number
from benchd.pipeline import IoComparison, PipelineResult

_MOST_LINES = 6


def _lines(lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    return "\n".join([*lines[:_MOST_LINES], *more])


def _saving(saving_ms: float | None, interval_ms: tuple[float, float] | None) -> list[str]:
    return [number(saving_ms), " to ".join(map(number, interval_ms or ())) or "-"]


def _comparison(found: IoComparison) -> RenderableType:
    rows = [[name, *(number(each) for _, each in getattr(found, name))] for name in ("naive", "optimized")]
    return table(["median ms, in turns", "preprocess", "invoke", "postprocess", "whole"], rows)


def view(result: PipelineResult) -> list[RenderableType]:
    notes = [("io", result.io), ("before", _lines(result.preprocess)), ("after", _lines(result.postprocess))]
    if result.state:
        ways = Counter(f"copied, as {each.reason}" if each.copied else "not copied" for each in result.state)
        pairs = _lines([f"{each.output} to {each.input} (by {each.matched_by})" for each in result.state])
        notes.append(("state", "\n".join([pairs, *(f"{count} {way}" for way, count in ways.items())])))
    if decode := result.decode:
        first, rate = number(decode.time_to_first_token_ms), number(decode.tokens_per_s)
        words = f"first token in {first} ms, then {rate} a second"
        notes.append(
            ("decode", f"{words}; a prompt of {len(decode.prompt)}, and {len(decode.tokens)} tokens")
        )
    if not (found := result.comparison):
        return [facts([*notes, ("tips", ", ".join(result.applied) or "none")])]
    verdict = {True: "agree", False: "DIFFER", None: "cannot be compared"}[found.outputs_agree]
    notes.append(("outputs", f"{verdict}, over {found.steps_checked} steps"))
    rows = [
        [
            each.tip,
            "yes" if each.applied else f"no: {each.reason}",
            *_saving(each.saving_ms, each.saving_interval_ms),
        ]
        for each in result.tips
    ]
    rows.append(["together", "", *_saving(found.saving_ms, found.saving_interval_ms)])
    return [
        facts(notes),
        _comparison(found),
        table(["tip", "applied", "saves ms", "95% interval"], rows, text_columns=2),
    ]
