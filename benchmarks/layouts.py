"""Folders of made-up click predictions, laid out as Spark, pandas, polars and DuckDB lay them out."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from string import ascii_uppercase

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from harness import CORES, MILLION, sized

SCORES = ("score", "score_2", "score_3", "score_4", "score_5")
COLUMNS = ("label", *SCORES, "weight", "country", "device", "user_id", "amount")
# In place of "label" and the scores: one of ten classes, and a column of probabilities for each.
CLASS_SCORES = tuple(f"class_{number}" for number in range(10))
CLASS_COLUMNS = ("class", *CLASS_SCORES)
ROWS_A_USER = 20


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


class Clicks:
    """The rows of one file. Each column has its own random numbers, so it is the same whichever others are made."""

    def __init__(self, rows, part, users):
        self.rows, self.part, self.users = rows, part, users

    def random(self, name):
        return np.random.default_rng([self.part, *name.encode()])

    @cached_property
    def country(self):
        """A hundred countries, by Zipf's law."""
        odds = 1 / np.arange(1, 101)
        return self.random("country").choice(len(odds), self.rows, p=odds / odds.sum())

    @cached_property
    def user(self):
        return self.random("user").integers(self.users, size=self.rows)

    @cached_property
    def logits(self):
        return self.random("logits").normal(-3.6, 1.2, self.rows) + (np.sin(self.country) + np.sin(self.user)) / 2

    @cached_property
    def clicked(self):
        """About one row in twenty."""
        return self.random("label").random(self.rows) < sigmoid(self.logits)

    @cached_property
    def class_odds(self):
        odds = np.exp(self.random("odds").normal(0, 1.5, (len(CLASS_SCORES), self.rows)))
        return odds / odds.sum(axis=0)

    def column(self, name):
        random = self.random(name)
        if name in SCORES:
            return sigmoid(random.normal(self.logits, 0.3 + SCORES.index(name) / 10))
        if name in CLASS_SCORES:
            return self.class_odds[CLASS_SCORES.index(name)]
        match name:
            case "label":
                return self.clicked.astype(np.int64)
            case "class":
                return (self.class_odds[:-1].cumsum(axis=0) < random.random(self.rows)).sum(axis=0)
            case "weight":
                return np.where(self.clicked, 1.0, 10.0)
            case "country":
                names = [ascii_uppercase[number // 10] + ascii_uppercase[10 + number % 10] for number in range(100)]
                return pa.array(names).take(self.country)
            case "device":
                return pa.array(["phone", "desktop", "tablet"]).take(random.choice(3, self.rows, p=[0.6, 0.3, 0.1]))
            case "user_id":
                return self.user * 2_654_435_761 % 10**12
            case "amount":
                return random.lognormal(3, 1.5, self.rows).round(2)
        raise KeyError(name)


def retyped(table, names, kind):
    return table.cast(pa.schema(field.with_type(kind) if field.name in names else field for field in table.schema))


def write_as_spark(table, path):
    """Labels are doubles, pages are short and have checksums, and only columns of few values keep a dictionary."""
    pq.write_table(
        retyped(table, ["label", "class"], pa.float64()),
        path,
        data_page_version="1.0",
        max_rows_per_page=20_000,
        store_schema=False,
        use_dictionary=["label", "class", "weight", "country", "device"],
        write_page_checksum=True,
    )


def write_with_pandas(table, path):
    retyped(table, SCORES + CLASS_SCORES, pa.float32()).to_pandas().to_parquet(path)


def write_with_polars(table, path):
    pl.from_arrow(table).write_parquet(path)


def write_with_duckdb(table, path):
    with duckdb.connect() as connection:
        connection.from_arrow(retyped(table, ["label"], pa.bool_())).write_parquet(str(path))


# Each writer, and the rows of its files.
LAYOUTS = {
    "spark": (write_as_spark, 250_000),
    "pandas": (write_with_pandas, 2 * MILLION),
    "polars": (write_with_polars, 2 * MILLION),
    "duckdb": (write_with_duckdb, 2 * MILLION),
}


def write_layout(layout, folder, rows, columns=COLUMNS):
    write, file_rows = LAYOUTS[layout]
    file_rows = sized(file_rows, 10_000)

    def write_part(part):
        clicks = Clicks(min(file_rows, rows - part * file_rows), part, max(rows // ROWS_A_USER, 1))
        write(pa.table({name: clicks.column(name) for name in columns}), folder / f"part-{part:05}.parquet")

    folder.mkdir()
    with ThreadPoolExecutor(min(CORES, 4)) as pool:
        list(pool.map(write_part, range(-(-rows // file_rows))))
