"""Text that was written with no quoting, and whose cells may start with a quote."""

import csv
import io

import numpy as np
import pytest

from sources.reading import read, refusal

WORDS = ["fine", '"Best film ever', "dull", '5" disk', 'a true gem"', '"', '"so" so', '"a ""b']


def joined(rows, delimiter="\t", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_no_row_of_a_tsv_file_is_swallowed(file, end):
    rng = np.random.default_rng(0)
    for _ in range(100):
        words, rows = rng.choice(WORDS, rng.integers(1, 4)), rng.integers(2, 30)
        columns = {"n": range(rows), "a": rng.choice(["ok", *words], rows), "b": rng.choice(["ok", *words], rows)}
        names = rng.permutation(["n", "a", "b"])
        content = joined([names, *zip(*map(columns.get, names), strict=True)], end=end)
        assert read(file(content), "n:number") == list(range(rows)), content


def test_the_quote_is_a_letter(file):
    words = ["fine", '"Best film ever', "dull", 'a true gem"']
    assert read(file(joined([("text", "n"), *zip(words, range(4), strict=True)])), "text") == words


@pytest.mark.parametrize(("delimiter", "labels"), [(",", [0, 1, 1]), (";", [0, 1, 1]), ("\t", "aba")])
def test_where_it_could_be_quoting_it_is_refused(file, delimiter, labels):
    rows = [("text", "label"), *zip(["fine", '"Best', 'gem"'], labels, strict=True)]
    assert "row 2: a quote is opened" in refusal(file(joined(rows, delimiter)), "label")


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("text", ["one\ntwo", "a|b\nc", "a|b\nc|d\ne", "a\n\nb"])
def test_a_quoted_field_still_spans_lines(file, delimiter, text):
    text = text.replace("|", delimiter)
    csv.writer(sink := io.StringIO(), delimiter=delimiter).writerows([("text", "n"), ("x", 0), (text, 1), ("y", 2)])
    assert read(file(sink.getvalue()), "text", "n:number") == [["x", text, "y"], [0, 1, 2]]
