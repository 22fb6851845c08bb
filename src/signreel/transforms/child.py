"""The program of a child process: pickled requests on standard input, pickled replies on standard output.

The first request is a function that makes the worker. Each later one is a task for that worker. The arguments
name modules to import meanwhile.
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

HEARTBEAT = ...  # sent among the replies while a task makes progress
HEARTBEAT_SECONDS = 0.5


def _take_stdin() -> IO[bytes]:
    """On Windows, loading a library such as NumPy's waits for any thread that is reading standard input."""
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


def _read_requests(pipe: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Runs beside the work, so that the child ends with its parent even in the middle of a clip."""
    try:
        while True:
            requests.put(pickle.load(pipe))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    os._exit(0)


class _Replies:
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
        self._has_progressed = True

    def beat(self) -> None:
        """Python runs a signal's handler only between bytecodes, so a task stuck in native code sends no beat."""
        while True:
            self._has_progressed = False
            _thread.interrupt_main()
            time.sleep(HEARTBEAT_SECONDS)
            if self._has_progressed:
                self.send(HEARTBEAT)


def _attempt(function: Callable[..., Any], *args: Any) -> Any:
    """The result, or the exception for the parent to raise."""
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
    replies = _Replies()
    signal.signal(signal.SIGINT, replies.note_progress)  # so a real Ctrl-C, which is the parent's, does nothing
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(_take_stdin(), requests), daemon=True).start()
    threading.Thread(target=replies.beat, daemon=True).start()
    gc.disable()  # imports make little garbage, and sweeping for it would take a tenth of their time
    for module in sys.argv[1:]:
        importlib.import_module(module)
    worker = _attempt(requests.get())
    gc.freeze()
    gc.enable()
    replies.send(worker if isinstance(worker, Exception) else None)
    while True:
        replies.send(_attempt(worker, requests.get()))
        # Decoders sit in reference cycles, and Python cannot see their size. Freezing keeps the next sweep short.
        gc.collect()
        gc.freeze()


if __name__ == "__main__":
    main()
