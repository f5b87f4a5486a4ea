import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastcm
from fastcm.cli.commands import fastcm as commands
from fastcm.options.settings import Settings
from fastcm.options.table import MATCH, OPTIONS, REPORT, flag, parse_options
from support import binary

Y, P = binary(50)
# Another value than the default, for each option that states must share.
OTHERS = {
    "positive": 0,
    "classes": "0,1",
    "threshold": float("inf"),
    "logits": True,
    "calibration_bins": 3,
    "pin": 0.25,
    "bins": 16,
    "slice_bins": 16,
}


def test_each_option_reaches_its_commands():
    for name, option in OPTIONS.items():
        for command in commands.commands.values():
            shown = [each.opts[0] for each in command.params if not getattr(each, "hidden", False)]
            assert (flag(name) in shown) == bool(option.section and command.name in option.commands.split())


@pytest.mark.parametrize("name", OTHERS)
def test_a_setting_is_saved_and_must_match(name, tmp_path):
    assert OPTIONS[name].effect is MATCH
    fastcm.evaluate(label=Y, score=P, **{name: OTHERS[name]}).save(path := tmp_path / "other.fcm")
    with pytest.raises(fastcm.InputError, match=f"{name}=.* is .* in one and .* in the other"):
        fastcm.merge([path, fastcm.evaluate(label=Y, score=P)])
    assert fastcm.merge(path, **{name: OTHERS[name]}).rows["read"] == 50


def test_options_come_back_from_json():
    given = OTHERS | {"by": ["a,b:day", "c:1:2"], "task": "binary", "top_k": [3, 1], "at": ["max-f1", "cost=1:5"]}
    options = parse_options(given | {"beta": float("inf"), "weight": "w"})
    settings = Settings.of(options)
    assert Settings.read(json.loads(json.dumps(settings.written(), allow_nan=False))) == settings
    assert parse_options(json.loads(json.dumps(options.written(REPORT)))).only(REPORT) == options.only(REPORT)


CLASHING = {"no_label": True, "flatten": True, "class_axis": 1, "positive": 0, "executor": ThreadPoolExecutor()}


@pytest.mark.parametrize(("name", "other"), [(name, other) for name in OPTIONS for other in OPTIONS[name].excludes])
def test_options_that_exclude_each_other_are_refused_only_together(name, other):
    given = {each: CLASHING.get(each, f"some {each}") for each in (name, other)}
    for each, value in given.items():
        assert parse_options({each: value}).has(each)
    with pytest.raises(fastcm.InputError, match=f"cannot go with {flag(other)}"):
        parse_options(given)
