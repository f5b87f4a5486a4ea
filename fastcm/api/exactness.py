"""`exact` and `memory`: checked before any data is read, and then applied to a state."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from fastcm.api.inquiry import Inquiry
from fastcm.engines.jobs import Job
from fastcm.engines.threads import usable_cores
from fastcm.errors import InputError
from fastcm.scan.reader import RowReader
from fastcm.sources.batch import Request
from fastcm.spec.values import byte_size, whole_number
from fastcm.state.state import State, distinct_slices

_USUAL_MEMORY, _LEAST_MEMORY = "1GB", 10**6


class Exactness:
    def __init__(self, keywords: Mapping[str, Any], inquiry: Inquiry) -> None:
        self.wanted = bool(keywords.get("exact"))
        self._inquiry, self._threads, memory = inquiry, keywords.get("threads"), keywords.get("memory")
        if memory is not None and not self.wanted:
            raise InputError("--memory caps what --exact holds, and any other run has flat memory. Add --exact.")
        if self.wanted:
            self._memory = byte_size("--memory", _USUAL_MEMORY if memory is None else memory, _LEAST_MEMORY)
        # Before a scheduler is called. A frame's own engine shows once the job is open.
        if keywords.get("scheduler") is not None:
            self.check_engine("Dask")

    def check_engine(self, remote: str | None) -> None:
        if self.wanted and remote:
            raise InputError(
                f"--exact sorts the rows in one process, so it cannot run on {remote}. Evaluate the files on this "
                "machine's threads, or leave --exact out and tighten the bounds with --pin or more --bins."
            )

    def applied(self, state: State, job: Job, request: Request, new_reader: Callable[[], RowReader]) -> State:
        """The counts of hard predictions are exact as they are."""
        if not (self.wanted and state.settings.scored):
            return state
        from fastcm.exact.refining import Refining

        threads = usable_cores() if self._threads is None else whole_number("--threads", self._threads, 1)
        refining = Refining(self._memory, threads, self._inquiry.points, self._inquiry.asked.max_fpr)
        # Exact values belong to the slices as they are shown, so those are the ones to save.
        state = replace(distinct_slices(state), unjoined=None)
        spellings = state.spellings()
        return refining.refined(state, job, request, lambda: new_reader().spelling_as(spellings))
