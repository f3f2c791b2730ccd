"""How warm and how busy this machine is."""

import asyncio

from app.host.machine import MIN_LOAD_WINDOW_S, LoadMeter, load_average_1m
from app.host.sensors import hottest_c
from benchd.machines import Vitals


def read_vitals() -> Vitals:
    load = load_average_1m()
    return Vitals(temperature_c=hottest_c(), load_average_1m=None if load is None else round(load, 2))


async def others_cpu_pct() -> float | None:
    meter = LoadMeter()
    await asyncio.sleep(MIN_LOAD_WINDOW_S + 0.01)
    return meter.read().cpu_pct
