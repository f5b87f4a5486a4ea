"""Write made-up predictions as Parquet: python scripts/synthetic_dump.py FILE ROWS [SEED]"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COUNTRIES = ["BR", "DE", "IN", "JP", "US"]
GROUP = 1_000_000


def predictions(rows, rng):
    """Three calibrated models, the challenger a little better than the others. All do worse in some countries."""
    label = rng.random(rows) < 0.1
    country = rng.integers(len(COUNTRIES), size=rows)
    columns = {"label": label.astype(np.int8), "country": pa.DictionaryArray.from_arrays(country, COUNTRIES)}
    columns["user_id"] = np.arange(rows) % max(rows // 20, 1)
    shared = rng.normal(size=rows)
    for name, skill, own in (("score", 1.8, rng), ("challenger", 1.85, rng), ("retrained", 1.8, *rng.spawn(1))):
        gap = skill + 0.15 * country
        evidence = gap * label + 0.8 * shared + 0.6 * own.normal(size=rows)
        columns[name] = (1 / (1 + 9 * np.exp(gap * (gap / 2 - evidence)))).astype(np.float32)
    return pa.table(columns)


def write(path, rows, seed=0):
    rng, draft = np.random.default_rng(seed), path.with_name(f".{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(draft, predictions(1, rng).schema) as writer:
        for start in range(0, rows, GROUP):
            writer.write_table(predictions(min(GROUP, rows - start), rng))
    draft.replace(path)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
