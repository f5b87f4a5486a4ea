import gzip
import json
import zipfile

import numpy as np
import pytest

from fastcm.cli.inspection import inspect_sources
from fastcm.sources import batch
from sources.reading import batches, read, refusal, saved

Y, P, K = np.arange(10) % 3, np.random.default_rng(0).dirichlet([1] * 3, 10), np.array(list("aé" * 5))
EXPECTED = [Y.tolist(), P.tolist(), K.tolist()]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batch, "BATCH_ROWS", 4)


def records():
    rows = np.zeros(10, [("label", ">i2"), ("probs", "f8", 3), ("国", "U1")])
    rows["label"], rows["probs"], rows["国"] = Y, P, K
    return rows


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_an_archive(tmp_path, save, order):
    save(path := tmp_path / "a.npz", y=Y, p=P.copy(order), k=K, epoch=3, config=np.array([{}]), classes=[1, 2])
    assert read(path, "y", "p:number", "k") == EXPECTED
    assert [each.rows for each in batches(path, "y")] == [4, 4, 2]
    assert "never unpickles" in refusal(path, "config")
    assert "single value" in refusal(path, "y", "epoch")
    assert "y has 10, classes has 2" in refusal(path, "y", "classes")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_named_fields(tmp_path, capsys):
    np.save(path := tmp_path / "a.npy", records())
    np.savez(archive := tmp_path / "a.npz", label=Y, probs=P, rows=records(), epoch=3)
    for source in (path, saved(tmp_path / "packed", gzip.compress(path.read_bytes()))):
        assert read(source, "label", "probs:number", "国") == EXPECTED
    assert read(archive, "rows.label", "rows.probs:number", "rows.国") == EXPECTED
    for source in (path, archive):
        inspect_sources([str(source)], {}, as_json=True)
        found = json.loads(capsys.readouterr().out)
        assert (found["rows"], found["columns"][1]) == (10, {"name": "probs", "type": "list<float64>"})
        assert found["command"].endswith("--label label --score probs")


def test_what_has_no_columns_or_is_pickled(tmp_path):
    np.save(path := tmp_path / "a.npy", P)
    assert "numpy.savez" in refusal(path, "label")
    np.save(path, {"label": Y})
    assert "never unpickles" in refusal(path, "label")


def test_damage(tmp_path):
    np.save(path := tmp_path / "a.npy", np.rec.fromarrays([Y], names="y"))
    whole = path.read_bytes()
    np.savez(archive := tmp_path / "a.npz", y=Y)
    packed = archive.read_bytes()
    for content in (whole[:-1], whole[:40], whole * 2, packed[:-30], packed.replace(Y.tobytes(), Y[::-1].tobytes())):
        assert "damaged" in refusal(saved(tmp_path / "bad", content), "y")


@pytest.mark.parametrize(
    ("member", "kind"),
    [("xl/workbook.xml", "an Excel workbook"), ("out/data.pkl", "a PyTorch file"), ("preds.csv", "a zip archive")],
)
def test_other_archives_are_named(tmp_path, member, kind):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr(member, "")
    assert f"is {kind}" in refusal(tmp_path / "a", "y")
