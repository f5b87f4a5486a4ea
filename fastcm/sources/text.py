"""Text files: their bytes as UTF-8, in blocks of whole lines."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.plan import Folders

BLOCK_BYTES = 4 * 2**20
ROW_LIMIT = 32 * 2**20
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]')


def wrong_encoding(name: str, encoding: str | None) -> InputError:
    return InputError(
        f"{name} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding, such as cp1252 or utf-16."
    )


def _chunks(stream: Any, encoding: str | None, name: str) -> Iterator[bytes]:
    chunks = iter(lambda: stream.read(BLOCK_BYTES), b"")
    if encoding is None:
        yield from chunks
        return
    try:
        "a".encode(encoding)
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not known. Examples are utf-8, cp1252 and utf-16.") from None
    except UnicodeError:
        raise wrong_encoding(name, encoding) from None


def line_blocks(stream: Any, encoding: str | None, name: str) -> Iterator[bytes]:
    """Yield blocks that end at a line's end. A file that fits one block comes as one."""
    rest = b""
    chunks = _chunks(stream, encoding, name)
    chunk = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for following in chunks:
        last = chunk.rfind(b"\n")
        end = max(last, chunk.rfind(b"\r", last + 1)) + 1
        if end:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = chunk[end:]
        elif len(rest := rest + chunk) > ROW_LIMIT:
            raise InputError(f"{name} has a line longer than {ROW_LIMIT >> 20} MiB, which is the limit. Is it a table?")
        chunk = following
    last_block = rest + chunk
    yield last_block if last_block.endswith((b"\n", b"\r")) else last_block + b"\n"


def text_start(stream: Any, encoding: str | None, name: str) -> tuple[bool, bytes, Iterator[bytes]]:
    """Return whether the text is JSON Lines, its first block, and the other blocks."""
    blocks = line_blocks(stream, encoding, name)
    first = next((block for block in blocks if not block.isspace()), None)
    if first is None:
        raise InputError(f"{name} is empty. Its writer may have failed: write it again, or leave it out.")
    json = _JSON_START.match(first)
    if json and json[1]:
        raise InputError(f"{name} is one JSON array. Write JSON Lines, one object a line: jq -c '.[]' does that.")
    return bool(json) or name.lower().endswith((".jsonl", ".ndjson")), first, blocks


def text_batches(stream: Any, request: Request, name: str, folders: Folders) -> Iterator[Batch]:
    is_json, first, blocks = text_start(stream, request.encoding, name)
    if is_json:
        from fastcm.sources.json_lines import JsonReader

        return JsonReader(first, request, name, folders).batches(chain([first], blocks))
    from fastcm.sources.delimited import DelimitedReader
    from fastcm.sources.header import find_header

    header = find_header(first, request, name, folders)
    return DelimitedReader(header, request, name, folders).batches(chain([first[header.size :]], blocks))
