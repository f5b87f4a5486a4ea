"""The `fastcm` command, and its exit statuses."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

DONE, RULE_FAILED, BAD_INPUT, UNDECIDED, INTERRUPTED = 0, 1, 2, 3, 130
_REPEATS = 50


def main() -> NoReturn:
    try:
        _repeat_interrupts()
        status = _run()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        # Other threads may be deep in a read or a compile, which a normal exit would wait for.
        os._exit(INTERRUPTED)
    sys.exit(status)


def _repeat_interrupts() -> None:
    """Python misses a Ctrl-C that lands between two reads of a pipe that then stalls, so send it again for a while."""
    in_charge = threading.current_thread() is threading.main_thread() and hasattr(signal, "pthread_kill")
    if not in_charge or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)

    def hear(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        raise KeyboardInterrupt

    def repeat(thread: int) -> None:
        while signal.SIGINT not in os.read(reader, 64):
            pass
        for _ in range(_REPEATS):
            time.sleep(0.1)
            signal.pthread_kill(thread, signal.SIGINT)
        os._exit(INTERRUPTED)

    signal.signal(signal.SIGINT, hear)
    threading.Thread(target=repeat, args=(threading.get_ident(),), daemon=True).start()


def _run() -> int:
    import gc

    import click

    from fastcm.cli.commands import fastcm
    from fastcm.errors import InputError
    from fastcm.render.text import printable

    # Importing Numba and pyarrow makes many objects and no garbage, so the usual collections only cost time.
    gc.set_threshold(200_000)
    # Nothing here multiplies matrices, and the library's idle threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return fastcm(prog_name="fastcm", standalone_mode=False) or DONE
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        error.show()
    except InputError as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
    except MemoryError:
        click.echo("Error: out of memory. Use fewer --threads, slices or bins.", err=True)
    finally:
        gc.freeze()
    return BAD_INPUT
