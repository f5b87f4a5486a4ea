import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastcm import figures
from fastcm.text import name_of, printable, shortened, width

values = st.floats(-1, 1) | st.floats(0.9999, 1) | st.floats(0, 1e-3) | st.floats(-1e12, 1e12)


def read(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.85, "0.8500"),
        (0.00123, "0.00123"),
        (2.5e-7, "2.50e-07"),
        (0.999996, "0.999996"),
        (-0.0, "0.0000"),
        (float("nan"), "undefined"),
        ("inf", "inf"),
    ],
)
def test_numbers(value, text):
    assert figures.number(value) == text


def test_counts_keep_every_digit():
    assert [figures.count(value) for value in (16_777_217, 3.0, 2.5, 0.004)] == ["16,777,217", "3", "2.50", "0.00400"]
    assert figures.count("inf") == "inf"


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_min=True, exclude_max=True) | st.floats(0.9999, 1, exclude_max=True))
def test_only_0_and_1_look_like_0_and_1(value):
    assert 0 < read(figures.number(value)) < 1


@settings(max_examples=300)
@given(st.lists(values, min_size=2, max_size=2).map(sorted))
def test_a_written_range_contains_the_range(ends):
    low, high = map(read, figures.span(ends)[1:-1].split(", "))
    assert low <= ends[0] <= ends[1] <= high


@settings(max_examples=300)
@given(st.lists(st.floats(0, 1), min_size=3, max_size=3).map(sorted))
def test_a_margin_covers_the_bounds(three):
    low, value, high = three
    margin = figures.margin(value, [low, high])
    reach = read(margin[1:]) if margin else 1e-4
    shown = read(figures.number(value))
    assert shown - reach - 1e-15 <= low <= high <= shown + reach + 1e-15


def test_hidden_characters_are_spelt_out():
    assert printable("a\x1b[2J\n\x9b\u202eb\udc80") == r"a\x1b[2J\n\x9b\u202eb\udc80"
    assert printable("Zürich 東京") == "Zürich 東京"


def test_names_that_differ_look_different():
    names = [name_of(value) for value in (None, "(null)", "", " ", "a", "a ", True, 1)]
    assert names == ["(null)", '"(null)"', '""', '" "', "a", '"a "', "true", "1"]


def test_shortening_keeps_both_ends_and_counts_wide_letters():
    assert shortened("checkout-flow-variant-17", 12) == "check...t-17"
    assert width(shortened("東京" * 10, 12)) == 11
