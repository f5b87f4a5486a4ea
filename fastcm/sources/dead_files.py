"""Files that their folder's writer does not count: replaced in a table, never committed, or still being copied."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from fastcm.errors import InputError
from fastcm.storage import HIDDEN, REQUESTS_AT_ONCE, Location

COPYING = "._COPYING_"
_MARKERS = ("_delta_log", ".hoodie", "metadata", "_spark_metadata", "_temporary")
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[\da-f-]+)(\.gz)?\.metadata\.json(\.gz)?")
_NO_TABLE_DATA = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|arrows?|feather|ipc)(\.\w+)?$", re.IGNORECASE)
_SPARK_LOG = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"-tid-(\d+)-")
_TABLE_READERS = {
    "Delta": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "Iceberg": "table.scan().to_arrow_batch_reader()",
    "Hudi": "spark.read.format('hudi').load(path)",
}


class Table(NamedTuple):
    format: str
    folder: str

    def refusal(self) -> InputError:
        return InputError(
            f"{self.folder} is a table in the {self.format} format, whose folder also holds deleted and replaced rows. "
            f"Pass the table's own reader from Python: fastcm.evaluate({_TABLE_READERS[self.format]}, ...)."
        )


class _Writer(NamedTuple):
    """What a folder and those above it tell of the files in it."""

    table: Table | None = None
    # The names in the log of a Spark stream.
    streamed: frozenset[str] | None = None


class DeadFiles:
    """Judges the files of one source, and collects warnings. Each folder is looked at once.

    Folders and files are given by their real paths, with links followed.
    """

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}
        self._markers: dict[str, set[str]] = {}
        self._writers: dict[str, _Writer] = {}
        self._commits: dict[str, Callable[[str, str], bool]] = {}
        self._tables: dict[Table, None] = {}
        self._read: list[str] = []
        self._left_out: list[str] = []
        # Folders with `_temporary` and no `_SUCCESS`.
        self.unfinished: dict[str, Location] = {}

    def listed(self, folder: Location, names: list[str]) -> None:
        """Take a folder's listing, which spares asking for its markers."""
        self._names[folder.path] = names
        self._markers[folder.path] = set(_MARKERS).intersection(names)
        self._note_unfinished(folder)

    def look_above(self, folders: Iterable[Location]) -> None:
        """Ask for the markers of these folders and all above them, at once, since each request to a store is slow."""
        new: dict[str, Location] = {}
        for folder in folders:
            new |= {each.path: each for each in _upward(folder) if each.path not in self._markers}
        markers = [folder.child(name) for folder in new.values() for name in _MARKERS]
        if any(folder.filesystem is not None for folder in new.values()):
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                found = list(pool.map(_is_folder, markers))
        else:
            found = list(map(_is_folder, markers))
        self._markers |= {path: set() for path in new}
        for marker in (marker for marker, exists in zip(markers, found, strict=True) if exists):
            self._markers[marker.parent().path].add(marker.base)

    def keeps(self, folder: Location, name: str, named: bool) -> bool:
        """Say whether to read a file. One that is `named` by itself is always read, since it may be a live one."""
        table, streamed = self._writer(folder)
        if table and not _NO_TABLE_DATA.search(name):
            if not named:
                raise table.refusal()
            self._tables[table] = None
            return True
        is_live = not name.endswith(COPYING) and (streamed is None or name in streamed)
        if is_live and (transaction := _TRANSACTION.search(name)):
            if folder.path not in self._commits:
                self._commits[folder.path] = _databricks_commits(folder, self._names.get(folder.path) or _names(folder))
            is_live = self._commits[folder.path](name, transaction[1])
        if not is_live:
            (self._read if named else self._left_out).append(folder.child(name).name)
        return is_live or named

    def notes(self) -> tuple[tuple[str, str], ...]:
        notes = [
            (
                "table_files",
                f"Files of the {table.format} table {table.folder} were read one by one. Unless they are its live "
                "files, deleted and replaced rows were counted. To be sure, pass the table's own reader from Python: "
                f"fastcm.evaluate({_TABLE_READERS[table.format]}, ...).",
            )
            for table in self._tables
        ]
        if self._read:
            way = "Its rows may be repeated or incomplete. Pass the folder, and such files are left out."
            notes.append(
                ("uncommitted_files", f"Read, though its writer has not committed it: {_some(self._read)}. {way}")
            )
        if self._left_out:
            fault = "Left out, because its writer has replaced it or has not committed it"
            notes.append(("files_left_out", f"{fault}: {_some(self._left_out)}. To read such a file, name it."))
        if self.unfinished:
            folders = _some([folder.name for folder in self.unfinished.values()])
            way = "Rows may be missing: run again when the job that writes it has finished."
            notes.append(("unfinished_job", f"There is _temporary and no _SUCCESS in {folders}. {way}"))
        return tuple(notes)

    def _writer(self, folder: Location) -> _Writer:
        if folder.path not in self._writers:
            if folder.path not in self._markers:
                self.look_above([folder])
            above = self._writer(parent) if (parent := _parent(folder)) else _Writer()
            is_partition, markers = "=" in folder.base, self._markers[folder.path]
            # A table ignores hidden folders that are not its own, and a stream writes only to partitions.
            is_foreign = folder.base.startswith(HIDDEN) and not is_partition and folder.base != "_change_data"
            table = _table(folder, markers) or (None if is_foreign else above.table)
            streamed = above.streamed if is_partition else None
            if "_spark_metadata" in markers and not table:
                streamed = _streamed(folder.child("_spark_metadata"))
            self._writers[folder.path] = _Writer(table, streamed)
        return self._writers[folder.path]

    def note_jobs(self, folders: Iterable[Location]) -> None:
        """A job keeps `_temporary` above its partitions."""
        for folder in folders:
            for each in _upward(folder):
                self._note_unfinished(each)
                if "=" not in each.base:
                    break

    def _note_unfinished(self, folder: Location) -> None:
        if "_temporary" in self._markers[folder.path]:
            self._markers[folder.path].remove("_temporary")
            if not folder.child("_SUCCESS").entry():
                self.unfinished[folder.path] = folder


def _parent(folder: Location) -> Location | None:
    parent = folder.parent()
    return parent if parent.path not in ("", folder.path) else None


def _upward(folder: Location | None) -> Iterator[Location]:
    while folder:
        yield folder
        folder = _parent(folder)


def _is_folder(location: Location) -> bool:
    # Access is often granted to one prefix alone.
    with suppress(InputError):
        return bool((entry := location.entry()) and entry.is_folder)
    return False


def _names(folder: Location) -> list[str]:
    with suppress(InputError):
        return folder.names()
    return []


def _some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more"


def _table(folder: Location, markers: set[str]) -> Table | None:
    if "metadata" in markers and any(map(_ICEBERG_METADATA.fullmatch, _names(folder.child("metadata")))):
        return Table("Iceberg", folder.name)
    kind = "Delta" if "_delta_log" in markers else "Hudi" if ".hoodie" in markers else None
    return Table(kind, folder.name) if kind else None


def _unreadable(log: Location) -> InputError:
    return InputError(
        f"{log.name} cannot be read as a list of committed files, so the live rows are not known. "
        "Run again when its writer has finished, or read the folder with Spark and pass the frame."
    )


def _streamed(folder: Location) -> frozenset[str]:
    """Read the log from its last compaction on. Its paths fail once the folder is moved, but file names are unique."""
    batches = sorted((int(match[1]), match[0]) for match in map(_SPARK_LOG.fullmatch, folder.names()) if match)
    first = max((number for number, name in batches if name.endswith(".compact")), default=0)
    actions: dict[str, str] = {}
    for log in (folder.child(name) for number, name in batches if number >= first):
        try:
            _version, *lines = log.read().splitlines()
            actions |= {unquote(each["path"].rpartition("/")[2]): each["action"] for each in map(json.loads, lines)}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _unreadable(log) from None
    return frozenset(name for name, action in actions.items() if action == "add")


def _databricks_commits(folder: Location, names: list[str]) -> Callable[[str, str], bool]:
    """Return a test of whether a file, written in a transaction, is live."""
    marked = {name.rpartition("_")[2] for name in names if name.startswith(("_started_", "_committed_"))}
    added: set[str] = set()
    removed: set[str] = set()
    for marker in (folder.child(name) for name in names if name.startswith("_committed_")):
        try:
            commit = json.loads(marker.read())
            added.update(commit["added"])
            removed.update(commit["removed"])
        except (ValueError, LookupError, TypeError):
            raise _unreadable(marker) from None
    # Old markers are cleaned away, and their files stay.
    return lambda name, transaction: name not in removed and (name in added or transaction not in marked)
