"""An id is the same in every container, and two ids differ."""

import uuid

import numpy as np
import pyarrow as pa
import pytest

from fastcm.options.spellings import identity
from fastcm.sources import open_source
from fastcm.sources.batch import ColumnRequest, Request

pytestmark = pytest.mark.kernels

WANTED = ColumnRequest("user", "id")
NAMES = ["ann", "Ann", "ann ", "", "é", "007", "-0", "7.0", "a" * 8, "a" * 9, "a" * 8 + "\0", str(2**64), None, "ann"]


def ids(source):
    found = []
    for split in open_source(source, Request((WANTED,))).splits:
        for batch in split.batches():
            column = batch.columns[WANTED]
            missing = np.zeros(batch.rows, bool) if column.missing is None else column.missing
            found += [None if gap else value for value, gap in zip(column.values.tolist(), missing, strict=True)]
    return found


def test_text_gives_the_same_ids_however_it_is_held():
    expected = ids({"user": np.array(NAMES, object)})
    assert len(set(expected)) == len(set(NAMES)) and expected[0] == expected[-1] and expected[-2] is None
    text = pa.array(["skipped", *NAMES])
    kinds = pa.string(), pa.large_string(), pa.string_view(), pa.binary()
    for array in (*map(text.cast, kinds), text.dictionary_encode()):
        assert ids(pa.table({"user": array[1:]})) == expected, array.type


def test_a_uuid_is_its_text():
    users = [uuid.UUID(int=number) for number in (1, 2, 1)]
    stored = pa.array([user.bytes for user in users], pa.uuid())
    assert ids(pa.table({"user": stored})) == ids(pa.table({"user": list(map(str, users))}))


def test_text_that_spells_an_integer_is_that_integer():
    numbers = [0, 7, -7, 2**63 - 1, -(2**63), 2**63, 2**64 - 1]
    expected = [(number % 2**64, number >= 2**63) for number in numbers]
    assert ids(pa.table({"user": list(map(str, numbers))})) == expected


def test_a_csv_file_is_cleaned_as_its_keys_are(tmp_path):
    (tmp_path / "numbers.csv").write_text("user,x\n7,1\n 7 ,1\n7.0,1\nNA,1\n,1\n9007199254740993,1\n")
    assert ids(tmp_path / "numbers.csv") == [(7, 0), (7, 0), (7, 0), None, None, (2**53 + 1, 0)]
    (tmp_path / "words.csv").write_text("user,x\nNA,1\ne\u0301,1\n\\N,1\n", encoding="utf-8")
    assert ids(tmp_path / "words.csv") == ids(pa.table({"user": ["NA", "\u00e9", None]}))


def test_text_that_spells_a_time_is_that_time():
    rng = np.random.default_rng(0)
    for unit, most in (("D", 10**5), ("s", 10**9), ("us", 10**15), ("ns", 10**18)):
        times = rng.integers(-most, most, 500).astype(f"M8[{unit}]")
        expected = [(word, 0) for word in times.astype("M8[ns]").view(np.uint64).tolist()]
        assert ids(pa.table({"user": times.astype(str)})) == expected


def test_two_texts_are_one_id_where_they_are_one_slice():
    numbers = [
        "1",
        "1.",
        "1.00",
        "+1",
        " 1",
        "01",
        "1.01",
        "1.10",
        "1.1",
        "1.0E0",
        "1.2E1",
        "12",
        "1.25e+1",
        "1e1",
        "10",
    ]
    others = ["0", "-0", "-1", "-1.0", "-", "+", ".", "true", "TRUE", "False", "tru", "1.0E", "1.0x", "12.0E1", "120"]
    clocks = ["", " 00:00", "T00:00:00.000", " 18:30", "T18:30:00", " 18:30:10", " 18:30:10.5", " 18:30:10.500000000"]
    zones = ["", "Z", " UTC", "+00", "+0800", "-05:00", " +08:00", "+8", " pm", "."]
    texts = numbers + others + [f"2026-12-{day}{clock}{zone}" for day in (20, 24) for clock in clocks for zone in zones]
    pairs = set(zip(ids(pa.table({"user": texts})), map(identity, texts), strict=True))
    assert len(pairs) == len({key for key, _ in pairs}) == len({name for _, name in pairs}) < len(texts) - 80
