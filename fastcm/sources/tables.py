"""Arrow record batches, for engines that read their own data."""

from collections.abc import Iterable
from typing import Any

from fastcm.sources.batch import Batch, Request
from fastcm.sources.plan import Plan


def needed_columns(names: Iterable[str], request: Request, origin: str = "the frame") -> list[str]:
    """Return the top-level columns that a request reads, and refuse it if one is missing."""
    return Plan(list(names), request, origin).needed


def record_batch(batch: Any, request: Request, origin: str, offset: int = 0) -> Batch:
    return Plan(batch.schema.names, request, origin).batch(batch, batch.num_rows, offset)
