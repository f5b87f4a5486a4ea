"""An Arrow table as a Parquet or CSV file."""

from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

# Text that a spreadsheet would run. A plain negative number is harmless.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def write_table(table: pa.Table, name: str, file: IO[bytes]) -> None:
    """Write Parquet or TSV if the file's name says so, and otherwise CSV."""
    suffix = name.lower().rpartition(".")[2]
    if suffix in ("parquet", "pq"):
        pyarrow.parquet.write_table(table, file)
        return
    delimiter = "\t" if suffix == "tsv" else ","
    inert = [_inert(column) if pa.types.is_string(column.type) else column for column in table.columns]
    # A tag's key is a column's name.
    names = _inert(pa.array(table.column_names)).to_pylist()
    quoted = [name if name.isidentifier() else '"{}"'.format(name.replace('"', '""')) for name in names]
    file.write(f"{delimiter.join(quoted)}\n".encode())
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pyarrow.csv.write_csv(pa.table(inert, table.column_names), file, options)


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    risky = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
