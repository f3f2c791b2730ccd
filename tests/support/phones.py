"""Stand-ins for Android phones. What they say of themselves is invented; what they run is real."""

import json
import os
import sys
from pathlib import Path

import psutil

STAND_INS = Path(__file__).with_name("stand_ins")
PROPERTIES = {
    "product.manufacturer": "Stand-in",
    "product.model": "Phone 1",
    "soc.model": "Chip 9",
    "build.version.release": "14",
    "product.cpu.abilist": "x86_64,arm64-v8a",
}
_SENSORS = """Thermal Status: {status}
Cached temperatures:
\tTemperature{{mValue=99.0, mType=0, mName=cpu, mStatus=0}}
Current temperatures from HAL:
\tTemperature{{mValue={celsius}, mType=0, mName=cpu, mStatus=0}}
\tTemperature{{mValue=4100.0, mType=6, mName=vbat, mStatus=0}}
Current cooling devices from HAL:
\tCoolingDevice{{mValue=255, mType=0, mName=fan}}
"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class Phone:
    def __init__(self, folder):
        self.folder, self.serial = folder, folder.name
        program(folder / "bin" / "getprop", '#!/bin/sh\ncat "$PHONE/properties"')
        program(folder / "bin" / "dumpsys", '#!/bin/sh\ncat "$PHONE/$1"')
        # A phone does not see the processes of another.
        program(folder / "bin" / "pgrep", '#!/bin/sh\nexec /usr/bin/pgrep "$1" "$PHONE/.*$2"')
        self.set("properties", "".join(f"[ro.{key}]: [{value}]\n" for key, value in PROPERTIES.items()))
        self.set("battery", "Current Battery Service state:\n  level: 80\n  scale: 100\n  temperature: 301\n")
        self.cpus = sorted(os.sched_getaffinity(0))[:2]
        for cpu, khz in zip(self.cpus, (1_800_000, 2_800_000), strict=False):
            program(folder / f"sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq", str(khz))
        self.heat(35)
        self.set("state", "device")

    def set(self, name, text=""):
        (new := self.folder / "new").write_text(text)
        new.replace(self.folder / name)

    def heat(self, celsius, status=0):
        self.set("thermalservice", _SENSORS.format(celsius=celsius, status=status))

    def leave_free(self, kibibytes):
        program(self.folder / "bin" / "df", f"#!/bin/sh\necho /dev/block/dm-8 9 9 {kibibytes} 99% /data")

    def _lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    @property
    def pushes(self):
        return len(self._lines("pushes"))

    @property
    def runs(self):
        return list(map(json.loads, self._lines("runs")))

    @property
    def is_measuring(self):
        return any(map(psutil.pid_exists, (run["pid"] for run in self.runs[-1:])))

    @property
    def files(self):
        return sorted((self.folder / "data/local/tmp/benchd/files").iterdir())


class Desk:
    """A computer with `adb`, a device file, and the phones that are attached to it."""

    def __init__(self, folder, **android):
        self.folder = folder
        (folder / "phones").mkdir(parents=True)
        program(folder / "bin" / "adb", f"#!{sys.executable} -S\n{(STAND_INS / 'adb.py').read_text()}")
        program(
            folder / "benchmark_model",
            f"#!{sys.executable}\n{(STAND_INS / 'benchmark_model.py').read_text()}",
        )
        self.configure(**android)
        self.environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "PHONES": str(folder / "phones"),
            "BENCHD_DEVICES": str(folder / "devices.json"),
        }

    def configure(self, **android):
        (self.folder / "devices.json").write_text(
            json.dumps({"android": {"binary": "benchmark_model", **android}})
        )

    def attach(self, serial):
        return Phone(self.folder / "phones" / serial)
