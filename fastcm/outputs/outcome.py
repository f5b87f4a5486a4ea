"""All that an output is given: the estimates of a model, candidates or steps, with their checks and findings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from fastcm.checks.gates import Check
from fastcm.errors import InputError
from fastcm.estimates.selection import Selection
from fastcm.findings.summary import Findings, findings_of, ranked
from fastcm.findings.warnings import joint_warnings, step_warnings, warnings_of
from fastcm.options.refusals import Note
from fastcm.state.file import Saved

Kind = Literal["result", "comparison", "leaderboard", "trend"]


@dataclass(frozen=True)
class Outcome:
    kind: Kind
    # One result of each candidate or step. A candidate's changes lead to the baseline.
    parts: tuple[Selection, ...]
    checks: tuple[Check, ...] = ()
    # Of a trend: the warnings about its call, what names a step, and the file of each.
    notes: tuple[Note, ...] = ()
    key: str = "step"
    sources: tuple[str, ...] = ()
    # With `--search`, the findings are made at once, so that its slices need not be kept.
    searched: Findings | None = None

    @property
    def is_paired(self) -> bool:
        return self.kind in ("comparison", "leaderboard")

    @property
    def main(self) -> Selection:
        """The model that an output leads with: the best candidate, or the last step."""
        return ranked(self.parts)[0] if self.kind == "leaderboard" else self.parts[-1]

    @property
    def models(self) -> dict[str, Selection]:
        """Each by itself, under the name that outputs give it. A lone model has none."""
        if self.kind == "comparison":
            return self.parts[0].sides()
        if self.kind == "leaderboard":
            sides = [self.parts[0].sides()["baseline"], *(part.sides()["candidate"] for part in self.parts)]
            return {side.name: side for side in sides}
        return {"": self.main}

    def of(self, *parts: Selection) -> "Outcome":
        """For a slice, a class or an operating point, which has no checks of its own."""
        return replace(self, parts=parts, checks=(), notes=(), searched=None)

    def each(self) -> Iterator["Outcome"]:
        """Of each candidate or step by itself, with its own checks."""
        for part in self.parts:
            checks = tuple(check for check in self.checks if check.get("candidate") == part.name)
            yield Outcome("comparison" if self.is_paired else "result", (part,), checks)

    def slice_with(self, by: Mapping[str, object]) -> "Outcome":
        """A trend leaves out the steps that lack it."""
        found, lacking = [], KeyError()
        for part in self.parts:
            try:
                found.append(part.slice_with(by))
            except KeyError as error:
                lacking = error
        if not found:
            raise lacking
        return self.of(*found)

    def saved(self) -> Saved:
        if not self.main.is_whole:
            raise InputError("Only a whole result has a state, not one of its slices, classes or operating points.")
        saved = self.main.model.saved()
        return saved._replace(state=saved.state.to_save())

    @cached_property
    def findings(self) -> Findings:
        return self.searched or findings_of(self.parts, self.kind == "trend")

    @cached_property
    def warnings(self) -> list[Note]:
        if not self.main.is_whole:
            return []
        if self.kind == "trend":
            return [*self.notes, *step_warnings([(part.name, part.model) for part in self.parts])]
        if self.kind == "result":
            return warnings_of(self.main.model)
        article = "the " if self.kind == "comparison" else ""
        return joint_warnings({article + name: part.model for name, part in self.models.items()})
