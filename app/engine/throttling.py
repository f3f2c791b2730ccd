"""Whether Linux held the CPUs back during a span. Where it says nothing, nothing is reported."""

import contextlib
from pathlib import Path

ROOT = Path("/sys")
_COUNTERS = {
    "heat": ["devices/system/cpu/cpu[0-9]*/thermal_throttle/*_throttle_count"],
    "quota": ["fs/cgroup/cpu.stat", "fs/cgroup/cpu/cpu.stat"],
}
_RASPBERRY_PI = "devices/platform/soc*/*firmware/get_throttled"
_UNDER_VOLTAGE, _TOO_HOT = 0b0001, 0b1110


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _count(path: Path) -> int:
    words = _text(path).split()
    words = words[words.index("nr_throttled") + 1 :] if "nr_throttled" in words else words
    return int(words[0]) if words and words[0].isdigit() else 0


class ThrottleWatch:
    def __init__(self, root: Path = ROOT) -> None:
        self._root = root
        self._before = self._counts()

    def _counts(self) -> dict[str, int]:
        return {
            cause: sum(_count(path) for pattern in patterns for path in self._root.glob(pattern))
            for cause, patterns in _COUNTERS.items()
        }

    def causes(self) -> list[str]:
        """Some of `heat`, `power` and `quota`."""
        causes = {cause for cause, count in self._counts().items() if count > self._before[cause]}
        for cooler in self._root.glob("class/thermal/cooling_device*"):
            if "freq" in _text(cooler / "type") and _count(
                cooler / "cur_state"
            ):  # cpufreq or devfreq, not a fan
                causes.add("heat")
        for path in self._root.glob(_RASPBERRY_PI):
            flags = int(_text(path) or "0", 16)
            if flags & (_UNDER_VOLTAGE | _TOO_HOT):
                causes.add("power" if flags & _UNDER_VOLTAGE else "heat")
        return sorted(causes)
