"""Checks as JUnit XML, which CI systems show as tests."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fastcm.outputs.outcome import Outcome
from fastcm.text import name_of, printable, slice_name

_OUTCOMES = {"fail": "failure", "undecided": "skipped"}
# XML cannot hold these even as references, and `printable` lets them through.
_NOT_CHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def junit(outcome: Outcome) -> bytes:
    cases, tags = [], dict(outcome.main.model.options.tag)
    for check in outcome.checks:
        name = check["rule"]
        if by := check.get("by"):
            name += f" across {','.join(by)}" if isinstance(by, list) else f" for {slice_name(by)}"
        if "candidate" in check:
            name += f" of {name_of(check['candidate'])}"
        cases.append((name, _OUTCOMES.get(check["verdict"]), check["message"]))
    for join in outcome.main.joins:
        tags |= {f"joins.{join.name}.{fate}": str(rows) for fate, rows in join.counts.items()}
    return _document(cases, tags)


def junit_error(message: str) -> bytes:
    """For a run that came to no verdict."""
    return _document([("the run", "error", message)], {})


def _document(cases: list[tuple[str, str | None, str]], tags: dict[str, str]) -> bytes:
    """A case has its name, the element that says why it did not pass, and its message."""
    root, faults = Element("testsuites"), [fault for _, fault, _ in cases]
    counts = {"tests": len(cases), "failures": faults.count("failure"), "skipped": faults.count("skipped")}
    suite = _add(root, "testsuite", name="fastcm", errors=faults.count("error"), **counts)
    if tags:
        properties = _add(suite, "properties")
        for key, value in tags.items():
            _add(properties, "property", name=key, value=value)
    for name, fault, message in cases:
        case = _add(suite, "testcase", classname="fastcm", name=name, time=0)
        if fault:
            # Some systems show the attribute, and others the text.
            _add(case, fault, message=message).text = _text(message)
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def _text(value: object) -> str:
    return printable(str(value)).translate(_NOT_CHARACTERS)
