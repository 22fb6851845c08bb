"""The `signreel` program calls the command's function, prints what it returns, and sets the exit status."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import signreel
from signreel.cli.parser import parse
from signreel.errors import Shortfall, SignreelError, UsageError

_FAILED = 1
_WRONG_CALL = 2
_SIGNALLED = 128  # a shell adds the signal's number to this
_COMMANDS_WITH_WORKERS = ("prepare", "recrop", "scenes")


def _fail(message: object, status: int) -> int:
    """Print `message` as one line on standard error, and return `status`."""
    print("signreel:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def _interrupt(number: int, _frame: object) -> None:
    raise KeyboardInterrupt(number)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make SIGINT and SIGTERM raise a KeyboardInterrupt that holds the signal's number.

    SIGINT needs this too, since a shell starts its background jobs with that signal ignored.
    """
    earlier_handlers = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


def main(argv: list[str] | None = None) -> int:
    """Carry out the command in `argv`, or else in the process's arguments, and return the exit status."""
    # File names need not be valid text, and a terminal's encoding may lack "×".
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with _interruptible():
        try:
            command, keywords = parse(argv)
            result = getattr(signreel, command)(**keywords)
            if result is not None:
                print(result)
        except UsageError as error:
            return _fail(error, _WRONG_CALL)
        except Shortfall as error:
            if error.summary:
                print(error.summary, flush=True)
            return _fail(error, _FAILED)
        except (SignreelError, OSError) as error:
            return _fail(error, _FAILED)
        except KeyboardInterrupt as interrupt:
            return _fail("interrupted; the same command takes up the unfinished work", _SIGNALLED + interrupt.args[0])
    return 0


def _start_first_worker() -> None:
    """Start a worker now, so that it loads its libraries while this process loads its own."""
    from signreel.transforms.pool import start_early

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or its idle threads would spin on the workers' cores
    start_early("signreel.stages.worker")


def run() -> None:
    """Run the program as a process of its own, and exit."""
    if len(sys.argv) > 1 and sys.argv[1] in _COMMANDS_WITH_WORKERS:
        _start_first_worker()
    status = main()
    gc.freeze()  # or Python would spend half a second at exit, sweeping all that Beam imported
    sys.exit(status)
