"""The ways to show a result or a comparison. The renderers load when first used."""

from abc import ABC, abstractmethod
from typing import IO, TYPE_CHECKING, Any

from fastcm import storage
from fastcm.render.view import View
from fastcm.results.summary import SCHEMA

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayable(ABC):
    schema = SCHEMA

    @property
    @abstractmethod
    def _view(self) -> View: ...

    def plot(self) -> "Figure":
        """Return the report's plots as a matplotlib figure."""
        from fastcm.render.plots import figure

        return figure(self._view)

    def report(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the report: one HTML file that opens offline."""
        with storage.writing(path, filesystem) as file:
            self._write_report(file)

    def _write_report(self, file: IO[bytes]) -> None:
        from fastcm.render.report import page

        file.write(page(self._view).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        from fastcm.render.terminal import as_text

        return as_text(self._view)

    def _repr_html_(self) -> str:
        from fastcm.render.notebook import as_html

        return as_html(self._view)
