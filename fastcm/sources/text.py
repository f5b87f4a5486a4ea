"""Text files: their bytes as UTF-8, in blocks of whole lines."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from fastcm.errors import InputError

BLOCK_BYTES = 4 * 2**20
ROW_LIMIT = 32 * 2**20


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


def text_chunks(stream: Any, encoding: str | None, name: str) -> tuple[bytes, Iterator[bytes]]:
    """Return the first piece of the text that is more than white space, and all of the pieces from there on."""
    chunks = _chunks(stream, encoding, name)
    chunks = chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks)
    if (first := next((chunk for chunk in chunks if chunk and not chunk.isspace()), None)) is None:
        raise InputError(f"{name} is empty. Its writer may have failed: write it again, or leave it out.")
    return first, chain([first], chunks)


def line_blocks(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Yield blocks that end at a line's end. A file that fits one block comes as one."""
    rest, chunks = b"", iter(chunks)
    chunk = next(chunks)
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
