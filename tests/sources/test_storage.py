import errno
import os
import subprocess
import sys

import fsspec
import pytest
from pyarrow import fs

from fastcm import storage
from fastcm.errors import InputError
from sources.reading import read, saved


def test_writing_makes_folders_and_keeps_modes_and_links(tmp_path):
    target = tmp_path / "a/b/out"
    with storage.writing(target) as file:
        file.write(b"old")
        assert not target.exists()
    target.chmod(0o600)
    (link := tmp_path / "latest").symlink_to(target)
    with storage.writing(link) as file:
        file.write(b"new")
        file.close()
    assert (storage.read_bytes(target), target.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)
    assert os.listdir(target.parent) == ["out"]


@pytest.mark.parametrize(
    ("fault", "seen"), [(OSError(errno.ENOSPC, "full"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_write_harms_nothing(tmp_path, fault, seen):
    target = saved(tmp_path / "out", b"old")
    with pytest.raises(seen) as caught, storage.writing(target) as file:
        file.write(b"partial")
        raise fault
    assert (os.listdir(tmp_path), target.read_bytes()) == (["out"], b"old")
    assert seen is KeyboardInterrupt or f"{target}: No space left" in str(caught.value)


def test_standard_output_is_written_in_place(tmp_path):
    code = "from fastcm.storage import writing\nwith writing('/dev/stdout') as file: file.write(b'second')"
    with saved(tmp_path / "log", b"first ").open("ab") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"first second"


def test_check_writable(tmp_path):
    storage.check_writable(tmp_path / "new/folder/out")
    assert not os.listdir(tmp_path)
    for path, words in (
        (tmp_path, "is a folder"),
        (saved(tmp_path / "file", b"") / "out", "not a folder"),
        ("", "path"),
    ):
        with pytest.raises(InputError, match=words):
            storage.check_writable(path)


def test_expand(tmp_path):
    paths = [str(saved(tmp_path / name, b"")) for name in ("a.fcm", "b[1].fcm", ".c.fcm", "d.txt")]
    assert storage.expand(f"{tmp_path}/*.fcm") == paths[:2]
    assert storage.expand(paths[1]) == [paths[1]]
    with pytest.raises(InputError, match="No file matches"):
        storage.expand(f"{tmp_path}/*.csv")
    with pytest.raises(InputError, match="No such file"):
        storage.read_bytes(tmp_path / "missing")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/a b?region=x&token=y", "s3://bucket/a b"),
        ("no 'abfs://box@account.example/a?sv=1&sig=y' here", "no 'abfs://box@account.example/a' here"),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
    ],
)
def test_redacted(text, shown):
    assert storage.redacted(text) == shown


@pytest.mark.parametrize("kind", ["fsspec memory", "fsspec local", "pyarrow local", "pyarrow subtree"])
def test_filesystems(tmp_path, kind):
    filesystem, root = {
        "fsspec memory": (fsspec.filesystem("memory"), f"memory://{tmp_path.name}"),
        "fsspec local": (fsspec.filesystem("file"), tmp_path),
        "pyarrow local": (fs.LocalFileSystem(), tmp_path),
        "pyarrow subtree": (fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "below"),
    }[kind]
    for name in ("k=a/1.csv", "k=b/2.csv", "_skipped/3.csv"):
        with storage.writing(f"{root}/{name}", filesystem) as file:
            file.write(b"n,m\n1,2\n")
    assert read(root, "k", filesystem=filesystem) == read(f"{root}/*/*.csv", "k", filesystem=filesystem) == ["a", "b"]
    [path] = storage.expand(f"{root}/*/1.*", filesystem)
    assert storage.read_bytes(path, filesystem) == b"n,m\n1,2\n"


@pytest.mark.parametrize("server", ["hdfs://namenode", "viewfs://cluster", "sftp://me@box", "store://box:8020"])
def test_a_server_is_no_part_of_the_path_on_a_filesystem(tmp_path, server):
    path, memory = saved(tmp_path / "k=a/1.csv", "n,m\n1,2\n"), fsspec.filesystem("memory")
    memory.pipe(str(path), path.read_bytes())
    for filesystem in (fs.LocalFileSystem(), fsspec.filesystem("file"), memory):
        assert read(f"{server}{tmp_path}", "k", filesystem=filesystem) == ["a"]
