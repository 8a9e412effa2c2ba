"""Verdicts as JUnit XML, which CI services display."""

from collections.abc import Sequence
from xml.etree import ElementTree

from kairo_tool.verify.check import Verdict
from kairo_tool.verify.modules import NO_REFERENCE


def junit_xml(verdicts: Sequence[Verdict], modules: Sequence[str] = ()) -> bytes:
    suites = ElementTree.Element("testsuites")
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    counts = {"tests": len(verdicts) + len(modules), "failures": failed, "skipped": len(modules)}
    suite = ElementTree.SubElement(
        suites, "testsuite", {key: str(n) for key, n in counts.items()}, name="kairo"
    )
    for name in modules:
        case = ElementTree.SubElement(suite, "testcase", classname="modules", name=name)
        ElementTree.SubElement(case, "skipped", message=NO_REFERENCE)
    for verdict in verdicts:
        time = f"{verdict.seconds:.3f}"
        case = ElementTree.SubElement(
            suite, "testcase", classname=verdict.device, name=verdict.scene, time=time
        )
        if verdict.failures:
            failure = ElementTree.SubElement(case, "failure", message=verdict.failures[0])
            failure.text = "\n".join(verdict.failures)
        else:
            error, where = verdict.worst
            ElementTree.SubElement(case, "system-out").text = f"worst error {error:.1e} in {where}"
    ElementTree.indent(suites)
    text: bytes = ElementTree.tostring(suites, "utf-8", xml_declaration=True)
    return text + b"\n"
