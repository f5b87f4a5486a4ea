"""`fastcm inspect`: what the files hold, and a command to start from."""

import json
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from fastcm.cli.trial import checked_options
from fastcm.options.table import flag, parse_options
from fastcm.outputs import terminal
from fastcm.sources.batch import Request
from fastcm.sources.columns.description import Description
from fastcm.sources.columns.partition_values import partition_name
from fastcm.sources.files import is_remote, source_name
from fastcm.sources.folders.dead_files import DeadFiles
from fastcm.sources.folders.file_list import list_files
from fastcm.sources.folders.input_file import InputFile
from fastcm.sources.formats import describe
from fastcm.sources.snapshots import describe_snapshot
from fastcm.storage import concurrently, redacted
from fastcm.text import plural, printable, shortened, width

_SHOWN_COLUMNS, _SHOWN_FILES, _SHOWN_VALUES = 200, 10, 5


def inspect_sources(sources: Sequence[str], keywords: Mapping[str, str | None], as_json: bool) -> None:
    """The keywords say how to read text files."""
    given = parse_options(keywords)
    request = Request((), encoding=given.encoding, names=given.names, delimiter=given.delimiter, quote=given.quote)
    files, tables = list_files(sources, DeadFiles())
    descriptions = concurrently(
        lambda file: describe(file, request, with_sample=file is files[0]), files, is_remote(files)
    )
    for file, description in chain.from_iterable(map(describe_snapshot, tables)):
        files.append(file)
        descriptions.append(description)
    usual = _usual(descriptions)
    if usual is not descriptions[0] and not (file := files[descriptions.index(usual)]).read_once:
        usual = describe(file, request, with_sample=True)
    found = _summary(files, descriptions, usual)
    words = [word for name, value in keywords.items() if value is not None for word in (flag(name), value)]
    again = None if any(file.read_once for file in files) else list(sources)
    suggested, found["doubts"] = checked_options(again, request, usual, keywords)
    found["command"] = shlex.join(["fastcm", "eval", *map(redacted, sources), *words, *suggested])
    name = tables[0].name if len(sources) == len(tables) == 1 else source_name(sources)
    lines = [json.dumps(found, indent=2)] if as_json else list(map(printable, _lines(name, found)))
    terminal.write(lines, sys.stdout)


def _usual(descriptions: list[Description]) -> Description:
    # Types read off a few rows differ by chance, so text files are compared by their names alone.
    shapes = [frozenset((name, each.sampled or kind) for name, kind in each.columns) for each in descriptions]
    return descriptions[shapes.index(Counter(shapes).most_common(1)[0][0])]


def _summary(files: list[InputFile], descriptions: list[Description], usual: Description) -> dict[str, Any]:
    partitions: dict[str, dict[object, None]] = {}
    for file in files:
        for key, value in file.partitions.items():
            partitions.setdefault(key, {})[partition_name(value)] = None
    counts = [each.rows for each in descriptions]
    differing = ((file, _differences(each, usual)) for file, each in zip(files, descriptions, strict=True))
    return {
        "files": len(files),
        "formats": sorted({each.format for each in descriptions}),
        "rows": None if None in counts else sum(filter(None, counts)),
        "bytes": None if any(file.read_once for file in files) else sum(file.stamp.size for file in files),
        "columns": [{"name": name, "type": kind} for name, kind in usual.columns],
        "partitions": {key: list(values) for key, values in partitions.items()},
        "differing": [{"file": file.name, "differences": faults} for file, faults in differing if faults],
    }


def _differences(found: Description, usual: Description) -> list[str]:
    own, others = dict(found.columns), dict(usual.columns)
    faults = [f"lacks {name}" for name in others if name not in own]
    faults += [f"adds {name}" for name in own if name not in others]
    if not (found.sampled or usual.sampled):
        faults += [
            f"{name} is {kind}, not {others[name]}" for name, kind in own.items() if others.get(name, kind) != kind
        ]
    return faults


def _size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} bytes" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _some(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more"]


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    names = [shortened(printable(name), 60) for name, _ in pairs]
    room = max(map(width, names), default=0) + 2
    return [name + " " * (room - width(name)) + text for name, (_, text) in zip(names, pairs, strict=True)]


def _lines(name: str, found: dict[str, Any]) -> list[str]:
    facts = [f"{plural(found['files'], 'file')} ({', '.join(found['formats'])})"]
    facts.append("rows not counted" if found["rows"] is None else plural(found["rows"], "row"))
    facts += [] if found["bytes"] is None else [_size(found["bytes"])]
    partitions = [
        (key, ", ".join(_some(["(null)" if value is None else str(value) for value in values], _SHOWN_VALUES)))
        for key, values in found["partitions"].items()
    ]
    differing = [
        f"{each['file']}: {'; '.join(_some(each['differences'], _SHOWN_VALUES))}" for each in found["differing"]
    ]
    sections = {
        "Columns": _some(_aligned([(each["name"], each["type"]) for each in found["columns"]]), _SHOWN_COLUMNS),
        "Partition folders": _aligned(partitions),
        "Files whose columns differ": _some(differing, _SHOWN_FILES),
        "In doubt": found["doubts"],
        "A command to start from (check its columns)": [found["command"]],
    }
    lines = [f"{name}: {', '.join(facts)}"]
    for title, entries in sections.items():
        lines += ["", title, *(f"  {entry}" for entry in entries)] if entries else []
    return lines
