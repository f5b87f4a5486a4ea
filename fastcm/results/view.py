"""What a Result, a Comparison, a Leaderboard and a Trend share. Each output loads when it is first used."""

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NoReturn, Self

from fastcm import storage
from fastcm.checks.gates import Check
from fastcm.findings.finding import Finding
from fastcm.options.keyword_errors import naming_keywords
from fastcm.outputs import json_summary
from fastcm.outputs.json_columns import expanded
from fastcm.outputs.outcome import Outcome
from fastcm.outputs.writers import write_output
from fastcm.results import pickles
from fastcm.storage import FileSystem, PathLike

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class View:
    schema = json_summary.SCHEMA
    _outcome: Outcome
    # That of which it is a slice, a class or an operating point.
    _whole: "View | None"

    def __init__(self, outcome: Outcome, whole: "View | None" = None) -> None:
        """Results come from `evaluate`, `compare`, `load`, `merge`, `trend` and `Evaluator.result`."""
        vars(self).update(_outcome=outcome, _whole=whole)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} cannot be changed. to_dict() gives a copy that can.")

    def __getstate__(self) -> pickles.Pickled:
        """Plain data, with each state as the bytes of its file. A part refers to its whole for those."""
        own = {"whole": self._whole} if self._whole else pickles.of_outcome(self._outcome)
        return own | {"places": pickles.places(self._outcome)}

    def __setstate__(self, pickled: pickles.Pickled) -> None:
        if "places" not in pickled:
            from fastcm.results.old_pickles import upgraded

            pickled = upgraded(pickled)
        View.__init__(self, pickles.outcome_of(pickled), pickled.get("whole"))

    @property
    def findings(self) -> list[Finding]:
        """What is both sure and large enough to act on, the most important first."""
        return deepcopy(self._outcome.findings.listed)

    @property
    def checks(self) -> list[Check]:
        return deepcopy(list(self._outcome.checks))

    @property
    def warnings(self) -> list[dict[str, str]]:
        return json_summary.warnings(self._outcome)

    @property
    def tags(self) -> dict[str, str]:
        return dict(self._outcome.main.model.options.tag)

    @property
    def joins(self) -> list[dict[str, str | int]]:
        return json_summary.joins(self._outcome.main)

    def slice(self, by: Mapping[str, object] | None = None, /, **keys: object) -> Self:
        """Return the slice with these keys. A key that is no Python name goes in a dict: `{"time:day": day}`."""
        return type(self)(self._outcome.slice_with({**(by or {}), **keys}), self._whole or self)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: NaN is None, and an infinity is the text "inf" or "-inf"."""
        return expanded(json_summary.summary_of(self._outcome))

    def table(self) -> "pa.Table":
        """Return one row for each model or step, slice, class, operating point and metric."""
        from fastcm.outputs.arrow_tables import long_table

        return long_table(self._outcome)

    def class_table(self) -> "pa.Table":
        """Return one row for each class, and a column for each metric."""
        from fastcm.outputs.arrow_tables import class_table

        return class_table(self._outcome)

    @naming_keywords
    def curve(self) -> "pa.Table":
        """Return the ROC and PR curves: one row for each slice, class and threshold. Every row's counts are exact."""
        from fastcm.outputs.arrow_tables import curve_table

        return curve_table(self._outcome)

    def flat(self) -> dict[str, float]:
        """Return the defined metrics under names such as `country/US/roc_auc`, for MLflow and Weights & Biases."""
        from fastcm.outputs.flat import flat

        return flat(self._outcome)

    def markdown(self) -> str:
        """Return the verdict, the findings and the main tables, for a pull request or a chat."""
        from fastcm.outputs.markdown import markdown

        return markdown(self._outcome)

    def plot(self, kind: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw the report's plots, or one of roc, pr, calibration, gains, scores and confusion, on `ax`."""
        from fastcm.outputs.charts.matplotlib_figure import figure, one_plot

        return figure(self._outcome) if kind is None and ax is None else one_plot(self._outcome, kind or "roc", ax)

    def report(self, path: PathLike, *, filesystem: FileSystem = None) -> None:
        """Write the report: one HTML file that opens offline."""
        self._write_to(path, "report", filesystem)

    def junit(self, path: PathLike, *, filesystem: FileSystem = None) -> None:
        """Write the checks as JUnit XML."""
        self._write_to(path, "junit", filesystem)

    def prometheus(self, path: PathLike, *, filesystem: FileSystem = None) -> None:
        """Write the metrics in Prometheus's text format."""
        self._write_to(path, "prometheus", filesystem)

    @naming_keywords
    def _write_to(self, path: PathLike, output: str, filesystem: FileSystem) -> None:
        storage.check_ending(path, output)
        with storage.writing(path, filesystem) as file:
            write_output(self._outcome, output, str(path), file)

    def __repr__(self) -> str:
        from fastcm.outputs.terminal import as_text

        return as_text(self._outcome)

    def _repr_html_(self) -> str:
        from fastcm.outputs.notebook import as_html

        return as_html(self._outcome)
