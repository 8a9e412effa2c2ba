"""Verdicts as JUnit XML, which CI services display."""

from collections.abc import Sequence
from xml.etree import ElementTree

from kairo_tool.verify.check import Verdict


def junit_xml(verdicts: Sequence[Verdict]) -> bytes:
    suites = ElementTree.Element("testsuites")
    failed = sum(bool(verdict.failures) for verdict in verdicts)
    suite = ElementTree.SubElement(
        suites, "testsuite", name="kairo", tests=str(len(verdicts)), failures=str(failed)
    )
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
