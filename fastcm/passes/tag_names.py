"""A reading that finds which tags there are, where the labels are lists of names and `--classes` is not given."""

from dataclasses import replace

import numpy as np

from fastcm.engines.protocols import batches_of
from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.labels import Label, canonical, sorted_labels
from fastcm.options.table import Options
from fastcm.sources import open_source
from fastcm.sources.batch import ColumnRequest, Request


def tag_names(source: object, request: Request, options: Options) -> tuple[Label, ...]:
    """Sorted. There are none if the source cannot be read again, or if a column holds other values."""
    found: set[Label] = set()
    for name in request.tags.columns if request.tags else ():
        flat = replace(request, columns=(wanted := ColumnRequest(name, "value"),), flatten=(name, False), tags=None)
        if not isinstance(splits := open_source(source, flat, options.filesystem).splits, list):
            return ()
        for column in (batch.columns[wanted] for batch in batches_of(splits)):
            codes = np.unique(column.values if column.missing is None else column.values[~column.missing])
            if len(codes) and column.levels is None:
                return ()
            found.update(canonical((column.levels or ())[code]) for code in codes)
            if fault := limits.classes_fault(len(found)):
                raise InputError(fault)
    return sorted_labels(found - set(options.ignore_label))
