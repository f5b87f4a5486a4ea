"""An id is the same in every container, and two ids differ."""

import uuid

import numpy as np
import pyarrow as pa
import pytest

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
