"""The manual's statistic, added to a copy of the package as the manual says."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from support import binary, command

MANUAL = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()


def add_to(path, anchor, text):
    assert anchor in path.read_text()
    path.write_text(path.read_text().replace(anchor, text + anchor, 1))


def test_three_files_put_a_metric_in_every_output(tmp_path):
    package = shutil.copytree(Path(fastcm.__file__).parent, tmp_path / "fastcm")
    keyword, field, module = re.findall(r"^# fastcm/.*\n((?:(?!# fastcm/|```).*\n)+)", MANUAL, re.MULTILINE)
    add_to(package / "options" / "table.py", "    weight: Annotated", keyword)
    add_to(package / "options" / "table.py", "    weight: str | None", field)
    (package / "statistics" / "spent.py").write_text(module)
    add_to(package / "statistics" / "__init__.py", "worst_rows", "spent ")

    (y, p), cost = binary(600), np.arange(600.0)
    for half in (0, 1):
        rows = pa.table({"label": y, "score": p, "cost": cost, "k": np.arange(600) % 2})[300 * half :][:300]
        pq.write_table(rows, tmp_path / f"{half}.parquet")
        saved = command(
            "eval", f"{half}.parquet", "--spent", "cost", "--by", "k", "--save", f"{half}.fcm", cwd=tmp_path
        )
        assert saved.returncode == 0, saved.stderr
    outputs = ["--table", "t.csv", "--report", "r.html", "--prometheus", "m.prom", "--markdown", "s.md"]
    shown = command("merge", "*.fcm", *outputs, "--require-each", "mean_spent<300", cwd=tmp_path)
    assert shown.returncode == 1 and "mean_spent for k=1 is 300" in shown.stdout
    for text in (shown.stdout, *((tmp_path / name).read_text() for name in ("r.html", "s.md"))):
        assert re.search(r"mean_spent.{1,25}299\.50", text)
    assert "fastcm_mean_spent 299.5\n" in (tmp_path / "m.prom").read_text()
    with open(tmp_path / "t.csv") as file:
        assert [row["value"] for row in csv.DictReader(file) if row["metric"] == "mean_spent"] == [
            "299.5",
            "299",
            "300",
        ]
    later = json.loads(command("merge", "1.fcm", "--against", "0.fcm", "--json", cwd=tmp_path).stdout)
    assert later["delta"]["mean_spent"]["value"] == pytest.approx(300)
    assert "needs --spent" in command("eval", "0.parquet", "--require", "mean_spent>0", cwd=tmp_path).stderr
