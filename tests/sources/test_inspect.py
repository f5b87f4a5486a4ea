import json
import shlex

import numpy as np
import pyarrow.parquet as pq
import pytest

from fastcm.cli.inspecting import inspect_sources
from fastcm.errors import InputError
from sources.reading import saved


@pytest.fixture
def inspected(capsys):
    def run(source, as_json=True, encoding=None, names=None):
        inspect_sources([str(source)], encoding, names, as_json)
        output = capsys.readouterr().out
        return json.loads(output) if as_json else output

    return run


def test_a_folder_whose_parts_drifted(tmp_path, inspected):
    usual = {"id": [1, 2], "clicked": [True, False], "out": [{"prob": 0.5}] * 2, "w": [1.0, 2.0]}
    paths = [saved(tmp_path / f"my dump/day={day}/a.parquet", usual) for day in (2, 3)]
    paths.append(saved(tmp_path / "my dump/day=1/a.parquet", {"id": [1], "out": [{"prob": 0.5}], "w": np.float32([1])}))
    found = inspected(tmp_path / "my dump")
    assert (found["files"], found["rows"], found["bytes"]) == (3, 5, sum(path.stat().st_size for path in paths))
    assert found["partitions"] == {"day": ["1", "2", "3"]}
    assert found["differing"] == [
        {"file": str(paths[2]), "differences": ["lacks clicked", "w is float32, not float64"]}
    ]
    assert shlex.split(found["command"])[2:] == [str(tmp_path / "my dump"), "--label", "clicked", "--score", "out.prob"]
    assert "3 files (Parquet), 5 rows" in inspected(tmp_path / "my dump", as_json=False)


def test_only_footers_are_read(tmp_path, inspected):
    path = saved(tmp_path / "a.parquet", {"score": np.arange(1000.0)})
    content = path.read_bytes()
    saved(path, content[:4] + bytes(2000) + content[2004:])
    assert inspected(path)["rows"] == 1000
    with pytest.raises(InputError, match=r"a\.parquet is damaged"):
        inspected(saved(path, content[:-5]))


@pytest.mark.parametrize(
    ("content", "types"),
    [
        ("Scores;;\n;;\ny;p;k\n1;0,5;007\n0;1;008\n", ["integer", "number", "string"]),
        ('{"y": 1, "p": [0.5, 0.5]}\n{"y": 0, "k": "a"}\n', ["int64", "list<float64>", "string"]),
    ],
)
def test_text(tmp_path, inspected, content, types):
    found = inspected(saved(tmp_path / "rows", content))
    assert found["columns"] == [{"name": name, "type": kind} for name, kind in zip("ypk", types, strict=True)]
    assert found["rows"] == 2
    assert found["command"].endswith("--label y --score p")


def test_a_file_with_no_header(tmp_path, inspected):
    path = saved(tmp_path / "a.csv", "1,0.5\n0,0.25\n")
    assert "--names NAME1,NAME2" in inspected(path)["command"]
    assert inspected(path, names="y,p")["command"].endswith("--names y,p --label y --score p")


def test_names_cannot_drive_the_terminal(tmp_path, inspected):
    output = inspected(saved(tmp_path / "k=\x1b[2J/a.parquet", {"\x1b[31m[bold]": [0.5]}), as_json=False)
    assert "\x1b" not in output
    assert "[bold]" in output


def test_every_file_of_other_writers(public_data, inspected):
    paths = sorted((public_data / "parquet-testing").glob("*.parquet"))
    assert len(paths) > 50
    for path in paths:
        assert inspected(path)["rows"] == pq.ParquetFile(path).read().num_rows, path.name
