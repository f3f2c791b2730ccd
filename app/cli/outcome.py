"""How the command ends."""

import os
import sys
from collections.abc import Iterable
from enum import IntEnum

from benchd import ApiError, Report, Status, UnreachableError


class ExitCode(IntEnum):
    PASSED = 0
    MISSED = 1
    BAD_INPUT = 2
    FAILED = 3
    INCONCLUSIVE = 4


def complain(message: str) -> None:
    print(f"benchd: {printable(message)}", file=sys.stderr)


def emit(text: str) -> None:
    """A reader that stops early, as `head` does, must not change the exit code."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable(text: str) -> str:
    """Names from a model file must not steer the terminal."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else "?" for letter in text)


def exit_code(reports: Iterable[Report]) -> ExitCode:
    """The gravest among the reports."""
    codes = {_code(report) for report in reports}
    gravest_first = ExitCode.FAILED, ExitCode.MISSED, ExitCode.INCONCLUSIVE
    return next((code for code in gravest_first if code in codes), ExitCode.PASSED)


def _code(report: Report) -> ExitCode:
    if report.status in (Status.FAILED, Status.CANCELLED):
        return ExitCode.FAILED
    return {True: ExitCode.PASSED, False: ExitCode.MISSED, None: ExitCode.INCONCLUSIVE}[report.passed]


def exit_code_for(error: Exception) -> ExitCode:
    if isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.status >= 429):
        return ExitCode.FAILED
    return ExitCode.BAD_INPUT
