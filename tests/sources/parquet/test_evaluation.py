"""A whole evaluation ends alike with the page reader on and off."""

import base64
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from fastcm.sources.parquet import chunks, pages
from fastcm.sources.parquet.chunks import SWITCH, OddPage
from sources.parquet.mutations import damaged
from sources.parquet.writing import write_table

ROWS = 300_000
COLUMNS = {"label": "label", "score": "score"}


@pytest.fixture
def taken(monkeypatch):
    """The size of each batch of a column that the page reader has returned."""
    sizes, take = [], pages.ChunkReader.take

    def counted(reader, rows):
        column = take(reader, rows)
        sizes.append(rows)
        return column

    monkeypatch.setattr(pages.ChunkReader, "take", counted)
    return sizes


@pytest.fixture
def alike(monkeypatch, taken):
    def result_or_refusal(path, **options):
        ends = []
        for choice in ("pyarrow", "pages"):
            monkeypatch.setenv(SWITCH, choice)
            taken.clear()
            try:
                ends.append(fastcm.evaluate(path, threads=1, **COLUMNS | options).to_dict())
            except fastcm.InputError as refusal:
                ends.append(str(refusal))
            assert choice == "pages" or not taken
        assert_close(*ends)
        return ends[1]

    return result_or_refusal


def assert_close(left, right):
    """Float sums depend on where batches are cut."""
    if isinstance(left, dict):
        assert list(left) == list(right)
        left, right = list(left.values()), list(right.values())
    if isinstance(left, list):
        for pair in zip(left, right, strict=True):
            assert_close(*pair)
    else:
        assert right == (pytest.approx(left, rel=1e-9) if isinstance(left, float) else left)


def table(rows=ROWS):
    rng = np.random.default_rng(0)
    label = rng.random(rows) < 0.2
    score = (rng.random(rows) * 0.8 + 0.2 * label).astype("f4")
    return pa.table(
        {
            "label": label.astype("f8"),
            "score": score,
            "gappy": pa.array(label.astype("i8"), mask=rng.random(rows) < 0.1),
            "nan": np.where(rng.random(rows) < 0.1, np.nan, label),
            "text": np.where(label, "yes", "no"),
            "vector": pa.FixedSizeListArray.from_arrays(np.column_stack([1 - score, score]).ravel(), 2),
            "weight": rng.integers(1, 4, rows),
            "key": rng.integers(0, 3, rows).astype("f4"),
        }
    )


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "dump.parquet"
    write_table(table(), path, row_group_size=200_000)
    return path


@pytest.mark.parametrize(
    ("options", "flat_columns"),
    [
        ({}, 2),
        ({"label": "gappy", "drop_missing": True}, 2),
        ({"label": "nan", "drop_missing": True}, 2),
        ({"label": "text", "positive": "yes"}, 2),
        ({"by": "text", "where": "text!=maybe"}, 3),
        ({"score": "vector[1]"}, 1),
        ({"by": "key", "weight": "weight"}, 4),
        ({"where": "key=1.00000001"}, 3),
        ({"where": "label=1", "by": "label"}, 2),
    ],
    ids=str,
)
def test_results(alike, taken, dump, options, flat_columns):
    assert alike(dump, **options)["rows"]["read"] == ROWS
    assert sum(taken) == flat_columns * ROWS


@pytest.mark.parametrize(("options", "fault"), [({"label": "gappy"}, "null"), ({"label": "key"}, "has the label")])
def test_bad_values_are_refused_at_the_same_row(alike, taken, dump, options, fault):
    assert fault in alike(dump, **options)
    assert taken


@pytest.mark.parametrize(
    "options",
    [{}, {"label": "text", "positive": "yes"}, {"score": "vector[1]", "by": "text"}],
    ids=["flat", "text", "mixed"],
)
@pytest.mark.parametrize("odd_call", [1, 2, 3])
def test_pyarrow_takes_over_inside_a_row_group(alike, taken, dump, monkeypatch, odd_call, options):
    calls, take = iter(range(1, 100)), pages.ChunkReader.take

    def failing_once(reader, rows):
        if next(calls) == odd_call:
            raise OddPage
        return take(reader, rows)

    monkeypatch.setattr(pages.ChunkReader, "take", failing_once)
    monkeypatch.setattr("fastcm.sources.batch.BATCH_ROWS", ROWS // 3)
    assert alike(dump, **options)["rows"]["read"] == ROWS
    assert taken


def test_a_narrowed_dictionary_that_goes_on_as_plain_values(alike, taken, tmp_path):
    rows = 700_000
    key = np.r_[np.zeros(rows - 50_000), np.arange(49_999) % 3, 1000]
    options = {"dictionary_pagesize_limit": 20, "use_dictionary": ["key"]}
    write_table(table(rows).set_column(7, "key", pa.array(key)), tmp_path / "x.parquet", **options)
    assert alike(tmp_path / "x.parquet", by="key")["rows"]["read"] == rows
    assert 0 < sum(taken) < 3 * rows


def test_a_chunk_of_another_encoding_goes_to_pyarrow_alone(alike, taken, tmp_path):
    options = {"use_dictionary": False, "column_encoding": {"score": "BYTE_STREAM_SPLIT"}}
    write_table(table(1000), tmp_path / "x.parquet", **options)
    assert alike(tmp_path / "x.parquet")["rows"]["read"] == sum(taken) == 1000


@pytest.mark.parametrize("checksums", [True, False])
def test_damage_ends_alike(alike, tmp_path, checksums):
    path = tmp_path / "hurt.parquet"
    write_table(
        table(3000).select(COLUMNS), path, write_page_checksum=checksums, max_rows_per_page=1024, row_group_size=2000
    )
    sound, refusals = path.read_bytes(), []
    for seed in range(60):
        path.write_bytes(damaged(sound, np.random.default_rng(seed)))
        refusals += [end for end in [alike(path)] if isinstance(end, str)]
    assert len(refusals) > 20
    assert all(path.name in refusal for refusal in refusals)


def test_an_encrypted_column_is_refused_and_its_neighbours_are_read(alike, taken, tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, master):
            return base64.b64encode(key)

    layout = encryption.EncryptionConfiguration(footer_key="f", column_keys={"k": ["key"]}, plaintext_footer=True)
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), layout)
    write_table(table(1000), tmp_path / "x.parquet", encryption_properties=properties)
    assert "x.parquet is encrypted" in alike(tmp_path / "x.parquet", by="key")
    assert alike(tmp_path / "x.parquet")["rows"]["read"] == 1000
    assert sum(taken) == 2000


def test_size_chooses_when_the_switch_is_unset(taken, dump, monkeypatch):
    monkeypatch.delenv(SWITCH, raising=False)
    fastcm.evaluate(dump, **COLUMNS)
    assert not taken
    monkeypatch.setattr(chunks, "_LARGE_INPUT_ROWS", ROWS)
    fastcm.evaluate(dump, **COLUMNS)
    assert sum(taken) == 2 * ROWS
    taken.clear()
    monkeypatch.setattr(chunks, "_LARGE_ROW_GROUP", ROWS + 1)
    fastcm.evaluate(dump, **COLUMNS)
    assert not taken


def test_small_files_count_together(taken, tmp_path, monkeypatch):
    monkeypatch.delenv(SWITCH, raising=False)
    monkeypatch.setattr(chunks, "_LARGE_INPUT_ROWS", 2500)
    for part in range(3):
        write_table(table(1000), tmp_path / f"{part}.parquet")
        fastcm.evaluate(tmp_path, **COLUMNS)
        assert sum(taken) == (6000 if part == 2 else 0)


def test_files_of_different_schemas_in_one_folder(alike, tmp_path):
    rows = table(1000).select(["label", "score", "text"])
    required = pa.schema(field.with_nullable(False) for field in rows.schema)
    unsigned = rows.set_column(0, "label", rows["label"].cast("uint8"))
    for part, each in enumerate([rows, rows.cast(required), unsigned, rows.select([2, 1, 0]), rows]):
        write_table(each, tmp_path / f"{part}.parquet")
    assert alike(tmp_path, by="text")["rows"]["evaluated"] == 5000


def test_text_that_outgrows_its_dictionary(alike, taken, tmp_path):
    options = {"dictionary_pagesize_limit": 20, "max_rows_per_page": 1024}
    keys = pa.array((np.arange(5000) // 500).astype(str))
    write_table(table(5000).append_column("shop", keys), tmp_path / "x.parquet", **options)
    assert alike(tmp_path / "x.parquet", by="shop")["rows"]["evaluated"] == 5000


@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_small_row_groups_share_a_batch(alike, taken, tmp_path, codec):
    rng, rows = np.random.default_rng(0), np.arange(6000)
    # Each row group brings new shops, in an order of its own. Only the later ones have nulls.
    shop = pa.array((rng.integers(9, size=6000) + rows // 700).astype(str), mask=(rows > 2500) & (rows % 7 == 0))
    write_table(table(6000).append_column("shop", shop), tmp_path / "x.parquet", row_group_size=1000, compression=codec)
    assert alike(tmp_path / "x.parquet", label="gappy", by="shop", drop_missing=True)["rows"]["read"] == 6000
    assert taken == [6000] * 3


@pytest.mark.parametrize(
    "keys",
    [np.arange(2000) // 1000 * 500, 500 - np.arange(2000) // 1000 * 500, (np.arange(2000) // 5).astype(str)],
    ids=["wider", "narrower", "more texts"],
)
def test_row_groups_whose_dictionaries_differ_in_type(alike, tmp_path, keys):
    write_table(table(2000).append_column("shop", pa.array(keys)), tmp_path / "x.parquet", row_group_size=1000)
    assert len(alike(tmp_path / "x.parquet", by="shop")["slices"]) == len(set(keys))


def test_a_small_file_loads_no_page_kernel(dump, monkeypatch):
    monkeypatch.delenv(SWITCH, raising=False)
    code = (
        "import sys, fastcm; fastcm.evaluate(sys.argv[1], label='label', score='score');"
        "sys.exit('fastcm.kernels.pages' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, dump]).returncode == 0


def test_a_misspelt_switch_is_refused(dump, monkeypatch):
    monkeypatch.setenv(SWITCH, "off")
    with pytest.raises(fastcm.InputError, match=SWITCH):
        fastcm.evaluate(dump, **COLUMNS)


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        ("lr_binary", {"score": "probability"}),
        ("lr_multiclass", {"score": "probability"}),
        ("hive_nightly", {"score": "champion", "weight": "weight", "by": "country", "drop_missing": True}),
    ],
)
def test_what_spark_wrote(alike, taken, public_data, folder, options):
    assert alike(public_data / "spark" / folder, **options)["rows"]["evaluated"] > 0
    assert taken


def test_a_repeated_column_name_is_refused(alike, tmp_path):
    write_table(table(100).select(["label", "score", "score"]), tmp_path / "x.parquet")
    assert "'score'" in alike(tmp_path / "x.parquet")
