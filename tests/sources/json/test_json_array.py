import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcm.sources import text
from sources.reading import batches, read, refusal, saved


@given(
    notes=st.lists(st.text('a,[]{}"\\\n', max_size=6), min_size=1, max_size=20),
    indent=st.sampled_from([None, 0, 2]),
    block=st.integers(16, 200),
)
def test_whatever_the_json_module_writes(tmp_path_factory, notes, indent, block):
    rows = [{"note": note, "p": [row, 0.5], "more": {"list": [{}, []]}} for row, note in enumerate(notes)]
    path = saved(tmp_path_factory.getbasetemp() / "rows.json", json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        assert read(path, "note", "p[0]:number") == [notes, list(range(len(notes)))]


def test_an_array_may_be_longer_than_a_line_may(file, monkeypatch):
    monkeypatch.setattr(text, "ROW_LIMIT", 100)
    assert read(file("\ufeff\r\n" + json.dumps([{"n": n} for n in range(100)]) + "\r\n"), "n") == list(range(100))
    assert batches(file("[ ]\n"), "n") == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[{"n": 1}, {"n": 2}', "not closed"),
        ('[{"n": 1}, {"n": "2}]', "not closed"),
        ('[{"n": 1}]\n[{"n": 2}]', "goes on after"),
        ('[{"n": 1}, null, {"n": 2}]', "one object for each row"),
        ('[{"n": 1} {"n": 2}]', "one object for each row"),
        ('[{"n": 1}, {"n": }]', "row 2"),
    ],
)
def test_bad_arrays(file, content, words):
    assert words in refusal(file(content), "n")
