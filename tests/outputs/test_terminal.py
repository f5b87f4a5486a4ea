import io
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.outputs import fixed_width, terminal
from fastcm.text import width
from support import command


def words_of(text, first):
    """Return the words of the first line that starts with these."""
    return next(line.split() for line in text.splitlines() if line.startswith(f"{first} "))


def fits(text):
    return max(map(width, text.splitlines())) <= 100


def test_a_binary_result_fits_one_screen(binary, tmp_path):
    pq.write_table(pa.table(binary), tmp_path / "dump.parquet")
    text, in_full = (command("eval", tmp_path / "dump.parquet", *more).stdout for more in ([], ["--all"]))
    result = fastcm.evaluate(binary)
    assert fits(text)
    assert len(text.splitlines()) <= 22
    assert re.search(r"100,000 rows.*rows/s", text)
    assert "\x1b" not in text
    assert words_of(text, "actual 1")[2:] == [f"{result['tp']:,}", f"{result['fn']:,}"]
    assert words_of(text, "actual 0")[2:] == [f"{result['fp']:,}", f"{result['tn']:,}"]
    for name in set(result.metrics) - {"tp", "fp", "fn", "tn", "jaccard_macro"}:
        assert float(re.search(rf"\b{name} +([\d.]+)", in_full)[1]) == pytest.approx(result[name], abs=5e-5)


def test_two_keys_with_intervals_and_gates_fit_a_screen(binary, tmp_path):
    pq.write_table(pa.table(binary | {"band": binary["shop"] % 40}), tmp_path / "dump.parquet")
    call = ["eval", tmp_path / "dump.parquet", "--by", "band", "--by", "shop", "--ci", "--require-each", "roc_auc>0.8"]
    text = command(*call).stdout
    assert fits(text) and len(text.splitlines()) <= 50
    assert text.index("FAIL") < text.index("probabilities are off") < text.index("Metrics") < text.index("--all")
    assert len(command(*call, "--all").stdout.splitlines()) > 1240


def test_what_was_named_is_shown(binary):
    text = repr(fastcm.evaluate(binary, by="weaker:0.1:0.5", beta=2, max_fpr=0.1, sort="npv", amount="shop"))
    assert [name for name in ("fbeta", "partial_auc", "npv", "fn_amount", "0.1 to 0.5") if name not in text] == []


def test_bounds_are_shown_only_where_they_are_not_exact(binary):
    coarse = fastcm.evaluate(binary, bins=16)
    low, high = map(float, re.search(r"roc_auc +\S+ +\[(\S+), (\S+)\]", repr(coarse)).groups())
    assert (low, high) == pytest.approx(coarse.bounds["roc_auc"], abs=1e-4)
    assert "bounds" not in repr(fastcm.evaluate(label=[0, 1, 1], score=[0.1, 0.4, 0.8]))


def test_undefined_values_have_their_reason_and_warnings_are_in_the_repr():
    text = " ".join(repr(fastcm.evaluate(label=[0, 1, 1], score=[-3.0, -2.0, -1.0], threshold=0.5)).split())
    assert "precision undefined" in text
    assert "no row is predicted positive" in text
    assert re.search(r"Warning: .*--logits", text)


def test_intervals_and_operating_points(binary):
    result = fastcm.evaluate(binary, ci=True, confidence=0.9, at=["precision>=0.6"], by="country")
    text = repr(result)
    low, high = map(float, re.search(r"recall +\S+ +\[(\S+), (\S+)\]", text).groups())
    assert (low, high) == pytest.approx(result.ci["recall"], abs=1e-4)
    assert "90% interval" in text
    assert float(words_of(text, "precision>=0.6")[1]) == result.operating_points[0].threshold
    assert fits(text)


def test_of_many_slices_the_weak_and_the_largest_are_shown(binary):
    shop = np.where(np.arange(100_000) < 2000, binary["shop"] % 2, binary["shop"] % 30 + 2)
    score = np.where(shop == 1, 1 - binary["score"], binary["score"])
    text = repr(fastcm.evaluate(label=binary["label"], score=score, by={"shop": shop}))
    listed = [line.split()[0] for line in text.partition("By shop")[2].splitlines()[2:4]]
    assert listed == ["1", str(np.bincount(shop).argmax())]
    assert "* shop=1 is weak" in text and "10 of 32 slices" in text


def test_thousands_of_classes_stay_readable():
    label = np.arange(20_000) % 2000
    pred = np.where(label == 1234, 77, label)
    text = repr(fastcm.evaluate(label=label, pred=pred))
    assert fits(text)
    assert len(text.splitlines()) < 60
    assert "of 2,000 classes" in text
    assert re.search(r"1234 +77 +10 ", text)


def test_a_comparison_shows_both_models_and_the_change(binary):
    comparison = fastcm.compare(binary, baseline="weaker", candidate="score", by="country")
    text = repr(comparison)
    baseline, candidate = comparison.baseline["roc_auc"], comparison.candidate["roc_auc"]
    row = words_of(text, "roc_auc")
    assert row[1:4] == [f"{baseline:.4f}", f"{candidate:.4f}", f"{candidate - baseline:+.4f}"]
    assert row[-1] == "<0.0001"
    assert f"candidate {comparison.only_right['candidate']:,}" in text
    assert fits(text)


def test_a_part_of_a_result_says_which_it_is(class_scores):
    sliced = fastcm.evaluate(**class_scores(3, rows=60), by={"shop": np.arange(60) % 2})
    assert repr(sliced.slices[1]).startswith("Multiclass evaluation where shop=1: 30 rows")
    assert repr(sliced.classes[2]).startswith("Binary evaluation of class 2")
    table = {"label": [1, 0, 0], "score": [0.1, 0.5, 0.9], "new": [0.9, 0.5, 0.1], "shop": [7, 7, 7]}
    unreached = fastcm.evaluate(table, at="precision>=0.9")
    assert "out of reach" in repr(unreached)
    assert "no threshold satisfies the rule" in " ".join(repr(unreached.operating_points[0]).split())
    assert "where shop=7" in repr(fastcm.compare(table, baseline="score", candidate="new", by="shop").slices[0])


def test_failures_come_first_and_long_lists_of_checks_are_capped(binary):
    result = fastcm.evaluate(binary, by="shop", require="roc_auc>=0.5", require_each="accuracy>=0.9")
    failed = sum(check["verdict"] == "fail" for check in result.to_dict()["checks"])
    text = repr(result)
    assert f"{failed:,} failed" in text
    assert re.findall(r"^(?:FAIL|PASS)", text, re.MULTILINE) == ["FAIL"] * 5


def test_names_cannot_reach_the_terminal_as_escape_sequences():
    names = ["\x1b[2Jgone", "two\nlines", "\u202eflipped", "東京" * 40]
    text = repr(fastcm.evaluate(label=names * 2, pred=names + names[::-1], by={"k\x07": names * 2}))
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b[2Jgone" in text
    assert fits(text)


def test_colour_needs_a_terminal_and_any_encoding_will_do(monkeypatch):
    outcome = fastcm.evaluate(label=["é", "b", "c"], pred=["é", "b", "b"])._outcome
    monkeypatch.setenv("TERM", "xterm")

    def shown(no_color):
        monkeypatch.setenv("NO_COLOR", no_color)
        file = io.TextIOWrapper(io.BytesIO(), "ascii")
        file.isatty = lambda: True
        monkeypatch.setattr(sys, "stdout", file)
        terminal.show(outcome, in_full=False, seconds=None)
        return file.buffer.getvalue()

    assert b"\x1b[1m" in shown("")
    assert re.sub(rb"\x1b\[\d+m| +", b"", shown("")) == shown("1").replace(b" ", b"")
    assert rb"\xe9" in shown("1")


def test_the_terminal_loads_no_drawing_library():
    code = "import sys, fastcm.outputs.terminal; print({'matplotlib', 'jinja2', 'rich', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_notebook_gets_the_same_tables_without_script():
    names = ["<script>alert(1)</script>", "b", "c"]
    html = fastcm.evaluate(label=names, pred=names)._repr_html_()
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)" in html
    assert re.search(r"accuracy</td><td>1.0000", html)


def test_a_wide_table_is_not_laid_out_once_for_each_column(binary, monkeypatch, capsys):
    outcome, grid, tried = fastcm.evaluate(binary, by="country", ci=True)._outcome, fixed_width._grid, []
    monkeypatch.setattr(fixed_width, "_grid", lambda table, fit: tried.append(table.title) or grid(table, fit))
    terminal.show(outcome, in_full=True, seconds=None)
    pieces = capsys.readouterr().out.count("By country")
    assert 1 < pieces <= sum(title.startswith("By country") for title in tried) <= 5 * pieces
