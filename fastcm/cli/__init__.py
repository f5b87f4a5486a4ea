"""The `fastcm` command, and its exit statuses. It imports the rest late, so that a broken install has a status too."""

import gc
import os
import sys
import traceback
from typing import NoReturn

from fastcm.cli.signals import StopSignals
from fastcm.cli.streams import guard_streams
from fastcm.errors import InputError

DONE, RULE_FAILED, BAD_INPUT, UNDECIDED, INTERNAL_ERROR = 0, 1, 2, 3, 70
_COMPLETION = "_FASTCM_COMPLETE"


def main() -> NoReturn:
    guard_streams()
    signals = StopSignals()
    try:
        signals.listen()
        status = _run()
    except BaseException as error:
        # A library may turn the interrupt into an error of its own.
        status = INTERNAL_ERROR if signals.received else _explained(error)
    if signals.received:
        signals.exit()
    sys.exit(status)


def _run() -> int:
    import click

    from fastcm.cli.commands import fastcm

    # Importing Numba and pyarrow makes many objects and no garbage, so the usual collections only cost time.
    gc.set_threshold(200_000)
    # Nothing here multiplies matrices, and the library's idle threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if instruction := os.environ.get(_COMPLETION):
        from click.shell_completion import shell_complete

        return BAD_INPUT if shell_complete(fastcm, {}, "fastcm", _COMPLETION, instruction) else DONE
    try:
        # Click's own `main` would take any EOFError for Ctrl-C, and end any broken pipe with status 1.
        with fastcm.make_context("fastcm", sys.argv[1:]) as context:
            return fastcm.invoke(context) or DONE
    except click.exceptions.Exit:
        return DONE
    except click.ClickException as error:
        error.show()
        return BAD_INPUT
    finally:
        gc.freeze()


def _explained(error: BaseException) -> int:
    """Say what went wrong, and return the status for it."""
    if isinstance(error, InputError):
        from fastcm.render.text import printable

        message = printable(str(error))
    elif isinstance(error, MemoryError):
        message = "out of memory. Use fewer --threads, slices or bins."
    elif isinstance(error, FileNotFoundError) and _working_folder_is_gone():
        message = "The working folder has been deleted. Change to a folder that exists."
    else:
        traceback.print_exception(error)
        print("This is a fault in fastcm or in its installation, not a verdict on the model.", file=sys.stderr)
        return INTERNAL_ERROR
    print(f"Error: {message}", file=sys.stderr)
    return BAD_INPUT


def _working_folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False
