"""Reports as JUnit XML: a suite for each, with a case for the job and one for each budget."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from app.formats.controls import one_line, without_controls
from benchd import CompareResult, Report

_NOT_XML = re.compile("[\ufffe\uffff]")


def _cases(report: Report) -> list[tuple[str, str | None, str]]:
    """Each one's name, how it went wrong if it did, and its message."""
    if not (result := report.result):
        return [("job", "error", report.reason())]
    cases: list[tuple[str, str | None, str]] = [("job", None, "the job succeeded")]
    if isinstance(result, CompareResult):
        # No verdict must not show as a pass, and many viewers take `skipped` for one.
        fault = {True: None, False: "failure", None: "error"}[result.verdict.passes]
        cases = [
            ("comparison", fault, "\n".join([result.in_words(), *(cause.message for cause in result.causes)]))
        ]
    return cases + [
        (check.label, None if check.met else "failure", check.in_words()) for check in report.budgets
    ]


def junit(reports: Sequence[Report]) -> str:
    root = ElementTree.Element("testsuites")
    for report in reports:
        cases = _cases(report)
        counts = {
            f"{kind}s": str(sum(fault == kind for _, fault, _ in cases)) for kind in ("failure", "error")
        }
        suite = ElementTree.SubElement(root, "testsuite", counts, name=report.name, tests=str(len(cases)))
        if report.started_at and report.finished_at:
            suite.set("time", f"{(report.finished_at - report.started_at).total_seconds():.3f}")
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in {**report.tags, "report": report.id, "pool": report.pool}.items():
            ElementTree.SubElement(properties, "property", name=name, value=value)
        for name, fault, message in cases:
            case = ElementTree.SubElement(
                suite, "testcase", classname=f"{report.pool}.{report.name}", name=name
            )
            details = {"message": message.partition("\n")[0]} if fault else {}
            ElementTree.SubElement(case, fault or "system-out", details).text = message
        ElementTree.SubElement(suite, "system-out").text = "\n".join(each.message for each in report.warnings)
    for element in root.iter():
        element.attrib = {key: one_line(value) for key, value in element.attrib.items()}
    ElementTree.indent(root)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        + _NOT_XML.sub("\ufffd", without_controls(ElementTree.tostring(root, "unicode")))
        + "\n"
    )
