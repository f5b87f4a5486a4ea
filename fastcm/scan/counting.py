"""The pass that makes a state. An engine runs it over the splits of a source."""

from collections.abc import Mapping, Sequence

from fastcm.errors import InputError
from fastcm.scan.accumulator import Accumulator
from fastcm.scan.reader import RowReader, request_for
from fastcm.spec.labels import Label
from fastcm.spec.layout import Layout, Widths, settle
from fastcm.spec.options import ScanOptions
from fastcm.spec.settings import Settings
from fastcm.state.partial import Partial, merge_partials


class Counting:
    def __init__(
        self, options: ScanOptions, refusals: Mapping[str, str] | None = None, earlier: Settings | None = None
    ) -> None:
        """The scan ends at its first batch if `refusals` has a message for its task, or if it cannot join `earlier`."""
        self._earlier = earlier
        self.options = options
        self.request = request_for(options)
        self.refusals = dict(refusals or {})
        # Shared by the threads, so that a part of another width is refused by name.
        self._first: list[tuple[Layout, str]] = []

    def start(self, labels_seen: Sequence[Label] = ()) -> Accumulator:
        return Accumulator(RowReader(self.options, self.layout_for, labels_seen=labels_seen))

    def merge(self, parts: Sequence[Partial]) -> Partial:
        for part in parts:
            if part.first_seen:
                self.layout_for(*part.first_seen)
        first_seen = next(((layout.widths, origin) for layout, origin in self._first), None)
        return merge_partials(parts)._replace(first_seen=first_seen)

    def layout_for(self, widths: Widths, origin: str) -> Layout:
        if not self._first:
            layout = settle(self.options, widths)
            if refusal := self.refusals.get(layout.settings.task or ""):
                raise InputError(refusal)
            if self._earlier and (difference := self._earlier.difference(layout.settings)):
                raise InputError(f"These rows do not fit the earlier ones: {difference}.")
            self._first.append((layout, origin))
        layout, first_origin = self._first[0]
        for role, ours, theirs in zip(widths._fields, widths, layout.widths, strict=True):
            if ours != theirs:
                raise InputError(
                    f"The rows differ in length: --{role} has {ours} values a row in {origin}, but {theirs} in "
                    f"{'earlier rows' if origin == first_origin else first_origin}."
                )
        return layout
