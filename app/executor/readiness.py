"""Waits, within a limit, for a machine to cool and fall quiet."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from app.host.messages import Progress
from app.settings import Settings
from benchd import Notice

Reading = Callable[[], Awaitable[tuple[float | None, float | None]]]
"""The temperature, and the share of the CPUs that other processes take."""


async def settle(
    settings: Settings, read: Reading, tell: Callable[[Progress], None], pause_s: float = 0.5
) -> list[Notice]:
    """Returns a warning if the time ran out."""
    deadline = time.monotonic() + settings.settle_s
    while settings.settle_s:
        temperature_c, busy_pct = await read()
        if temperature_c is not None and temperature_c >= settings.cool_below_c:
            stage, fix = "cool", "improve its cooling, or raise BENCHD_COOL_BELOW_C"
            state = f"was at {temperature_c:.0f} °C"
        elif busy_pct is not None and busy_pct >= settings.quiet_below_pct:
            stage, fix = "fall quiet", "stop what else runs on it"
            state = f"gave {busy_pct:.0f}% of its CPUs to other processes"
        else:
            break
        if time.monotonic() >= deadline:
            message = f"after {settings.settle_s:g} s the machine still {state}, so times may be high; {fix}"
            return [Notice(code="not_settled", message=message)]
        tell(Progress(0, f"waiting for the machine to {stage}"))
        await asyncio.sleep(pause_s)
    return []
