"""Find what a glob names, here or on a store."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from fastcm.errors import InputError
from fastcm.storage.locations import URI, Entry, FileSystem, Location, PathLike, is_hidden, locate

_WILDCARD = re.compile(r"[*?[]")


def matches(pattern: Location) -> list[Entry]:
    """Find what a path or a glob names. A name that exists is never read as a glob."""
    if entry := pattern.entry():
        return [entry]
    parts: list[str] = []
    while _WILDCARD.search(pattern.name) and pattern.base:
        parts.insert(0, pattern.base)
        pattern = pattern.parent()
    start = pattern.entry() if parts else None
    return list(_matches_below(start, parts)) if start else []


def _matches_below(entry: Entry, parts: list[str], is_listed: bool = False) -> Iterator[Entry]:
    """A listing shows an object and a folder of one name apart, and a look-up shows only the object."""
    if not parts:
        yield entry
        return
    folder = entry.location
    if not (entry.is_folder or (not is_listed and folder.prefix())):
        return
    part, *rest = parts
    is_glob = bool(_WILDCARD.search(part))
    # A store's listing describes its objects, which spares a request for each.
    listed: dict[str, list[Entry]] = {}
    for each in folder.remote_entries(recursive=False) if is_glob and folder.is_remote else ():
        listed.setdefault(each.location.base, []).append(each)
    names = [part] if not is_glob else list(listed) if folder.is_remote else folder.names()
    if part == "**":
        yield from _matches_below(entry, rest or ["*"])
        rest = parts if rest else []
        names = names if rest else []
    for name in [part] if part in names else names:
        if name == part or (fnmatchcase(name, part) and (is_hidden(part) or not is_hidden(name))):
            child = folder.child(name)
            if name in listed:
                for each in listed[name]:
                    yield from _matches_below(each, rest, is_listed=True)
            elif found := child.entry():
                yield from _matches_below(found, rest)
            elif name != part:
                raise InputError(f"Cannot read {child.name}: it is a link to nothing, or was just removed.")


def expand(pattern: PathLike, filesystem: FileSystem = None) -> list[str]:
    """Return the paths that a glob matches, sorted. Any other path comes back as it is."""
    location, text = locate(pattern, filesystem), os.fsdecode(pattern)
    if not _WILDCARD.search(location.name):
        return [text]
    uri = URI.fullmatch(text)
    found = sorted({entry.location.address for entry in matches(location) if not entry.is_folder})
    if not found:
        raise InputError(f"No file matches {location.name}.")
    return [address + ((uri and uri[6]) or "") for address in found]
