"""The parent's side of one child process."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from signreel.errors import ClipRejected, Reason, SignreelError
from signreel.transforms.child import HEARTBEAT

MakeWorker = Callable[[], Callable[[Any], Any]]

# Left alone, each of these libraries would start a thread per core in every child.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_SIGNS_OF_A_CRASH = ("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS", "SIGTRAP")
_START_SECONDS = 60  # the least silence that ends a start: libraries may load from a slow disk, and send no beat


class Died(Exception):
    """The child ended before it answered. `verdict` is what that means if it happens again."""

    def __init__(self, verdict: ClipRejected | SignreelError) -> None:
        self.verdict = verdict


class ChildProcess:
    """Started on first use, and again after it dies. One thread uses it; any may `stop` it or call `watch`."""

    def __init__(self, make_worker: MakeWorker) -> None:
        self._make_worker = make_worker
        self._process: Any = None
        self._is_stopped = self._is_starting = self._has_hung = False
        self._silence: float | None = None  # seconds, while a reply is awaited
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def start(self) -> None:
        with self._lock:
            if self._is_stopped:
                raise SignreelError("the run was stopped")
            if self._process and self._process.poll() is None:
                return
            self._reap()
            self._is_starting, self._has_hung = True, False
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "signreel.transforms.child"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        try:
            self._exchange(self._make_worker)
        except Died:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            failure = f"a worker could not start ({'it made no progress' if self._has_hung else self._ending()})"
            raise Died(SignreelError(f"{failure}: {last_words}" if last_words else failure)) from None
        except Exception:
            self._kill()
            raise
        self._is_starting = False

    def run(self, task: Any) -> Any:
        self.start()
        return self._exchange(task)

    def watch(self, seconds: float, limit: float) -> None:
        """Count `seconds` of silence, and end a child that passes `limit`. A clock would also count a suspension."""
        with self._lock:
            if (silence := self._silence) is not None:
                self._silence = silence + seconds
                if silence > (max(limit, _START_SECONDS) if self._is_starting else limit):
                    self._has_hung = True
                    self._process.kill()

    def _exchange(self, request: Any) -> Any:
        self._silence = 0
        try:
            pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            while (reply := pickle.load(self._process.stdout)) is HEARTBEAT:
                self._silence = 0
        except (EOFError, OSError, pickle.UnpicklingError):
            self._kill()
            if self._is_stopped:
                raise SignreelError("the run was stopped") from None
            raise Died(self._verdict()) from None
        finally:
            with self._lock:  # or `watch` could write its count over this, and end an idle child
                self._silence = None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _ending(self) -> str:
        status = self._process.returncode
        return signal.Signals(-status).name if status < 0 else f"exit status {status}"

    def _verdict(self) -> ClipRejected | SignreelError:
        if self._has_hung:
            return ClipRejected(Reason.HUNG, "native code made no progress on it, twice")
        if self._ending() in _SIGNS_OF_A_CRASH or self._process.returncode >= 0:
            return ClipRejected(Reason.CRASHED, f"it ended a worker twice ({self._ending()})")
        return SignreelError(f"workers keep being killed ({self._ending()}); if memory is short, try fewer --workers")

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _reap(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # closes its pipes, which may be broken
                pass

    def stop(self) -> None:
        """A thread that waits on the child then raises."""
        with self._lock:
            self._is_stopped = True
            if self._process:
                self._kill()

    def close(self) -> None:
        self._reap()
        self._log.close()
