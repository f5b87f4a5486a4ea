"""Options given twice, and help that fits its command."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import fastcm
from fastcm.cli import commands


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.csv").write_text("label,score,a,b\n1,0.9,0.1,0.7\n0,0.2,0.8,0.3\n1,0.6,0.4,0.9\n0,0.1,0.5,0.1\n")
    fastcm.evaluate("p.csv").save("s.fcm")


def run(call):
    return CliRunner().invoke(commands.fastcm, call.split(), catch_exceptions=False)


def repeats(result):
    return [warning["message"] for warning in result["warnings"] if warning["code"] == "repeated_option"]


@pytest.mark.parametrize(
    ("call", "option", "first", "last"),
    [
        ("eval p.csv", "--weight", "a", "b"),
        ("eval p.csv", "--threshold", "0.3", "0.7"),
        ("merge s.fcm", "--beta", "2", "3"),
        ("compare p.csv --candidate score", "--baseline", "a", "b"),
    ],
)
def test_an_option_given_twice_keeps_the_last_and_warns(call, option, first, last):
    twice = run(f"{call} {option} {first} {option}={last} --json --report r.html")
    result, expected = json.loads(twice.stdout), json.loads(run(f"{call} {option} {last} --json").stdout)
    [message] = repeats(result)
    assert f"{option} takes one value, but was given '{first}', '{last}'. Only the last, '{last}'," in message
    assert message in twice.stderr
    assert "takes one value" in Path("r.html").read_text()
    assert result.get("delta", result.get("metrics")) == expected.get("delta", expected.get("metrics"))


def test_inspect_warns_too():
    assert "--encoding takes one value" in run("inspect p.csv --encoding utf-16 --encoding utf-8").stderr


def test_the_warning_is_not_saved_with_the_state():
    assert "--save takes one value" in run("eval p.csv --save one.fcm --save two.fcm").stderr
    assert not Path("one.fcm").exists()
    assert not repeats(fastcm.load("two.fcm").to_dict())


def test_the_warning_shows_no_password():
    said = run("eval p.csv --weight s3://me:secret@bucket/s.fcm --weight a").stderr
    assert "s3://bucket/s.fcm" in said
    assert "secret" not in said


def test_equal_values_flags_and_repeatable_options_get_no_warning():
    call = "eval p.csv --weight a --weight a --json --json --at max-f1 --at max-mcc"
    assert not repeats(json.loads(run(call).stdout))


@pytest.mark.parametrize(("command", "scores"), [("eval", ["--score"]), ("compare", ["--baseline", "--candidate"])])
def test_the_help_lists_the_common_options_first(command, scores):
    options = [line.split()[0] for line in run(f"{command} --help").stdout.splitlines() if line.startswith("  --")]
    assert options[: 1 + len(scores)] == ["--label", *scores]
    assert options.index("--report") < 12 < options.index("--threads")
    assert len(set(options)) == len(options)
