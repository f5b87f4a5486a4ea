import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import fastcm
from fastcm.cli.commands import fastcm as commands
from support import binary


@pytest.fixture(scope="module")
def cold():
    """A million rows, 15% of them with a cold-start score, and rules on either side of their exact AUC."""
    y, p = binary(1_000_000)
    p[::20] = p[1::20] = p[2::20] = 0.37
    # Scores within a hair of it keep the default out of a bin of its own, however fine the bins.
    p[3::20] = 0.37 + (p[3::20] - 0.5) * 1e-9
    auc = roc_auc_score(y, p)
    return pa.table({"label": y, "score": p}), [f"roc_auc>={auc + by}" for by in (-1e-4, 1e-4)]


def outcome(result):
    codes = [warning["code"] for warning in result.warnings if warning["code"] not in ("wide_bounds", "heavy_tie")]
    return [check["verdict"] for check in result.checks], codes


def test_a_gate_near_the_exact_auc_is_decided_with_no_option(cold):
    table, rules = cold
    r = fastcm.evaluate(table, require=rules)
    assert outcome(r) == (["pass", "fail"], ["settled_exactly"])
    assert r.bounds["roc_auc"] == [r["roc_auc"]] * 2
    with ThreadPoolExecutor(1) as executor:
        assert outcome(fastcm.evaluate(table, require=rules, executor=executor)) == outcome(r)


@pytest.mark.parametrize("options", [{"one_pass": True}, {"bins": 4096}, {"slice_bins": 64}, {"ci": True}, {}])
def test_what_leaves_it_undecided(cold, options):
    table, rules = cold
    if "ci" in options:
        # The limit lies deep within the interval of a few rows.
        table = table.slice(0, 2000)
    source = table if options else table.to_reader()
    assert outcome(fastcm.evaluate(source, require=rules, **options)) == (["undecided"] * 2, [])


def test_the_bounds_of_a_baseline_cause_no_second_pass():
    y, p = binary(2000)
    old = fastcm.evaluate(label=y, score=p, bins=16)
    r = fastcm.evaluate(label=y, score=p, against=old, require="delta.roc_auc>=0")
    assert outcome(r) == (["undecided"], [])
    assert "Evaluate the baseline with" in r.checks[0]["message"]


def test_a_pass_that_cannot_finish_leaves_it_undecided(cold, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert outcome(fastcm.evaluate(cold[0], require=cold[1], memory="1MB")) == (["undecided"] * 2, ["not_settled"])


def test_a_comparison_is_settled(cold):
    table = cold[0].slice(0, 200_000)
    y, p = (column.to_numpy() for column in table.columns)
    candidate = np.where(p == 0.37, 0.37 + 1e-13, p)
    delta = roc_auc_score(y, candidate) - roc_auc_score(y, p)
    rules = [f"delta.roc_auc>={delta + by}" for by in (-1e-9, 1e-9)]
    r = fastcm.compare(label=y, baseline=p, candidate=candidate, require=rules)
    assert outcome(r) == (["pass", "fail"], ["settled_exactly"])


@pytest.mark.parametrize(("undecided", "status"), [([], 3), (["--undecided", "pass"], 0), (["--undecided", "fail"], 1)])
def test_the_exit_status_of_an_undecided_check(tmp_path, capsys, undecided, status):
    y, p = binary()
    fastcm.evaluate(label=y, score=p).save(path := tmp_path / "day.fcm")
    call = ["merge", str(path), "--ci", "--require", f"f1>={fastcm.load(path)['f1']}", *undecided]
    assert commands.main(call, standalone_mode=False) == status
    assert "UNDECIDED" in capsys.readouterr().out
    assert commands.main([*call, "--require", "f1>1"], standalone_mode=False) == 1
