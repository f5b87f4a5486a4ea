"""Delta and Iceberg tables, against their live files as a plain folder."""

import os

import pyarrow as pa
import pytest

import fastcm
from harness import MILLION, predictions, sized
from sources.lakehouse import writers


def day_of_rows(rows, day):
    return pa.table(dict(zip(("label", "score"), predictions(rows, day), strict=True)))


def delta(folder, days):
    """The first day is written twice, so the folder holds dead rows too."""
    writers.delta(folder, days[0])
    for number, day in enumerate(days):
        table = writers.delta(folder, day, mode="append" if number else "overwrite")
    return folder, table.file_uris()


def iceberg(folder, days):
    table = writers.iceberg(folder, days[0])
    table.overwrite(days[0])
    for day in days[1:]:
        table.append(day)
    return writers.folder_of_table(table), [
        task.file.file_path.removeprefix("file://") for task in table.scan().plan_files()
    ]


@pytest.mark.parametrize("write", [delta, iceberg])
def test_a_table(contest, scratch, write):
    rows, days = sized(20 * MILLION), sized(10, tiny=2)
    table, live = write(scratch / "table", [day_of_rows(rows // days, day) for day in range(days)])
    (folder := scratch / "plain").mkdir()
    for number, path in enumerate(live):
        os.link(path, folder / f"{number}.parquet")
    # Otherwise the side that is timed first shares the machine with the writing.
    os.sync()
    ours = contest.ours(lambda: fastcm.evaluate(table).to_dict(), rows, rounds=9)
    plain = contest.relative_to("its live files as a folder", lambda: fastcm.evaluate(folder).to_dict(), 1.3, rounds=9)
    assert ours["rows"]["evaluated"] == rows
    assert ours["metrics"] == pytest.approx(plain["metrics"], rel=1e-12)
