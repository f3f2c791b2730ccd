"""How warm and how busy this machine is."""

import asyncio
import os
import sys

import psutil

from app.engine.machine import MIN_LOAD_WINDOW_S, LoadMeter
from benchd.machines import Vitals

_APART = "nvme", "drivetemp", "iwlwifi"
"""Their heat does not slow a processor."""


def read_vitals() -> Vitals:
    sensors = psutil.sensors_temperatures() if sys.platform == "linux" else {}
    found_c = [each.current for name in sensors if not name.startswith(_APART) for each in sensors[name]]
    return Vitals(temperature_c=max(found_c, default=None), load_average_1m=round(os.getloadavg()[0], 2))


async def others_cpu_pct() -> float | None:
    meter = LoadMeter()
    await asyncio.sleep(MIN_LOAD_WINDOW_S + 0.01)
    return meter.read().cpu_pct
