"""What a command writes and prints, and its exit status."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import IO, Any

import click

from fastcm import storage
from fastcm.cli import DONE, RULE_FAILED, UNDECIDED
from fastcm.errors import InputError
from fastcm.render.text import printable


def paths_of(states: Iterable[str]) -> list[str]:
    return [path for pattern in states for path in storage.expand(pattern)]


class Outputs:
    def __init__(self, keywords: dict[str, Any], inputs: Sequence[str], may_replace_input: str = "") -> None:
        """Take the output options out of `keywords`, and refuse now what could not be written later."""
        self._as_json = keywords.pop("json")
        given = {kind: keywords.pop(kind, None) for kind in ("save", "table", "curve", "report", "junit", "prometheus")}
        self._paths = {kind: path for kind, path in given.items() if path is not None}
        self.only_shown = not {"save", "curve", "report"} & set(self._paths)
        self._kinds: dict[str, str] = {}
        for kind, path in self._paths.items():
            storage.check_ending(path, kind)
            storage.check_writable(path)
            if (other := self._kinds.setdefault(storage.locate(path).resolved(), kind)) != kind:
                raise InputError(f"--{other} and --{kind} name the same file, {storage.redacted(path)}.")
        if "curve" in self._paths and keywords.get("pred") and not keywords.get("score"):
            raise InputError("--curve needs scores. Name their column with --score.")
        if "curve" in self._paths and keywords.get("predictions"):
            raise InputError("--curve needs scores, but --predictions says that the columns are predictions.")
        if "curve" in self._paths and keywords.get("no_label"):
            raise InputError("--curve needs labels, and a run with --no-label has none.")
        self._refuse_to_overwrite(map(os.path.realpath, inputs), may_replace_input)
        self._refuse_to_overwrite(map(os.path.realpath, paths_of(keywords.get("against", ()))), "save")
        self._undecided = keywords.get("undecided")

    def deliver(self, result: Any, seconds: float | None = None) -> int:
        """Take a result, a comparison, a leaderboard or a trend. Its files appear together, once all are written."""
        evaluation = getattr(result, "steps", [getattr(result, "baseline", result)])[-1]._evaluation
        self._refuse_to_overwrite(stamp[0] for run in evaluation.runs for stamp in run.files)
        with ExitStack() as files:
            for kind, path in self._paths.items():
                file = files.enter_context(storage.writing(path))
                _write(result, kind, path, file)
                file.flush()
        self._print(result, seconds, evaluation.options.threads)
        for warning in result.warnings:
            click.echo(f"Warning: {printable(warning['message'])}", err=True)
        checks = getattr(result, "checks", ())
        verdicts = {check["verdict"] for check in checks if not (self._undecided == "pass" and check.get("forgivable"))}
        if "fail" in verdicts or ("undecided" in verdicts and self._undecided == "fail"):
            return RULE_FAILED
        return UNDECIDED if "undecided" in verdicts else DONE

    def _print(self, result: Any, seconds: float | None, threads: int | None) -> None:
        if self._as_json:
            _print_json(result._summary(), threads)
        else:
            from fastcm.render.terminal import show

            show(result._view, seconds=seconds)

    def _refuse_to_overwrite(self, inputs: Iterable[str], except_for: str = "") -> None:
        for path in inputs:
            if self._kinds.get(path, except_for) != except_for:
                raise InputError(f"--{self._kinds[path]} would overwrite {path}, which is an input. Name another file.")


def write_junit_error(path: str, message: str) -> None:
    """It replaces an earlier verdict, and no other file."""
    from fastcm.render.exports.junit import junit_error

    storage.check_ending(path, "junit")
    entry = storage.locate(path).entry()
    if not (entry and entry.size) or b"<testsuite" in storage.read_bytes(path)[:200]:
        with storage.writing(path) as file:
            file.write(junit_error(message))


def _print_json(summary: dict[str, Any], threads: int | None) -> None:
    from fastcm.render.json_columns import expanded, is_wide

    if is_wide(summary):
        from fastcm.kernels.threads import usable_cores
        from fastcm.render.json_text import pieces

        # It is not indented, since nobody reads that many slices by eye.
        sys.stdout.writelines(pieces(summary, threads or usable_cores()))
    else:
        sys.stdout.write(json.dumps(expanded(summary), indent=2, allow_nan=False))
    sys.stdout.write("\n")


def _write(result: Any, kind: str, path: str, file: IO[bytes]) -> None:
    if kind == "save":
        from fastcm.state.file import write

        write(result._saved(), file)
    elif kind in ("report", "junit", "prometheus"):
        getattr(result, f"_write_{kind}")(file)
    else:
        from fastcm.render.table_file import write_table

        write_table(result.table() if kind == "table" else result.curve(), storage.redacted(path), file)
