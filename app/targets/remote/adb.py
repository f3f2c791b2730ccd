"""One phone, through the `adb` command."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from app.errors import MachineLostError, RunError, SetupError
from benchd.fields import quote

_PROMPT_S = 60
_END = "benchd-exit"
_FIXES = {
    "unauthorized": "has not authorised this computer; unlock it, and accept the USB debugging prompt",
    "no permissions": "is closed to this user; add the user to the group plugdev, and check the udev rules",
    "offline": "is offline; plug it in again, or run `adb reconnect offline`",
}


class Ran(NamedTuple):
    status: int
    output: str


@dataclass(frozen=True)
class Adb:
    serial: str

    def _call(self, *arguments: str, limit_s: float | None, stdin: int = subprocess.DEVNULL) -> Ran:
        try:
            done = subprocess.run(
                ["adb", *arguments],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=limit_s,
            )
        except FileNotFoundError:
            raise SetupError("no_adb", "adb is not on PATH; install Android's platform tools") from None
        return Ran(done.returncode, done.stdout)

    def _lost(self, words: str) -> MachineLostError:
        return MachineLostError("phone_lost", f"the phone {quote(self.serial)} {words}")

    def require(self) -> None:
        """It asks only this computer, so it cannot disturb a measurement."""
        try:
            listed = self._call("devices", limit_s=_PROMPT_S).output
        except subprocess.TimeoutExpired:
            raise self._lost("cannot be reached, as adb hangs; run `adb kill-server`") from None
        states = dict(re.findall(r"^([^\t\n]+)\t(.+)$", listed, re.MULTILINE))
        if (state := states.get(self.serial)) is None:
            others = f"adb sees {', '.join(states)}" if states else "adb sees none"
            raise self._lost(f"is not attached ({others}); check the cable, and turn on USB debugging")
        if state != "device":
            fixes = (fix for start, fix in _FIXES.items() if state.startswith(start))
            raise self._lost(next(fixes, f"is in the state {quote(state)}; start Android on it"))

    def _shell(self, script: str, limit_s: float | None, stdin: int = subprocess.DEVNULL) -> Ran:
        """The command's status comes in a last line, since adb's own cannot tell a failure from a pulled cable."""
        whole = f"({script}) 2>&1; status=$?; echo; echo {_END} $status"
        said = self._call("-s", self.serial, "shell", whole, limit_s=limit_s, stdin=stdin).output
        if not (ended := re.search(rf"\n{_END} (\d+)\s*\Z", said)):
            self.require()
            raise self._lost("dropped its connection; check its cable and its battery")
        return Ran(int(ended[1]), said[: ended.start()])

    def ask(self, script: str) -> Ran:
        """Runs a short command, which a healthy phone answers at once."""
        try:
            return self._shell(script, _PROMPT_S)
        except subprocess.TimeoutExpired:
            raise self._lost(f"did not answer for {_PROMPT_S} s; restart it") from None

    def do(self, script: str) -> str:
        status, output = self.ask(script)
        if status:
            raise self._lost(f"refused a command ({output.strip()[-300:]}); run `benchd phone` on it")
        return output

    def run(self, command: str, limit_s: float | None) -> Ran:
        """The command is killed when adb's input closes, as it does when this process ends in any way."""
        tethered = (
            f"exec 3<&0; ({command}) </dev/null & work=$!;"
            " (read line <&3; kill -9 $work) >/dev/null 2>&1 & tether=$!;"
            " wait $work; status=$?; kill -9 $tether 2>/dev/null; exit $status"
        )
        ends = os.pipe()
        try:
            return self._shell(tethered, limit_s, stdin=ends[0])
        except subprocess.TimeoutExpired:
            raise RunError("timeout", f"it reached its time limit of {limit_s:g} s on the phone") from None
        finally:
            for end in ends:
                os.close(end)

    def push(self, source: Path, target: str) -> None:
        status, output = self._call("-s", self.serial, "push", str(source), target, limit_s=None)
        if status:
            self.require()
            raise self._lost(f"did not take a file ({output.strip()[-300:]}); free some of its storage")
