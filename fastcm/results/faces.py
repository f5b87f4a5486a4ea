"""What a result and a comparison share: JSON, and the ways to show them. The renderers load when first used."""

import math
from abc import ABC, abstractmethod
from typing import IO, TYPE_CHECKING, Any

from fastcm import storage
from fastcm.render.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCHEMA = 1


def strict(value: Any) -> Any:
    """Copy data into what strict JSON can hold: NaN as null, and an infinity as text."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else None if value != value else str(value)
    if kind is dict:
        return {key: held if type(held) is float and held - held == 0 else strict(held) for key, held in value.items()}
    return [held if type(held) is int else strict(held) for held in value] if kind in (list, tuple) else value


class Shown(ABC):
    schema = SCHEMA
    _kept_view: View | None = None

    @abstractmethod
    def _new_view(self) -> View: ...

    def _view(self) -> View:
        """Kept, since with many slices it takes seconds."""
        self._kept_view = self._kept_view or self._new_view()
        return self._kept_view

    def plot(self) -> "Figure":
        """Return the report's plots as a matplotlib figure."""
        from fastcm.render.plots import figure

        return figure(self._view())

    def report(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the report: one HTML file that opens offline."""
        with storage.writing(path, filesystem) as file:
            self._write_report(file)

    def _write_report(self, file: IO[bytes]) -> None:
        from fastcm.render.report import page

        file.write(page(self._view()).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        from fastcm.render.terminal import as_text

        return as_text(self._view())

    def _repr_html_(self) -> str:
        from fastcm.render.notebook import as_html

        return as_html(self._view())
