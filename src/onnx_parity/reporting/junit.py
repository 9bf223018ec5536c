"""A report as JUnit XML. Only a check that ran and agreed is a test that passed."""

import re
from xml.etree import ElementTree

from onnx_parity.core.results.check import by_case
from onnx_parity.core.results.explanations import sentences_of
from onnx_parity.core.results.report import Report
from onnx_parity.reporting.entries import printable

_TAGS = {
    "fail": "failure",
    "error": "error",
    "missing": "error",
    "known": "skipped",
    "skipped": "skipped",
}
_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", printable(text))  # XML has no way to write these two


def as_junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="onnx-parity")
    for case, checks in by_case(report.checks).items():
        suite = ElementTree.SubElement(root, "testsuite", name=_text(case))
        for check in checks:
            name = check.id.removeprefix(f"{case}:")
            test = ElementTree.SubElement(
                suite, "testcase", classname=_text(case), name=_text(name)
            )
            if check.status != "pass":
                message = (
                    f"{check.expectation}: {check.message}" if check.expectation else check.message
                )
                tag = _TAGS.get(check.status, "system-out")
                facts = (
                    {"type": check.status, "message": _text(message)} if tag != "system-out" else {}
                )
                lines = map(_text, (message, *sentences_of(check)))
                ElementTree.SubElement(test, tag, facts).text = "\n".join(lines)
    present = {check.id for check in report.checks}
    if gone := [c for c in (report.changes.lost if report.changes else ()) if c not in present]:
        suite = ElementTree.SubElement(root, "testsuite", name="lost coverage")
        for case, _, name in (check.partition(":") for check in gone):
            test = ElementTree.SubElement(
                suite, "testcase", classname=_text(case), name=_text(name)
            )
            ElementTree.SubElement(test, "skipped", type="lost", message="It ran in the baseline.")
    problems = list(report.problems)
    if report.verdict == "incomplete" and not problems and "missing" not in report.counts:
        problems.append("Nothing was compared.")
    for problem in problems:
        suite = ElementTree.SubElement(root, "testsuite", name="the run")
        test = ElementTree.SubElement(suite, "testcase", classname="the run", name="complete")
        ElementTree.SubElement(test, "error", type="incomplete", message=_text(problem))
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
