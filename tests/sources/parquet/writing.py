import inspect

import pyarrow.parquet as pq

_LIMITS_PAGE_ROWS = "max_rows_per_page" in inspect.signature(pq.write_table).parameters


def write_table(table, path, max_rows_per_page=None, **options):
    """Older pyarrow cannot limit a page's rows. It ends a page after each batch instead, if that is over its size."""
    if max_rows_per_page and _LIMITS_PAGE_ROWS:
        options["max_rows_per_page"] = max_rows_per_page
    elif max_rows_per_page and max_rows_per_page < len(table):
        options |= {"write_batch_size": int(max_rows_per_page), "data_page_size": 1}
    pq.write_table(table, path, **options)
