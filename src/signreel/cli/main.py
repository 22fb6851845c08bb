"""The `signreel` program: calls the command's function, prints what it returns, and sets the exit status."""

import gc
import os
import signal
import sys

import signreel
from signreel.cli.parser import parse
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.transforms.pool import start_early


def _fail(message: object, status: int) -> int:
    print("signreel:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def _interrupt(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def main(argv: list[str] | None = None) -> int:
    # File names need not be valid text, and a terminal's encoding may lack "×".
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # SIGINT too: a shell starts background jobs with it ignored, and they should stop when told to.
    before = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        command, options = parse(argv)
        if (result := getattr(signreel, command)(**options)) is not None:
            print(result)
    except UsageError as error:
        return _fail(error, 2)
    except Shortfall as error:
        if error.summary:
            print(error.summary, flush=True)
        return _fail(error, 1)
    except (SignreelError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt as interrupt:
        return _fail("interrupted; the same command takes up the unfinished work", 128 + interrupt.args[0])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 0


def run() -> None:
    """The process's entry point."""
    if sys.argv[1:2] in (["prepare"], ["recrop"], ["scenes"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin, on the workers' cores
        start_early("signreel.stages.worker")
    status = main()
    gc.freeze()  # or Python would spend half a second at exit, sweeping all that Beam imported
    sys.exit(status)
