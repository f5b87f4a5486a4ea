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

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def plot(self) -> "Figure":
        """Return the report's plots as a matplotlib figure."""
        from fastcm.render.plots import figure

        return figure(self._view)

    def report(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the report: one HTML file that opens offline."""
        storage.check_ending(path, "report")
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


class Exportable(Displayable):
    """One run, which other tools can take."""

    def flat(self) -> dict[str, float]:
        """Return the defined metrics under names such as `country/US/roc_auc`, for MLflow and Weights & Biases."""
        from fastcm.render.exports.flat import flat

        return flat(self.to_dict())

    def junit(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the checks as JUnit XML."""
        storage.check_ending(path, "junit")
        with storage.writing(path, filesystem) as file:
            self._write_junit(file)

    def prometheus(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the metrics in Prometheus's text format."""
        storage.check_ending(path, "prometheus")
        with storage.writing(path, filesystem) as file:
            self._write_prometheus(file)

    def _write_junit(self, file: IO[bytes]) -> None:
        from fastcm.render.exports.junit import junit

        file.write(junit(self._view.summary))

    def _write_prometheus(self, file: IO[bytes]) -> None:
        from fastcm.render.exports.prometheus import prometheus

        file.write(prometheus(self.to_dict()))
