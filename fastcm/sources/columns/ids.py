"""Text as ids. A column may have millions of different ones, so they are hashed and never become Python strings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.key_hashes import find_unclean, hash_texts
from fastcm.ragged import offsets_of
from fastcm.sources.batch import TEXT_ID, Column, any_marked

Clean = Callable[[str], str | None]


def text_ids(text: np.ndarray, offsets: np.ndarray, missing: np.ndarray | None, clean: Clean | None) -> Column:
    """Take the bytes of all values, end to end. `clean` rewrites a value, and may make it null."""
    text, offsets, ids = frozen(text), frozen(offsets), np.empty(len(offsets) - 1, TEXT_ID)
    hash_texts(text, offsets, ids.view(np.uint64).reshape(-1, 2))
    if clean:
        find_unclean(text, offsets, unclean := np.empty(len(ids), bool))
        ends = zip(offsets[:-1][unclean].tolist(), offsets[1:][unclean].tolist(), strict=True)
        cleaned = [clean(text[start:stop].tobytes().decode()) for start, stop in ends]
        ids[unclean] = level_ids([word or "" for word in cleaned]).values
        unclean[unclean] = [word is None for word in cleaned]
        missing = any_marked(missing, unclean)
    return Column(ids, missing)


def level_ids(levels: list[object]) -> Column:
    texts = list(map(_spelling, levels))
    offsets = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)))
    return text_ids(np.frombuffer(b"".join(texts), np.uint8), offsets, None, None)


def _spelling(level: Any) -> bytes:
    is_whole = isinstance(level, int) or (isinstance(level, float) and level.is_integer())
    return str(int(level) if is_whole else level).encode(errors="surrogatepass")
