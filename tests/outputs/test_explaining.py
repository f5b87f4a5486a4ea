import json
import runpy
from pathlib import Path

import pytest

from fastcm.cli.catalog_text import explain
from fastcm.errors import InputError
from fastcm.formulas.catalog import CATALOG

ROOT = Path(__file__).parents[2]


def test_the_list_has_every_metric(capsys):
    explain(None, as_json=False)
    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[0] for line in lines if line} >= set(CATALOG)
    assert max(map(len, lines)) <= 100


def test_a_metric_is_explained_under_any_of_its_names(capsys):
    explain("Sensitivity", as_json=False)
    text = " ".join(capsys.readouterr().out.split())
    for fact in ("recall", "TP / (TP + FN)", "tpr", "0 to 1", "loose threshold", "Wilson"):
        assert fact in text


def test_json_is_strict(capsys):
    explain(None, as_json=True)
    records = {record["name"]: record for record in json.loads(capsys.readouterr().out, parse_constant=pytest.fail)}
    assert list(records) == list(CATALOG)
    assert records["lr_plus"]["range"] == [0, "inf"]
    assert records["fbeta"]["needs"] == "--beta"


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'precision'"):
        explain("precison", as_json=False)


def test_the_manual_is_current():
    page = runpy.run_path(str(ROOT / "scripts/metrics-page"))["page"]()
    assert (ROOT / "docs/metrics.md").read_text("utf-8") == page, "run: scripts/metrics-page > docs/metrics.md"
