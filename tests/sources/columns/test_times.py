from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import fastcm
from sources.reading import read, refusal, saved

TIMES = [datetime(2026, 2, 1, 0, 5), datetime(2026, 12, 24, 18, 30), datetime(2026, 5, 9, 12)]


@pytest.mark.parametrize(
    "date",
    [
        *(
            "%d.%m.%Y",
            "%d.%m.%y",
            "%d/%m/%Y",
            "%-m/%-d/%Y",
            "%m/%d/%y",
            "%d-%m-%Y",
            "%Y.%m.%d",
            "%Y/%-m/%-d",
            "%Y-%m-%d",
        ),
        *("%d %b %Y", "%-d-%b-%y", "%B %-d, %Y", "%b. %-dth %Y", "%d%^b%Y", "%a, %d %b %Y", "%Y-%b-%d", "%-d. %B %Y"),
    ],
)
def test_whatever_strftime_writes(tmp_path, date):
    for clock in ("", " %H:%M", " %-I:%M:%S %p", " %H:%M:%S.000+01:00"):
        path = saved(tmp_path / "a.csv", "n;at\n" + "".join(f"{n};{at:{date}{clock}}\n" for n, at in enumerate(TIMES)))
        assert read(path, "at:time") == [at if clock else at.replace(hour=0, minute=0) for at in TIMES]
        assert read(path, "n", where=["at>=2026-05-01"]) == ["1", "2"]
        assert clock or read(path, "n", where=["at=2026-02-01"]) == ["0"]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["01/02/2026", "03/02/2026"], "row 1: '01/02/2026' is not a time that can be read one way: no day over 12"),
        (["13/02/2026", "02/13/2026"], "row 2: '02/13/2026' is not a time that can be read one way: other rows have"),
        (["24/12/26"], "the year may be first or last"),
        (["31.02.2026"], "is not a time."),
        (["24 Foo 2026"], "is not a time."),
        (["24.12.2026 13:00 PM"], "is not a time."),
        (["1.2.3"], "is not a time."),
    ],
)
def test_what_is_ambiguous_or_no_date(cells, words):
    assert words in refusal({"at": cells}, "at:time")


def test_the_order_is_remembered_from_earlier_rows(file):
    assert read(file("n,at\n1,13/02/2026\n" + "1,01/02/2026\n" * 20), "at:time")[1:] == [datetime(2026, 2, 1)] * 20


def test_where_never_compares_such_dates_as_text():
    rows = {"n": [0, 1], "at": ["01/02/2026", "02/03/2026"]}
    assert "day or the month" in refusal(rows, "n", where=["at!=2026-02-01"])
    assert "year first" in refusal(rows, "n", where=["at>01/02/2026"])
    assert read(rows, "n", where=["at=01/02/2026"]) == [0]


ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "GMT+08:00": 8, "UTC+8": 8, "UT-0530": -5.5, "+8": 8, "-03:30": -3.5, "PST": -8}


@pytest.mark.parametrize(("zone", "hours"), [*ZONES.items(), ("Etc/GMT+8", -8), ("Asia/Tokyo", 9)])
def test_zones_as_java_writes_them(zone, hours):
    times = pa.array([datetime(2026, 12, 24)] * 2, pa.timestamp("us")).view(pa.timestamp("us", zone))
    table, clock = pa.table({"at": times, "label": [0, 1], "score": [0.9, 0.8]}), datetime(2026, 12, 24)
    assert read(table, "at:time") == [clock := clock + timedelta(hours=hours)] * 2
    assert fastcm.evaluate(table, worst=1, keep="at").worst_rows[0]["keep"]["at"].startswith(clock.isoformat())


def test_an_unknown_zone_and_zones_in_text():
    assert "zone 'Mars' is not known" in refusal(pa.table({"at": pa.array([0], pa.timestamp("s", "Mars"))}), "at:time")
    texts = ["2026-12-24T18:30+08:00[Asia/Shanghai]", "2026-12-24 18:30:00 GMT+08:00", "2026-12-24T18:30Z[UTC]"]
    assert read({"at": texts}, "at:time") == [datetime(2026, 12, 24, 18, 30)] * 3
