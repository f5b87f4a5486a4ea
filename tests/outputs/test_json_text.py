"""The JSON of wide results is written by Arrow, and must read back as `to_dict` has it."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.cli.commands import fastcm as command
from fastcm.outputs import json_summary
from fastcm.outputs.json_columns import Coded, Ragged, Sparse, is_wide, records
from fastcm.outputs.json_text import pieces, texts
from support import binary, multiclass

Y, P = binary(600)
CLASS, SCORES = multiclass()
KEYS = np.array(['é"\n', "b", "c", "d", "e"])[np.arange(600) % 5]
KEYS[0] = "alone"


def by(rows):
    return {"k": np.resize(KEYS, rows), "n": np.arange(rows) % 2}


CALLS = {
    "binary": lambda: fastcm.evaluate(
        label=Y,
        score=P,
        by=by(600),
        ci=True,
        at=["max-f1", "precision>=0.95", "cost=100:1"],
        against=fastcm.evaluate(label=Y[1:], score=P[1:] ** 2, by={"n": np.arange(599) % 2}, ci=True),
    ),
    "weights": lambda: fastcm.evaluate(label=Y, score=P, weight=np.exp(40 * P), by=by(600)),
    "multiclass": lambda: fastcm.evaluate(label=CLASS, score=SCORES, by=by(len(CLASS)), at="max-f1"),
    "leaderboard": lambda: fastcm.compare(label=Y, baseline=P, candidate=[P**2, 1 - P], by=by(600)),
}


def as_written(value):
    """Unlike ==, it tells 1 from 1.0, and the order of keys."""
    return json.dumps(value, allow_nan=False, default=dict)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(json_summary, "_BATCH_SLICES", 3)


@pytest.mark.parametrize("call", CALLS)
def test_streamed_and_lazy_summaries_are_the_dict(call, request):
    result = CALLS[call]()
    expected = as_written(result.to_dict())
    request.getfixturevalue("small_batches")
    assert is_wide(json_summary.summary_of(result._outcome))
    assert as_written(json.loads("".join(pieces(json_summary.summary_of(result._outcome), threads=2)))) == expected
    assert as_written(result.to_dict()) == expected


def test_each_slice_has_in_the_dict_what_it_has_alone():
    result = CALLS["binary"]()
    for own, record in zip(result.slices, result.to_dict()["slices"], strict=True):
        assert own.to_dict() == record
        assert (own.undefined, own.no_ci, own.ci, own.bounds) == tuple(
            record[key] for key in ("undefined", "no_ci", "ci", "bounds")
        )
    assert pickle.loads(pickle.dumps(result.slices[0])).to_dict() == result.slices[0].to_dict()


def test_numbers_read_back_bit_for_bit():
    bits = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64).view(np.float64)
    values = np.concatenate(
        [bits[~np.isnan(bits)], 10.0 ** np.arange(-30, 30), [0.0, -0.0, 5e-324, np.inf, -np.inf, np.nan]]
    )
    assert as_written(list(map(json.loads, texts(values).to_pylist()))) == as_written(records(values))


def test_members_and_lists_may_be_missing():
    first, second = (Sparse(np.arange(3), np.array(present)) for present in ([True, False, False], [True, True, False]))
    column = {"some": {"a": first, "b": second}, "list": Ragged(Coded(["x"], np.zeros(2, int)), np.array([0, 0, 2, 2]))}
    expected = [
        {"some": {"a": 0, "b": 0}, "list": []},
        {"some": {"b": 1}, "list": ["x", "x"]},
        {"some": {}, "list": []},
    ]
    assert records(column) == list(map(json.loads, texts(column).to_pylist())) == expected


def test_the_command_streams_many_slices(small_batches, tmp_path, capsys):
    pq.write_table(pa.table({"label": Y, "score": P, "k": KEYS}), path := tmp_path / "dump.parquet")
    assert command.main(["eval", str(path), "--by", "k", "--json"], standalone_mode=False) == 0
    [line] = capsys.readouterr().out.splitlines()
    assert json.loads(line) == fastcm.evaluate(path, by="k").to_dict()
