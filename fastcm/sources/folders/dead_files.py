"""Files that their folder's writer does not count: replaced in a table, never committed, or still being copied."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import compress
from urllib.parse import unquote

from fastcm.errors import InputError
from fastcm.options.refusals import Note, refuse_unless_accepted
from fastcm.sources.columns.where import Condition
from fastcm.sources.folders.input_file import InputFile, partition_values
from fastcm.sources.lakehouse.table_formats import TABLE_FORMATS, TableFormat, refusing_failure, table_format
from fastcm.storage.locations import Location, concurrently, is_hidden

COPYING = "._COPYING_"
_MARKERS = (*(table.marker for table in TABLE_FORMATS), "_spark_metadata", "_temporary")
_NO_TABLE_DATA = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|arrows?|feather|ipc)(\.\w+)?$", re.IGNORECASE)
_SPARK_LOG = re.compile(r"(\d+)(\.compact)?")
_TRANSACTION = re.compile(r"-tid-(\d+)-")
_NOTES = {
    "uncommitted_files": "Its writer has replaced or has not committed {}, so rows may be repeated or incomplete. "
    "Pass the folder, and such files are left out.",
    "prefix_left_out": "An object and a folder are both called {}. To read the folder, end the address with /.",
    "unfinished_job": "There is _temporary and no later _SUCCESS in {}. "
    "Rows may be missing: run again when the job that writes it has finished.",
    "files_left_out": "Left out, because its writer has replaced it or has not committed it: {}. "
    "To read such a file, name it and pass --accept uncommitted_files.",
}
# A copy of a folder gives `_SUCCESS` and `_temporary` new times, in any order.
_COPYING_NS = 600 * 10**9


class DeadFiles:
    """Judges the files of one source by their real paths, and collects faults. Each folder is looked at once."""

    def __init__(self, conditions: Iterable[Condition] = ()) -> None:
        self._conditions = conditions
        self._folders: dict[str, Location] = {}
        self._listings: dict[str, list[str]] = {}
        self._markers: dict[str, set[str]] = {}
        self._tables: dict[str, None] = {}
        self._suspects: dict[str, dict[str, None]] = {code: {} for code in _NOTES}
        self._table, self._streamed = cache(self._find_table), cache(self._find_stream)
        self._live = cache(_live_files)
        self._commits = cache(
            lambda folder: _databricks_commits(folder, self._listings.get(folder.path) or _names(folder))
        )
        self._check_job = cache(self._check_finished)

    def listed(self, folder: Location, names: list[str]) -> None:
        """Take a folder's listing, which spares asking for its markers."""
        self._listings[folder.path], self._markers[folder.path] = names, set(_MARKERS).intersection(names)
        if "_temporary" in names and _is_unfinished(folder):
            self.suspect("unfinished_job", folder)

    def look_above(self, files: Iterable[InputFile]) -> None:
        """Ask for the markers of every folder above these files, at once, since each request to a store is slow."""
        one_each = {file.stamp.path.rpartition("/")[0]: file for file in files if not file.read_once}
        self._folders |= {path: _real_folder(file) for path, file in one_each.items()}
        new = {each for folder in self._folders.values() for each in _upward(folder) if each.path not in self._markers}
        self._markers |= {folder.path: set() for folder in new}
        markers = [folder.child(name) for folder in new for name in _MARKERS]
        for marker in compress(markers, concurrently(is_folder, markers, any(each.is_remote for each in new))):
            self._markers[marker.parent().path].add(marker.base)

    def keeps(self, file: InputFile) -> bool:
        """Say whether to read a file, after `look_above`. A named one is never left out: `notes` judges it."""
        if file.read_once:
            return True
        path, _, name = file.stamp.path.rpartition("/")
        if found := self._table(folder := self._folders[path]):
            if not _NO_TABLE_DATA.search(name):
                self._note_table(*found, file)
            return True
        self._check_job(folder)
        streamed = self._streamed(folder)
        is_live = not name.endswith(COPYING) and (streamed is None or name in streamed)
        if is_live and (transaction := _TRANSACTION.search(name)):
            is_live = self._commits(folder)(name, transaction[1])
        if not is_live:
            self.suspect("uncommitted_files" if file.named else "files_left_out", folder.child(name))
        return is_live or file.named

    def notes(self, accepted: Collection[str]) -> tuple[Note, ...]:
        """Refuse what would give a wrong number, unless it is accepted."""
        notes = [("table_files", message) for message in self._tables]
        notes += [(code, _NOTES[code].format(_some(list(names)))) for code, names in self._suspects.items() if names]
        return tuple(refuse_unless_accepted(notes, [*accepted, "files_left_out"]))

    def suspect(self, code: str, place: Location) -> None:
        if not any(condition.rules_out(partition_values(place.child(""))) for condition in self._conditions):
            self._suspects[code][place.name] = None

    def _note_table(self, table: TableFormat, folder: Location, file: InputFile) -> None:
        if not file.named:
            raise table.refusal(folder.name)
        if any(condition.rules_out(file.partitions) for condition in self._conditions):
            return
        if (live := self._live(table, folder)) is None:
            fault = "They could not be checked: unless they are its live files, deleted and replaced rows count too"
        elif file.stamp.path not in live:
            fault = "Some are not among its live files, so deleted and replaced rows count too"
        elif live[file.stamp.path]:
            fault = "Some hold rows that the table has deleted, and those count too"
        else:
            return
        start = f"Files of the {table.name} table {folder.name} are named one by one."
        self._tables[f"{start} {fault}. {table.way_out(folder.name)}"] = None

    def _find_table(self, folder: Location) -> tuple[TableFormat, Location] | None:
        if table := table_format(folder, self._markers[folder.path].__contains__):
            return table, folder
        # A table ignores hidden folders that are not its own.
        is_foreign = is_hidden(folder.base) and folder.base != "_change_data"
        return self._table(parent) if (parent := _parent(folder)) and not is_foreign else None

    def _find_stream(self, folder: Location) -> frozenset[str] | None:
        """Return the names in the log of the Spark stream that writes to this folder or partition."""
        if "_spark_metadata" in self._markers[folder.path]:
            return _streamed(folder.child("_spark_metadata"))
        return self._streamed(parent) if "=" in folder.base and (parent := _parent(folder)) else None

    def _check_finished(self, folder: Location) -> None:
        """A job keeps `_temporary` above its partitions."""
        if "_temporary" in self._markers[folder.path] and _is_unfinished(folder):
            self.suspect("unfinished_job", folder)
        if "=" in folder.base and (parent := _parent(folder)):
            self._check_job(parent)


def _is_unfinished(folder: Location) -> bool:
    """Judge a folder that has `_temporary`. A job that appends leaves the `_SUCCESS` of the one before in place."""
    if not (success := folder.child("_SUCCESS").entry()):
        return True
    work = folder.child("_temporary")
    entries = work.remote_entries(recursive=True) if work.is_remote else [work.entry()]
    return any(entry and entry.modified_ns > success.modified_ns + _COPYING_NS for entry in entries)


def _live_files(table: TableFormat, folder: Location) -> dict[str, bool] | None:
    """Say of each live file whether some of its rows are deleted. None if the table cannot be asked."""
    with suppress(InputError), refusing_failure(folder.name):
        return {file.resolved: file.has_deletes for file in table.snapshot(folder).files(())}
    return None


def _real_folder(file: InputFile) -> Location:
    real, location = file.stamp.path.rpartition("/")[0], file.location
    return Location(location.parent().path if location.is_remote else real or "/", real, location.filesystem)


def _parent(folder: Location) -> Location | None:
    parent = folder.parent()
    return parent if parent.path not in ("", folder.path) else None


def _upward(folder: Location | None) -> Iterator[Location]:
    while folder:
        yield folder
        folder = _parent(folder)


def is_folder(location: Location) -> bool:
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
