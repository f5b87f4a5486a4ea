"""Every feature and every kind of result has the same numbers in every output."""

import html
import re
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from calls import CALLS
from fastcm.outputs import terminal
from fastcm.outputs.tables.cell_table import written

SIDES = ("baseline", "candidate")


def numbers_of(found, whole=False):
    """Each defined number of the JSON, with its metric. With `whole`, only those that a page must show."""
    if isinstance(found, list):
        yield from (pair for each in found for pair in numbers_of(each, whole))
        return
    yield from ((name, value) for name, value in found.get("metrics", {}).items() if value is not None)
    deltas = ((name, delta["value"]) for name, delta in found.get("delta", {}).items())
    yield from ((f"delta.{name}", value) for name, value in deltas if value is not None and not whole)
    yield from ((f"drift.{name}", found["drift"][name]) for name in ("psi", "ks") if "drift" in found)
    if whole:
        yield from (pair for side in SIDES for pair in numbers_of(found.get(side, []), whole))
        return
    for join in found.get("joins", ()):
        yield from ((f"joins.{fate}", join[fate]) for fate in ("matched", "unmatched", "unused"))
    for entry in found.get("disparities", ()):
        yield from ((f"{k}.{name}", gap) for k in ("gap", "ratio") for name, gap in entry[k].items() if gap is not None)
    for key in ("gains", "calibration_table"):
        yield from ((f"{key}.{name}", own) for band in found.get(key, ()) for name, own in band.items() if name != "ci")
    for key in ("slices", "classes", "operating_points", "steps", "candidates", *SIDES):
        yield from numbers_of(found.get(key, []))


@pytest.mark.parametrize("call", CALLS)
def test_the_keys_of_the_json_are_attributes(call):
    result = CALLS[call]()
    assert [key for key in result.to_dict() if not hasattr(result, key)] == []


@pytest.mark.parametrize("call", CALLS)
def test_all_outputs_have_the_same_numbers(call, tmp_path, capsys):
    result = CALLS[call]()
    expected = set(numbers_of(result.to_dict()))
    result.prometheus(tmp_path / "m.prom")
    gauges = [
        own for family in text_string_to_metric_families((tmp_path / "m.prom").read_text()) for own in family.samples
    ]
    table = [row for row in result.table().to_pylist() if row["value"] is not None and not row["verdict"]]
    listed = {
        "table": {(re.sub(r"^(baseline|candidate)\.", "", row["metric"]), row["value"]) for row in table},
        "flat": {(name.rpartition("/")[2], value) for name, value in result.flat().items()},
        "prometheus": {(own.name.removeprefix("fastcm_"), own.value) for own in gauges},
    }
    for output, found in listed.items():
        wanted = {(name.replace(".", "_") if output == "prometheus" else name, value) for name, value in expected}
        assert {pair for pair in found if pair[0] not in ("threshold", "rows", "checks")} == wanted, output
    assert Counter(result.flat().values()).keys() == {row["value"] for row in table}

    terminal.show(result._outcome, in_full=True, seconds=None)
    result.report(tmp_path / "r.html")
    found = result.to_dict()
    shown = list(numbers_of([*found.get("candidates", ()), found], whole=True))
    # A trend shows its main metrics.
    shown += [("roc_auc", step["metrics"]["roc_auc"]) for step in found.get("steps", ())]
    for text in (capsys.readouterr().out, html.unescape((tmp_path / "r.html").read_text())):
        assert shown and [name for name, value in shown if written(name, value) not in text] == []
