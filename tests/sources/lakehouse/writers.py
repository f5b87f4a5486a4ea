"""Tables that deltalake and pyiceberg write. Neither writes deletes, so those are added with the libraries' parts."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from engines.clusters import require

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def delta(folder, rows, **options):
    require("deltalake")
    import deltalake

    deltalake.write_deltalake(folder, pa.table(rows), **options)
    return deltalake.DeltaTable(folder, storage_options=options.get("storage_options"))


def add_deletion_vectors(folder, positions):
    """Delete these rows of each file of a table at version 0, as Spark does."""
    from pyroaring import BitMap

    bitmap = struct.pack("<iqi", 1681511377, 1, 0) + BitMap(positions).serialize()
    name = uuid.uuid4()
    content = b"\1" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{name}.bin").write_bytes(content)
    code = "".join(_Z85[word // 85**at % 85] for word in struct.unpack(">4I", name.bytes) for at in range(4, -1, -1))
    vector = {"storageType": "u", "pathOrInlineDv": code, "offset": 1, "sizeInBytes": len(bitmap)}
    actions = []
    for action in map(json.loads, (folder / f"_delta_log/{0:020}.json").read_text().splitlines()):
        if added := action.get("add"):
            actions.append({"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}})
            actions.append({"add": added | {"deletionVector": vector | {"cardinality": len(positions)}}})
    (folder / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))


def iceberg(folder, rows, partition_by=None, catalog_options=None, **properties):
    require("pyiceberg", "sqlalchemy")
    from pyiceberg.catalog.sql import SqlCatalog

    folder.mkdir(exist_ok=True)
    options = {"uri": f"sqlite:///{folder}/c.db", "warehouse": folder.as_uri()} | (catalog_options or {})
    catalog = SqlCatalog("c", **options)
    catalog.create_namespace_if_not_exists("n")
    table = catalog.create_table("n.t", pa.table(rows).schema, properties=properties)
    for column, transform in (partition_by or {}).items():
        with table.update_spec() as update:
            update.add_field(column, transform)
    table.append(pa.table(rows))
    return table


def folder_of_table(table):
    return Path(table.location().removeprefix("file://"))


def add_delete_file(table, positions, content="POSITION_DELETES"):
    """Delete these rows of the only file of a table."""
    from pyiceberg import manifest
    from pyiceberg.typedef import Record

    class DeleteManifest(manifest.ManifestWriterV2):
        def content(self):
            return manifest.ManifestContent.DELETES

    [task], path = table.scan().plan_files(), folder_of_table(table) / "data/deletes.parquet"
    pq.write_table(pa.table({"file_path": [task.file.file_path] * len(positions), "pos": positions}), path)
    deletes = manifest.DataFile.from_args(
        content=manifest.DataFileContent[content],
        file_path=str(path),
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(positions),
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as update:
        output = table.io.new_output(f"{table.location()}/metadata/deletes.avro")
        with DeleteManifest(table.spec(), table.schema(), output, update.snapshot_id, "null") as writer:
            status = manifest.ManifestEntryStatus.ADDED
            writer.add(
                manifest.ManifestEntry.from_args(status=status, snapshot_id=update.snapshot_id, data_file=deletes)
            )
        existing = update._existing_manifests
        update._existing_manifests = lambda: [*existing(), writer.to_manifest_file()]


def uploaded(s3, folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        with s3.filesystem().open_output_stream(f"{s3.bucket}/{path.relative_to(folder)}", compression=None) as stream:
            stream.write(path.read_bytes())
    return s3.bucket
