"""Where a file of a Delta or Iceberg table keeps the table's columns."""

from typing import TYPE_CHECKING

from fastcm.sources.batch import Fields

if TYPE_CHECKING:
    import pyarrow as pa

_ID = b"PARQUET:field_id"


def stored_path(path: Fields, declared: "pa.Schema | pa.DataType", stored: "pa.Schema | pa.DataType") -> Fields | None:
    """Follow a column and its fields through both schemas. None if it was added after the file was written."""
    if not path:
        return ()
    step, ours, theirs = path[0], _fields(declared), _fields(stored)
    if isinstance(step, str):
        field = next((field for field in ours if field.name == step), None)
        if field is None:
            # The decoder refuses it, and lists the fields that there are.
            return path
        if (match := _match(field, theirs)) is None:
            return None
        step, declared, stored = match.name, field.type, match.type
    rest = stored_path(path[1:], declared, stored)
    return None if rest is None else (step, *rest)


def _fields(kind: "pa.Schema | pa.DataType") -> "list[pa.Field]":
    """Of a schema, a struct, or lists of structs."""
    while hasattr(kind, "value_field"):
        kind = kind.value_type
    return list(kind) if hasattr(kind, "get_field_index") else []


def _match(field: "pa.Field", stored: "list[pa.Field]") -> "pa.Field | None":
    """Iceberg knows a field by its id, and Delta by its name in any case."""
    by_id = {each.metadata[_ID]: each for each in stored if _ID in (each.metadata or {})}
    if by_id and _ID in (field.metadata or {}):
        return by_id.get(field.metadata[_ID])
    alike = [each for each in stored if each.name.lower() == field.name.lower()]
    return min(alike, key=lambda each: each.name != field.name, default=None)
