"""The manual's `python` and `sh` blocks run, page by page, and print its `text` blocks. Its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from junitparser import JUnitXml

import fastcm
from support import binary, python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DUMPS = ("preds.parquet", "preds/date=2026-12-23/part-0.parquet", "preds/date=2026-12-24/part-0.parquet")


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


def words(text):
    return " ".join(text.split())


def with_late_labels(table, folder, name):
    """Give a dump ids, and write its labels once more in another order, under `labels`."""
    table = table.append_column("id", [np.arange(len(table))])
    for path, rows in (name, table), (name.replace("preds", "labels"), table.select(["id", "label"])[::-1]):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows, folder / path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:python|sh)")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    for seed, name in enumerate(DUMPS):
        assert python(ROOT / "scripts" / "synthetic_dump.py", tmp_path / name, 20_000, seed).returncode == 0
        with_late_labels(pq.read_table(tmp_path / name), tmp_path, name)
    script = f'set -e\nfastcm() {{ "{sys.executable}" -m fastcm "$@"; }}\n{blocks(page, "sh")}'
    commands = [["bash", "-c", script], [sys.executable, "-c", blocks(page, "python")]]
    printed = ""
    # A page may begin by writing its data in Python.
    for command in commands[
        :: -1 if re.search("^```(python|sh)$", page.read_text(), re.MULTILINE)[1] == "python" else 1
    ]:
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ, timeout=300)
        assert run.returncode == 0, run.stderr
        printed += run.stdout
    # The README shows the demo, which is too large to run here. A page may leave out lines, and the end of a line.
    if page.name != "README.md":
        assert [line for line in blocks(page, "text").splitlines() if words(line) not in words(printed)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_nightly_job_gates_against_the_last_seven_days(tmp_path):
    country = np.arange(12_000) % 3
    for day in range(10, 20):
        label, score = binary(len(country), day)
        # The oldest day is no part of the baseline, and the last has a broken country.
        score = np.where((country == 1) & (day in (10, 19)), score[::-1], score)
        table = pa.table({"label": label, "score": score, "country": country})
        fastcm.evaluate(table, by="country").save(tmp_path / f"states/2026-12-{day}.fcm")
    with_late_labels(table, tmp_path, "preds/date=2026-12-19/part-0.parquet")
    job = re.search(r"^cat > nightly.toml.*?^}$", blocks(ROOT / "docs" / "nightly.md", "sh"), re.MULTILINE | re.DOTALL)[
        0
    ]
    script = f'fastcm() {{ "{sys.executable}" -m fastcm "$@"; }}\n{job}\nnightly 2026-12-19'
    run = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (run.returncode, "Warning" in run.stderr) == (1, False), run.stderr
    [suite] = JUnitXml.fromfile(str(tmp_path / "public/checks.xml"))
    failed = [case.name for case in suite if case.is_failure]
    assert failed == ["delta.roc_auc>=-1%", "delta.roc_auc>=0 for country=1"]
    week = fastcm.merge([tmp_path / f"states/2026-12-{day}.fcm" for day in range(12, 19)])
    delta = fastcm.evaluate(table)["roc_auc"] - week["roc_auc"]
    assert f'fastcm_delta_roc_auc{{model="v2"}} {delta}\n' in (tmp_path / "public/model.prom").read_text()
    assert "10 steps, 2026-12-10 to 2026-12-19" in (tmp_path / "public/trend.html").read_text()
