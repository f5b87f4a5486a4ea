import csv
import io
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcm.sources import text
from sources.reading import read, refusal, saved

COLUMNS = "label", "score:number"

EXPECTED = [["0", "1", "1"], [1.0, 0.25, 0.5]]

CLEAN = "label,score\n0,1\n1,0.25\n1,0.5\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n  \n,\n"),
        CLEAN.upper(),
        "label,score\n0,1,\n1,0.25,\n1,0.5,\n",
        "label,score,\n0,1\n1,0.25\n1,0.5\n",
        'label,score\n0,1\n1,"0,25"\n1,"0,5"\n',
        '"label", "score"\n"0", "1"\n"1", "0.25"\n"",""\n"1", "0.5"\n',
        "Scores, by label\n\n" + CLEAN,
        "Model,v2\nRows,3\n,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "label,score\n0,1\n\ufefflabel,score\n1,0.25\nlabel,score\n1,0.5\n",
        'label,"a\nnote",score\n0,"x\n\ny",1\n1,5" disk,0.25\n1,"hi" there,0.5\n',
        'label,note,score\n0,"{\\"a\\":1,\\"b\\":2}",1\n1,"C:\\",0.25\n1,,0.5\n',
        b"label,note,note,score\n0,\xe9,,1\n1,,,0.25\n1,,,0.5\n",
    ],
)
def test_csv_as_people_save_it(file, content):
    assert read(file(content), *COLUMNS) == EXPECTED


def test_fractions_may_start_late(file):
    for row in ("1,0.5", "1;0,5"):
        start = ("label,score\n" + "0,1\n" * 100).replace(",", row[1])
        assert read(file(start + row), "score:number") == [1] * 100 + [0.5]


def test_keys_stay_text_and_nulls_are_marked(file):
    rows = f"k,p\nNA,NA\n007,\n,1\n{unicodedata.normalize('NFD', 'é')} ,#N/A\n"
    assert read(file(rows), "k", "p:number") == [["NA", "007", None, "é"], [None, None, 1, None]]


def test_na_is_a_null_only_among_numbers(file):
    rows = "y,flag,k\n1,TRUE,US\nNA,NA,NA\n"
    assert read(file(rows), "y", "flag", "k") == [["1", None], ["TRUE", None], ["US", "NA"]]


def test_a_row_with_only_other_columns_is_not_an_empty_row(file):
    assert read(file("id,label,score\n1,,\n,,\n"), *COLUMNS) == [[None], [None]]


def test_a_repeated_header_is_not_a_class(file):
    assert read(file("y,pred\na,b\ny,pred\nb,b\n"), "y", "pred") == [["a", "b"], ["b", "b"]]


def test_vectors_in_cells(file):
    assert read(file('y,p\n1,"[0.1, 0.9]"\n'), "p:number", "p[1]:number") == [[[0.1, 0.9]], [0.9]]


def test_names(file):
    names = "label", "score"
    assert "--names" in refusal(file("0,1\n1,0.25\n1,0.5\n"), *COLUMNS)
    for rows in ("0,1\n1,0.25\n1,0.5\n", "0;1,0\n1;0,25\n1;0,5\n", CLEAN):
        assert read(file(rows), *COLUMNS, names=names) == EXPECTED
    assert "--names gives 2 columns, but" in refusal(file("7,0,1\n"), *COLUMNS, names=names)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("1,0.5\n", "row 31: expected 3 fields but found 2"),
        ("1,0,5,x\n", "row 31: expected 3 fields but found 4"),
        ("1,high,x\n", "column 'score', row 31: 'high' is not a number"),
        ('1,"1,234",x\n', "row 31: '1,234' has a thousands separator"),
        ('1,"0,5",x\n', "decimal mark"),
        ('1,0.5,"a\n0,0.5,b\n', "row 31: a quote is opened"),
        ('1,0.5,"a\n0,0.5,"b"\n0,0.5,c\n', "row 31: a quote is opened"),
        ('1,0.5,"a\n0,0.5,"b\n', "row 31: a quote is opened"),
        ('1,0.5,"a', "row 31: a quote is opened"),
    ],
)
def test_bad_rows_are_refused_by_number(file, rows, words):
    message = refusal(file("label,score,note\n" + "0,0.5,x\n" * 30 + rows), *COLUMNS)
    assert "input.txt" in message
    assert words in message


@given(
    notes=st.lists(st.text('ab ,;"\n\r\\', max_size=8), min_size=1, max_size=30),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    delimiter=st.sampled_from(",;\t"),
    block=st.integers(30, 200),
)
def test_whatever_the_csv_module_writes(tmp_path_factory, notes, quoting, delimiter, block):
    sink = io.StringIO()
    rows = [["note", "row", "again"], *([note, row, note] for row, note in enumerate(notes))]
    csv.writer(sink, quoting=quoting, delimiter=delimiter).writerows(rows)
    path = saved(tmp_path_factory.getbasetemp() / "notes.csv", sink.getvalue())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block)
        assert read(path, "note", "row:number") == [[note.strip() or None for note in notes], list(range(len(notes)))]


def test_a_key_keeps_its_words_whatever_else_the_file_holds(tmp_path):
    words = ["1", "NA", "N/A", "NULL", "null", "nan"]
    path = saved(tmp_path / "a.csv", "y,K\n" + "".join(f"{word},{word}\n" for word in [*words, "#N/A"]))
    keys = frozenset("k")
    assert read(path, "y", "k", keys=keys) == [["1"] + [None] * 6, [*words, None]]
    assert read(path, "k", keys=keys, where=["k!=2"]) == read(path, "k", where=["k!=2"]) == ["1"]


def test_a_ragged_row_is_found_among_bytes_that_are_not_utf_8(file):
    assert "row 2: expected 3 fields but found 4" in refusal(
        file(b"label,score,note\n0,1,\xe9\n1,1,\xe9,\xe9\n"), *COLUMNS
    )


def test_nulls_and_decimal_commas_in_joined_parts(file):
    assert read(file("label;score\n0;0,5\n1;NA\n" * 20), "score:number") == [0.5, None] * 20
