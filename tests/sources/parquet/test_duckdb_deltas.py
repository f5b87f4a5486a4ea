import duckdb
import pyarrow.parquet as pq
import pytest

from sources.reading import read

# The first row group has a dictionary, and the later ones have deltas of 33 bits.
ROWS = """
select u, (u::bigint - 2147483648)::integer as i, n::uinteger as n, [u, u] as l, {'u': u, 't': 'a'} as s, 'x' as t,
    case when n % 7 > 0 then u end as gaps
from (select n, (hash(n) % case when n < 2048 then 3 else 4294967296 end)::uinteger as u from range(7000) rows(n))
"""


@pytest.mark.parametrize("reader", ["pyarrow", "pages"])
def test_32_bit_integers_of_any_size(tmp_path, monkeypatch, reader):
    monkeypatch.setenv("FASTCM_PARQUET_READER", reader)
    path = tmp_path / "a.parquet"
    duckdb.sql(f"copy ({ROWS}) to '{path}' (parquet_version v2, row_group_size 2048)")
    assert pq.read_metadata(path).row_group(1).column(0).encodings == ("DELTA_BINARY_PACKED",)
    for columns in (["u", "i", "n", "l", "s.u", "t", "gaps"], ["s.u"], ["i"]):
        expected = duckdb.sql(f"select {', '.join(columns)} from '{path}'").fetchall()
        found = read(path, *columns)
        assert list(zip(*(found if len(columns) > 1 else [found]), strict=True)) == expected
