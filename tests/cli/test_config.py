"""`--config` and `--markdown`."""

import json

import pyarrow.parquet as pq
import pytest

import fastcm
from calls import rows
from support import command


@pytest.fixture(autouse=True)
def dump(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(rows(), "p.parquet")


def configured(tmp_path, text, *call):
    (tmp_path / "job.toml").write_text(text)
    return command(*call, "--config", "job.toml")


def test_the_keys_are_the_keywords_and_flags_override_them(tmp_path):
    text = 'by = ["shop", "paid:20"]\nci = true\nthreshold = 0.3\nrequire = "f1>=1"\n'
    text += 'json = true\nsave = "s.fcm"\n[tag]\nmodel = "v2"'
    run = configured(tmp_path, text, "eval", "p.parquet", "--threshold", "0.4", "--by", "shop")
    expected = fastcm.evaluate("p.parquet", by="shop", ci=True, threshold=0.4, require="f1>=1", tag={"model": "v2"})
    assert (run.returncode, json.loads(run.stdout)) == (1, expected.to_dict())
    for name in ("merge", "trend"):
        assert configured(tmp_path, 'markdown = "-"\nmetrics = ["mcc"]', name, "s.fcm").stdout.startswith("## ")
    compared = configured(tmp_path, 'baseline = "score"\ncandidate = ["new", "third"]', "compare", "p.parquet")
    assert compared.stdout.startswith("Leaderboard")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("treshold = 0.3", "'treshold', which is no option of this command. Did you mean 'threshold'?"),
        ("drop-missing = true", "Did you mean 'drop_missing'?"),
        ("by = shop", "not TOML"),
        ("report = 3", "--report takes the name of a file"),
        ('ci = "no"', "--ci"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, said):
    run = configured(tmp_path, text, "eval", "p.parquet")
    assert run.returncode == 2 and said in run.stderr


def test_an_error_replaces_the_verdict_that_the_file_names(tmp_path):
    text = 'junit = "checks.xml"\nrequire = "f1>0"'
    assert configured(tmp_path, text, "eval", "p.parquet").returncode == 0
    assert configured(tmp_path, text, "eval", "absent.parquet").returncode == 2
    assert "<error" in (tmp_path / "checks.xml").read_text()


def test_markdown_goes_to_a_file_or_in_place_of_the_text(tmp_path):
    expected = fastcm.evaluate("p.parquet").markdown()
    assert command("eval", "p.parquet", "--markdown", "-").stdout == expected
    assert command("eval", "p.parquet", "--markdown", "s.md").stdout.startswith("Binary evaluation")
    assert (tmp_path / "s.md").read_text() == expected
    assert command("eval", "p.parquet", "--markdown", "-", "--json").returncode == 2
