"""Run a child of the pool, which reads pickled requests on standard input and pickles replies to standard output.

The first request is a function that makes the worker. Each later one is a task for that worker. The program's
arguments name modules to import while it waits for the first request.
"""

import _thread
import gc
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Any

from signreel.errors import ClipRejected, SignreelError
from signreel.machine import uncollected

HEARTBEAT = ...  # sent among the replies while a task makes progress
HEARTBEAT_SECONDS = 0.5


def _take_stdin() -> IO[bytes]:
    """Return the pipe of requests, and put the null device in its place as standard input.

    On Windows, loading a library such as NumPy's waits for any thread that is reading standard input.
    """
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


def _read_requests(pipe: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Queue each request, and end the process when the pipe closes.

    This runs in a thread of its own, so that the child ends with the launcher even in the middle of a clip.
    """
    try:
        while True:
            requests.put(pickle.load(pipe))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


class _Replies:
    """Sends the replies to the launcher, and heartbeats between them."""

    def __init__(self) -> None:
        # Native libraries print to standard output, so replies get a descriptor of their own.
        self._file = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._lock = threading.Lock()
        self._has_progressed = False

    def send(self, value: Any) -> None:
        with self._lock:
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()

    def note_progress(self, *_: object) -> None:
        """Handle SIGINT, whose arrival shows that the main thread is running Python."""
        self._has_progressed = True

    def beat(self) -> None:
        """Interrupt the main thread again and again, and send a heartbeat each time that it responds.

        Python runs a signal's handler only between bytecodes, so a task that is stuck in native code sends none.
        """
        while True:
            self._has_progressed = False
            _thread.interrupt_main()
            time.sleep(HEARTBEAT_SECONDS)
            if self._has_progressed:
                self.send(HEARTBEAT)


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, and return its result or the exception that the launcher should raise."""
    try:
        return function(*args)
    except (ClipRejected, SignreelError) as error:
        return error
    except OSError as error:
        return SignreelError(str(error))
    except MemoryError:
        return SignreelError("a worker ran out of memory; try fewer --workers")
    except Exception:
        return RuntimeError(f"signreel has a bug, met on {args}:\n{traceback.format_exc()}")


def main() -> None:
    """Make the worker, and then do its tasks until the launcher closes the pipe."""
    replies = _Replies()
    signal.signal(signal.SIGINT, replies.note_progress)  # so a real Ctrl-C, which is the launcher's, does nothing
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(_take_stdin(), requests), daemon=True).start()
    threading.Thread(target=replies.beat, daemon=True).start()
    with uncollected():  # imports make little garbage, and sweeping for it would take a tenth of their time
        for module in sys.argv[1:]:
            importlib.import_module(module)
        make_worker = requests.get()
        worker = _attempt(make_worker)
        gc.freeze()
    replies.send(worker if isinstance(worker, Exception) else None)
    while True:
        replies.send(_attempt(worker, requests.get()))
        # Decoders sit in reference cycles, and Python cannot see their size. Freezing keeps the next sweep short.
        gc.collect()
        gc.freeze()


if __name__ == "__main__":
    main()
