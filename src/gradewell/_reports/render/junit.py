"""A run as JUnit XML: a test for each gate, and for each evaluator having scored at all.

Rows are not tests. Some are expected to fail, and the gates say how many may.
"""

from typing import TextIO
from xml.etree import ElementTree

from gradewell._core.values import printable
from gradewell._reports.gates.conditions import Gating
from gradewell._reports.run import StoredRun


def write_junit(scored: StoredRun, gating: Gating, file: TextIO) -> None:
    run = scored.record
    part = f" (only where {' and '.join(run.spec.data.part)})" if run.spec.data.part else ""
    name = printable((run.name or run.spec.data.label) + part)
    suite = ElementTree.Element("testsuite", name=name, id=run.id)
    properties = ElementTree.SubElement(suite, "properties")
    for measure, estimate in scored.measured:
        if estimate.value is not None:
            value = repr(estimate.value)
            ElementTree.SubElement(properties, "property", name=printable(measure.key), value=value)

    def case(title: str, fault: str | None, message: str, text: str) -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(title))
        attributes = {"message": printable(message)} if fault else {}
        ElementTree.SubElement(element, fault or "system-out", attributes).text = printable(text)

    status = f"The run is {run.status}. {run.stop_reason or ''}".rstrip()
    case("the run completed", None if run.status == "completed" else "error", status, status)
    for step in scored.summary.evaluators:
        rows = step.rows if run.spec.early_stop else run.spec.data.rows
        counts = f"{step.errors:,} of {rows:,} rows had an error."
        causes = "".join(f"\n{each.count:,} {each.kind}: {each.example}" for each in step.causes)
        fault = "error" if step.scored_nothing else None
        case(f"{step.name} scored rows", fault, "No row was scored.", counts + causes)
    for result in gating.results:
        case(result.gate, None if result.passed else "failure", result.detail, str(result))
    for count, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(count, str(len(suite.findall(path))))
    suite.set("time", f"{(run.finished_at or run.created_at) - run.created_at:.3f}")
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    file.write('<?xml version="1.0" encoding="utf-8"?>\n')
    file.write(ElementTree.tostring(suites, encoding="unicode") + "\n")
