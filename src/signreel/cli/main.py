"""Run the `signreel` command line: parse the arguments, call the command, print its result, set the exit status."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import signreel
from signreel.cli.parser import parse
from signreel.errors import Shortfall, SignreelError, UsageError

_FAILED = 1
_WRONG_CALL = 2
_SIGNALLED = 128  # by the shell's convention, the exit status after a signal is this plus the signal's number
_WORKER_MODULES = {  # by the command whose workers need them
    "prepare": "signreel.stages.worker",
    "recrop": "signreel.stages.worker",
    "scenes": "signreel.stages.worker",
    "segment": "signreel.segmenting.worker",
    "audit": "signreel.auditing.worker",
}


def _fail(message: object, status: int) -> int:
    """Print `message` as one line on standard error, and return `status`."""
    print("signreel:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def _interrupt(number: int, _frame: object) -> None:
    raise KeyboardInterrupt(number)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make SIGINT and SIGTERM raise a KeyboardInterrupt that holds the signal's number.

    Python usually does so for SIGINT itself, but not in a shell's background job, which starts with SIGINT ignored.
    """
    earlier_handlers = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


def _function_of(command: str) -> Callable[..., object]:
    """Return the function that carries out a command. Each is a public name, except that of `review`."""
    if command == "review":
        from signreel.review.server import review

        return review
    return getattr(signreel, command)


def main(argv: list[str] | None = None) -> int:
    """Carry out the command in `argv`, which defaults to the process's arguments, and return the exit status."""
    # Escape the characters that cannot be printed, instead of crashing. A file name may hold bytes that are not valid
    # text, and a terminal's encoding may lack a character of ours, such as the multiplication sign in "640×480".
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with _interruptible():
        try:
            command, keywords = parse(argv)
            result = _function_of(command)(**keywords)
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
            return _fail("interrupted; the same command resumes the work", _SIGNALLED + interrupt.args[0])
    return 0


def _start_first_worker(module: str) -> None:
    """Start a worker process now, so that it loads its libraries while this process loads its own."""
    from signreel.transforms.pool import start_early

    # Keep OpenBLAS to one thread. Otherwise its idle threads would busy-wait on the cores that the workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_early(module)


def run() -> None:
    """Run `main` and exit with its status. This is the entry point of the installed program."""
    if len(sys.argv) > 1 and sys.argv[1] in _WORKER_MODULES:
        _start_first_worker(_WORKER_MODULES[sys.argv[1]])
    status = main()
    # Skip the garbage collection at exit, which would spend half a second on the objects that importing Beam created.
    gc.freeze()
    sys.exit(status)
