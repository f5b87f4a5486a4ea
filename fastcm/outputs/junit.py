"""Checks as JUnit XML, which CI systems show as tests."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fastcm.outputs.outcome import Outcome
from fastcm.text import name_of, printable, slice_name

_OUTCOMES = {"fail": "failure", "undecided": "skipped"}
# XML cannot hold these even as references, and `printable` lets them through.
_NOT_CHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


def junit(outcome: Outcome) -> bytes:
    checks = outcome.checks
    verdicts = [check["verdict"] for check in checks]
    counts = {"tests": len(checks), "failures": verdicts.count("fail"), "skipped": verdicts.count("undecided")}
    root = Element("testsuites")
    suite = _add(root, "testsuite", name="fastcm", errors=0, **counts)
    joins = {
        f"joins.{join.name}.{fate}": str(rows) for join in outcome.main.joins for fate, rows in join.counts.items()
    }
    if tags := dict(outcome.main.model.options.tag) | joins:
        properties = _add(suite, "properties")
        for key, value in tags.items():
            _add(properties, "property", name=key, value=value)
    for check in checks:
        name = check["rule"]
        if by := check.get("by"):
            name += f" across {','.join(by)}" if isinstance(by, list) else f" for {slice_name(by)}"
        if "candidate" in check:
            name += f" of {name_of(check['candidate'])}"
        case = _add(suite, "testcase", classname="fastcm", name=name, time=0)
        if tag := _OUTCOMES.get(check["verdict"]):
            # Some systems show the attribute, and others the text.
            _add(case, tag, message=check["message"]).text = _text(check["message"])
    return _document(root)


def junit_error(message: str) -> bytes:
    """For a run that came to no verdict."""
    root = Element("testsuites")
    suite = _add(root, "testsuite", name="fastcm", tests=1, errors=1, failures=0, skipped=0)
    case = _add(suite, "testcase", classname="fastcm", name="the run", time=0)
    _add(case, "error", message=message).text = _text(message)
    return _document(root)


def _document(root: Element) -> bytes:
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _add(parent: Element, tag: str, /, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})


def _text(value: object) -> str:
    return printable(str(value)).translate(_NOT_CHARACTERS)
