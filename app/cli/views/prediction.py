from rich.console import RenderableType
from rich.text import Text

from app.cli.outcome import printable
from app.cli.views.parts import facts, table
from app.formats.numbers import number, percent
from benchd import Prediction


def view(prediction: Prediction, most_operators: int | None) -> list[RenderableType]:
    heaviest = sorted(prediction.operators, key=lambda each: -(each.predicted_us or float("inf")))
    rows = [
        [f"#{each.index} {each.type}", each.dtype, each.device, each.basis, number(each.predicted_us)]
        for each in heaviest[:most_operators]
    ]
    low, high = prediction.low_ms, prediction.high_ms
    ends = f"{number(low)} to {number(high)} ms" if high else f"{number(low)} ms or more"
    total = f"{number(prediction.predicted_ms)} ms"
    if prediction.unknown_operators:
        total += " without the unknown operators"
    notes = [
        ("predicted", f"{total}, not measured"),
        (
            "interval",
            f"{ends} ({prediction.confidence:.0%}, from {prediction.held_out} held-out errors)"
            if low
            else "none",
        ),
        ("coverage", f"{percent(prediction.coverage)} of {len(prediction.operators):,} operators"),
        *(("warning", warning.message) for warning in prediction.warnings),
    ]
    about = f"  prediction for {prediction.backend} in {prediction.pool}"
    return [
        Text.assemble((printable(prediction.model), "bold"), printable(about)),
        table(["operator", "data", "device", "basis", "µs"], rows, text_columns=4),
        facts(notes),
    ]
