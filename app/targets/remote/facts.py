"""Reads a phone's hardware, temperature and battery."""

import re
from collections import defaultdict
from typing import NamedTuple

from app.host.sensors import is_plausible
from app.targets.remote.adb import Adb
from benchd import Machine, __version__
from benchd.machines import Vitals
from benchd.reports import BackgroundLoad, Phone, PhoneCluster

_CPUS = "/sys/devices/system/cpu"
_NUMBER = r"\d+(?:\.\d+)?"
_IN_DEGREES = {"0", "1", "2", "3", "9", "10", "13"}
"""Android's sensor types for the CPU, GPU, battery, skin, NPU, TPU and chip. Some others give volts."""


def _first(pattern: str, text: str) -> str | None:
    return found[1] if (found := re.search(pattern, text, re.MULTILINE)) else None


def describe(adb: Adb, name: str, pool: str) -> Machine:
    adb.require()
    said = adb.ask(
        "getprop; grep MemTotal /proc/meminfo;"
        f" echo governor $(cat {_CPUS}/cpu0/cpufreq/scaling_governor 2>/dev/null);"
        f" for cpu in {_CPUS}/cpu[0-9]*; do echo ${{cpu##*/}} $(cat $cpu/cpufreq/cpuinfo_max_freq 2>/dev/null); done"
    ).output
    known = defaultdict(str, re.findall(r"^\[ro\.([\w.]+)\]: \[(.+)\]", said, re.MULTILINE))
    by_khz = defaultdict(list)
    for cpu, khz in re.findall(r"^cpu(\d+)(?: (\d+)| .*)?$", said, re.MULTILINE):
        by_khz[int(khz or 0)].append(int(cpu))
    memory_kib = _first(r"^MemTotal: +(\d+)", said)
    phone = Phone(
        serial=adb.serial,
        model=f"{known['product.manufacturer']} {known['product.model']}".strip(),
        chip=f"{known['soc.manufacturer']} {known['soc.model']}".strip() or known["board.platform"],
        android_version=known["build.version.release"],
        abis=known["product.cpu.abilist"].split(","),
        clusters=[PhoneCluster(cpus=sorted(by_khz[khz]), top_khz=khz or None) for khz in sorted(by_khz)],
    )
    return Machine(
        name=name,
        pool=pool,
        cpu=phone.chip,
        architecture=phone.abis[0],
        cores=len(phone.cpus),
        governor=_first(r"^governor (\S+)", said),
        memory_bytes=memory_kib and 1024 * int(memory_kib),
        os=f"Android {phone.android_version} {known['build.id']}".strip(),
        benchd_version=__version__,
        phone=phone,
    )


class Condition(NamedTuple):
    vitals: Vitals
    is_throttled: bool

    def load(self) -> BackgroundLoad:
        return BackgroundLoad(
            load_average_1m=self.vitals.load_average_1m,
            cpu_pct=None,
            steal_pct=None,
            throttled=["heat"] if self.is_throttled else [],
        )


def condition(adb: Adb) -> Condition:
    """Before Android 10 there is no thermal service, and the battery has the only sensor."""
    said = adb.ask("dumpsys battery; dumpsys thermalservice; echo load $(cat /proc/loadavg)").output
    # Those that it lists earlier are cached, and may be hours old.
    current = said.partition("Current temperatures")[2]
    sensors = re.findall(rf"Temperature\{{mValue=({_NUMBER}), mType=(\d+)", current)
    degrees = [float(value) for value, kind in sensors if kind in _IN_DEGREES]
    if tenths := _first(r"^ +temperature: (\d+)", said):
        degrees.append(int(tenths) / 10)
    level, scale = (_first(rf"^ +{key}: (\d+)", said) for key in ("level", "scale"))
    vitals = Vitals(
        temperature_c=max(filter(is_plausible, degrees), default=None),
        load_average_1m=_first(rf"^load ({_NUMBER})(?!\S)", said),
        battery_pct=100 * int(level) / int(scale) if level and scale and int(scale) else None,
    )
    return Condition(vitals, bool(_first(r"^Thermal Status: ([1-9])", said)))
