"""Prints reports that were saved as JSON, with no server and no database."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from app.cli.outcome import ExitCode, emit, exit_code, suite_exit_code
from app.cli.output import emit_export, emit_json
from app.cli.views import render, render_suite
from app.errors import InvalidError
from app.formats import EXPORTS, imports
from benchd import Report, Suite
from benchd.fields import FROM_SERVER
from benchd.parsing import explain
from benchd.reports import ReportFormat


class Saved(NamedTuple):
    document: Any
    reports: list[Report]
    suite: Suite | None = None


def _has(document: object, *keys: str) -> bool:
    return isinstance(document, dict) and all(key in document for key in keys)


def read_saved(path: Path) -> Saved | None:
    """A report, a list or a page of them, or a suite. None if the file is something else."""
    imports.check_size(path.stat().st_size)
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None
    if _has(document, "status", "code", "detail"):
        raise InvalidError("invalid_report", f"{path} holds an error, and no report: {document['detail']}")
    items = document["items"] if _has(document, "items", "next_cursor") else document
    if items == []:
        raise InvalidError("invalid_report", f"{path} holds an empty list, and no report")
    try:
        if _has(document, "id", "status", "reports"):
            suite = Suite.model_validate(document, context=FROM_SERVER)
            return Saved(document, suite.reports, suite)
        if _has(document, "id", "status", "job"):
            return Saved(document, [Report.model_validate(document, context=FROM_SERVER)])
        if isinstance(items, list) and _has(items[0], "id", "status", "job"):
            return Saved(document, TypeAdapter(list[Report]).validate_python(items, context=FROM_SERVER))
    except ValidationError as error:
        cause = explain(error.errors()[:3])
        raise InvalidError(
            "invalid_report", f"{path} is not as benchd wrote it ({cause}); save it again with --json"
        ) from None
    return None


def print_saved(saved: Saved, format: str | None) -> ExitCode:
    """Returns the exit code of the command that saved it."""
    document, reports, suite = saved
    if format in (None, "text"):
        emit(render_suite(suite) if suite else "".join(map(render, reports)))
    elif format == ReportFormat.JSON:
        emit_json([json.dumps(document, ensure_ascii=False, separators=(",", ":"))])
    else:
        export = EXPORTS[ReportFormat(format)]
        emit_export(lambda: export.of_suite(suite) if suite else export.write(reports), reports)
    return suite_exit_code(suite) if suite else exit_code(reports)
