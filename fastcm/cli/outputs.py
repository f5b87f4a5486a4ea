"""What a command writes and prints, and its exit status."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from fastcm import storage
from fastcm.cli import DONE, RULE_FAILED, UNDECIDED
from fastcm.errors import InputError
from fastcm.options.joins import named_sources, parse_joins
from fastcm.options.needs import CURVES, refuse_unmet
from fastcm.options.settings import Settings
from fastcm.options.table import OPTIONS, OUTPUT, parse_options
from fastcm.options.values import several
from fastcm.text import printable

if TYPE_CHECKING:
    from fastcm.outputs.outcome import Outcome


def paths_of(states: Iterable[str]) -> list[str]:
    return [path for pattern in states for path in storage.expand(pattern)]


class Outputs:
    def __init__(self, keywords: dict[str, Any], inputs: Sequence[str], may_replace_input: str = "") -> None:
        """Take the output options out of `keywords`, and refuse now what could not be written later."""
        self._as_json, self._in_full = keywords.pop("json"), keywords.pop("all")
        given = {kind: keywords.pop(kind, None) for kind, option in OPTIONS.items() if option.effect is OUTPUT}
        self._paths = {kind: path for kind, path in given.items() if path is not None}
        self._as_markdown = given["markdown"] == "-" and bool(self._paths.pop("markdown"))
        if self._as_markdown and self._as_json:
            raise InputError("--json and --markdown - both print to standard output. Name a file for --markdown.")
        self.only_shown = not {"save", "curve", "report"} & set(self._paths)
        self._kinds: dict[str, str] = {}
        for kind, path in self._paths.items():
            storage.check_ending(path, kind)
            storage.check_writable(path)
            if (other := self._kinds.setdefault(storage.locate(path).resolved(), kind)) != kind:
                raise InputError(f"--{other} and --{kind} name the same file, {storage.redacted(path)}.")
        if "curve" in self._paths:
            options = parse_options(keywords)
            settings = Settings.of(options)._replace(
                classes=None, scored=bool(options.score) and not options.predictions
            )
            refuse_unmet([CURVES._replace(subject="--curve")], options, settings)
        joined = (path for _, path in named_sources(parse_joins("", keywords.get("join") or ()), ()))
        self._refuse_to_overwrite(map(os.path.realpath, [*inputs, *map(str, joined)]), may_replace_input)
        self._refuse_to_overwrite(map(os.path.realpath, paths_of(map(str, several(keywords.get("against"))))), "save")
        self._undecided = keywords.get("undecided")

    def deliver(self, outcome: "Outcome", seconds: float | None = None) -> int:
        """Its files appear together, once all are written."""
        from concurrent.futures import ThreadPoolExecutor

        from fastcm.outputs.writers import write_output
        from fastcm.storage.messages import failing_as

        def write(kind: str, file: BinaryIO) -> None:
            with failing_as("write", name := storage.redacted(self._paths[kind])):
                write_output(outcome, kind, name, file)
                file.flush()

        self._refuse_to_overwrite(stamp[0] for run in outcome.main.model.runs for stamp in run.files)
        with ExitStack() as files:
            saving = None
            for kind in sorted(self._paths, key=lambda kind: kind != "save"):
                file = files.enter_context(storage.writing(self._paths[kind]))
                if kind == "save" and len(self._paths) > 1:
                    # Compressing needs no GIL, so the other files are made meanwhile.
                    saving = (pool := ThreadPoolExecutor(1)).submit(write, kind, file)
                    pool.shutdown(wait=False)
                else:
                    write(kind, file)
            if saving:
                saving.result()
        self._print(outcome, seconds)
        for _, message in outcome.warnings:
            click.echo(f"Warning: {printable(message)}", err=True)
        checks = outcome.checks
        verdicts = {check["verdict"] for check in checks if not (self._undecided == "pass" and check.get("forgivable"))}
        if "fail" in verdicts or ("undecided" in verdicts and self._undecided == "fail"):
            return RULE_FAILED
        return UNDECIDED if "undecided" in verdicts else DONE

    def _print(self, outcome: "Outcome", seconds: float | None) -> None:
        if self._as_json:
            _print_json(outcome)
            return
        from fastcm.outputs import markdown, terminal

        if self._as_markdown:
            terminal.write(markdown.markdown(outcome).splitlines(), sys.stdout)
        else:
            terminal.show(outcome, self._in_full, seconds)

    def _refuse_to_overwrite(self, inputs: Iterable[str], except_for: str = "") -> None:
        for path in inputs:
            if self._kinds.get(path, except_for) != except_for:
                raise InputError(f"--{self._kinds[path]} would overwrite {path}, which is an input. Name another file.")


def write_junit_error(path: str, message: str) -> None:
    """It replaces an earlier verdict, and no other file."""
    from fastcm.outputs.junit import junit_error

    storage.check_ending(path, "junit")
    entry = storage.locate(path).entry()
    if not (entry and entry.size) or b"<testsuite" in storage.read_bytes(path)[:200]:
        with storage.writing(path) as file:
            file.write(junit_error(message))


def _print_json(outcome: "Outcome") -> None:
    from fastcm.outputs.json_columns import expanded, is_wide
    from fastcm.outputs.json_summary import summary_of

    summary, threads = summary_of(outcome), outcome.main.model.options.threads
    if is_wide(summary):
        from fastcm.kernels.thread_pool import usable_cores
        from fastcm.outputs.json_text import pieces

        # It is not indented, since nobody reads that many slices by eye.
        sys.stdout.writelines(pieces(summary, threads or usable_cores()))
    else:
        sys.stdout.write(json.dumps(expanded(summary), indent=2, allow_nan=False))
    sys.stdout.write("\n")
