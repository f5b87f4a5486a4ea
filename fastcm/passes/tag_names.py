"""A reading that finds which tags there are, where the labels are lists of names and `--classes` is not given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fastcm.engines.jobs import Engine, open_job
from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.labels import Label, canonical, sorted_labels
from fastcm.options.table import Options
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources.batch import Batch, ColumnRequest, Request


@dataclass
class _Names:
    """A pass over one flattened column, and its own worker."""

    request: Request
    found: set[Label] = field(default_factory=set)

    def start(self) -> "_Names":
        return _Names(self.request)

    def add(self, batch: Batch) -> None:
        [column] = batch.columns.values()
        if column.levels is None or batch.ends is None:
            if batch.rows and (column.missing is None or not column.missing.all()):
                raise InputError(f"{batch.origin}: the labels and the predictions must both be lists of names.")
            return
        codes = column.values if column.missing is None else column.values[~column.missing]
        self.found |= {canonical(column.levels[code]) for code in set(codes.tolist())}
        if fault := limits.classes_fault(len(self.found)):
            raise InputError(fault)

    def finish(self) -> set[Label]:
        return self.found

    def merge(self, parts: Sequence[set[Label]]) -> set[Label]:
        return set().union(*parts)


def tag_names(source: object, scan: ScanPass, options: Options) -> tuple[Label, ...]:
    """Sorted. There are none if the source cannot be read again."""
    found: set[Label] = set()
    for name in scan.request.tags.columns if scan.request.tags else ():
        request = replace(scan.request, columns=(ColumnRequest(name, "value"),), flatten=(name, False), tags=None)
        with open_job(source, request, Engine(options.threads, filesystem=options.filesystem), None) as job:
            if not job.repeatable:
                return ()
            found |= job.run(_Names(request))
    return sorted_labels(found - set(options.ignore_label))
