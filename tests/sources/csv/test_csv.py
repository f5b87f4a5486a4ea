import csv
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastcm.sources import text
from fastcm.sources.folders.dead_files import DeadFiles
from fastcm.sources.folders.file_list import list_files
from fastcm.sources.formats import describe
from sources.reading import read, refusal, request, saved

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
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " ").replace(".", ","),
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "The label and score of each row\n" + CLEAN.replace(",", " "),
        "The label score table\n" + CLEAN,
        "  label  score \r\n      0      1\r\n      1   0.25  \r\n  label  score \r\n      1    0.5\r\n",
        "   label  score\n0      0   1.00\n1      1   0.25\n2      1   0.50\n",
        '"label" "note" "score"\n"1" 0 "a  b" 1\n"2" 1 " \\"c\\" " 0.25\n"3" 1 "" 0.5\n',
        '"label"\t"score"\n"a"\t0\t1\n"b"\t1\t0.25\n"c"\t1\t0.5\n',
        '"label","score"\n"1",0,1\n"2",1,0.25\n"3",1,0.5\n',
        "label;score\n1;0;1\n2;1;0,25\n3;1;0,5\n",
        "label,score\nnp.int64(0),np.float32(1.0)\ntensor(1),tensor(0.2500)\n1,array(0.5)\n",
        "label\tscore\ntensor(0, device='cuda:0')\ttensor(1., grad_fn=<SigmoidBackward0>)\n"
        "np.str_('1')\ttf.Tensor(0.25, shape=(), dtype=float32)\n1\tArray(0.5, dtype=float32)\n",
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
    for rows in ("0,1\n1,0.25\n1,0.5\n", "0;1,0\n1;0,25\n1;0,5\n", CLEAN, "# " + CLEAN, "0   1\n1 0.25\n1 0.5\n"):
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


@pytest.mark.parametrize(
    "cell",
    [
        "[np.float32(0.1), np.float32(0.9)]",
        "tensor([0.1000, 0.9000])",
        "array([0.1, 0.9], dtype=float32)",
        "(0.1, 0.9)",
    ],
)
def test_vectors_as_python_prints_them(file, cell):
    assert read(file(f'y,p\nnp.True_,"{cell}"\n'), "y", "p:number") == [["True"], [[0.1, 0.9]]]


def test_what_numpy_and_pandas_write_with_spaces(tmp_path):
    frame, path = pd.DataFrame({"label": [0, 1, 1], "score": [1, 0.25, 0.5]}), tmp_path / "a.txt"
    for write in (
        lambda: np.savetxt(path, frame, header="label score"),
        lambda: np.savetxt(path, frame, "%8.3f", header="label score", comments=""),
        lambda: frame.to_csv(path, sep=" "),
        lambda: frame.to_string(path),
    ):
        write()
        assert read(path, "label:number", "score:number") == [[0, 1, 1], [1, 0.25, 0.5]]
        [file], _ = list_files([path], DeadFiles())
        assert [name for name, _ in describe(file, request(), with_sample=False).columns] == ["label", "score"]


@pytest.mark.parametrize(
    ("score", "cells"),
    [
        ("0.5", ["1,234", "12", "1,234,567"]),
        ("1", ["1,234", "12.0", "12,34,567"]),
        ("1", ["1,234.00", "12.00", "1,234,567.00"]),
        ("0,5", ["1.234", "12", "1.234.567"]),
        ("1", ["1.234,0", "12", "1.234.567,0"]),
        ("0,5", ["1\xa0234,0", "12", "1 234 567"]),
        ("0.5", ["1'234", "12", "1’234’567.0"]),
    ],
)
def test_thousands_separators(tmp_path, score, cells):
    path = saved(tmp_path / "a.tsv", "w\tscore\n" + "".join(f"{cell}\t{score}\n" for cell in cells))
    assert read(path, "w:number", "score:number")[0] == [1234, 12, 1234567]


def test_one_separator_is_read_only_where_the_decimal_mark_is_known(file):
    assert read(file('score,w\n0.5,"1,234"\n1,7\n'), "score:number", "w:number")[1] == [1234, 7]
    assert read(file("score;w\n0,5;1.234\n1;7\n"), "score:number", "w:number")[1] == [1234, 7]
    assert "decimal mark" in refusal(file("score;w\n0,5;1.5\n1;7\n"), "score:number", "w:number")
    assert "thousands separator" in refusal(file('score,w\n0,"1,234"\n1,7\n'), "score:number", "w:number")
