"""A pool of supervised child processes, so that a clip that crashes or hangs native code takes only itself down.

Children are plain subprocesses: pools built on `multiprocessing` fail inside Dask's daemonic workers, and
Beam's own `multi_processing` mode splits work statically and hangs when a worker dies.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

from signreel.errors import ClipRejected, Reason, SignreelError
from signreel.machine import available_cores
from signreel.options import DEFAULT_HANG_SECONDS
from signreel.transforms.child import HEARTBEAT, HEARTBEAT_SECONDS

MakeWorker = Callable[[], Callable[[Any], Any]]

# Left alone, each of these libraries would start a thread per core in every child.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# glibc would give a clip's frames back to the system, and fresh pages for the next clip's cost a tenth of HD's time.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
_SIGNS_OF_A_CRASH = ("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS", "SIGTRAP")
_START_SECONDS = 60  # the least silence that ends a start: libraries may load from a slow disk, and send no beat

LINGER_SECONDS = 20  # a cluster's worker is never told that a run is over, so its children end when left idle

T = TypeVar("T")


class Died(Exception):
    """The child ended before it answered. `verdict` is what that means if it happens again."""

    def __init__(self, verdict: ClipRejected | SignreelError) -> None:
        self.verdict = verdict


def _spawn(*modules: str) -> tuple[Any, IO[bytes]]:
    """A child that imports `modules` while it waits for its first request, and the file with what it prints."""
    log = tempfile.TemporaryFile()  # noqa: SIM115
    command = [sys.executable, "-P", "-m", "signreel.transforms.child", *modules]
    env = {**_KEEP_MEMORY, **os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=env), log


_started_early: deque[tuple[Any, IO[bytes]]] = deque()


def start_early(*modules: str) -> None:
    """Starts the first child before there is a pool, so that it imports its libraries while the launcher does."""
    if available_cores() > 1:
        with suppress(OSError):  # the pool meets it again, and then it is reported
            _started_early.append(_spawn(*modules))


class ChildProcess:
    """Started on first use, and again after it dies. One thread uses it; any may `stop` it or call `watch`."""

    def __init__(self, make_worker: MakeWorker) -> None:
        self._make_worker = make_worker
        self._process: Any = None
        self._is_stopped = self._is_starting = self._has_hung = False
        self._silence: float | None = None  # seconds, while a reply is awaited
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._is_stopped:
                raise SignreelError("the run was stopped")
            if self._process and self._process.poll() is None:
                return
            self.close()
            self._is_starting, self._has_hung = True, False
            try:
                self._process, self._log = _started_early.pop()
            except IndexError:
                self._process, self._log = _spawn()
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

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:  # closes its pipes, which may be broken
                self._log.close()

    def stop(self) -> None:
        """A thread that waits on the child then raises."""
        with self._lock:
            self._is_stopped = True
            if self._process:
                self._kill()


def result_of(future: Future[T]) -> T:
    """Waits in short steps, since on Windows Ctrl-C takes effect only once a wait has ended."""
    while not future.done():
        wait([future], HEARTBEAT_SECONDS)
    return future.result()


class ChildPool:
    """Runs tasks in up to `size` children. Any number of threads may call `map` at once."""

    def __init__(self, make_worker: MakeWorker, size: int, hang_seconds: float = DEFAULT_HANG_SECONDS) -> None:
        self.size = size
        self.on_result: Callable[[int], object] = lambda clips: None
        self.on_failure: Callable[[Exception], object] | None = None  # for whoever uses the results to call
        self._children = [ChildProcess(make_worker) for _ in range(size)]
        self._idle: queue.LifoQueue[ChildProcess] = queue.LifoQueue()
        for child in self._children:
            self._idle.put(child)
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="signreel")
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=(hang_seconds,), daemon=True).start()

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    def _watch(self, hang_seconds: float) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            for child in self._children:
                child.watch(HEARTBEAT_SECONDS, hang_seconds)

    @contextmanager
    def starting(self, tasks: int) -> Iterator[None]:
        """Starts children for that many tasks meanwhile. A failure to start is met again by the first task."""
        starts = [self._threads.submit(self._with_child, ChildProcess.start) for _ in range(min(tasks, self.size))]
        yield
        for start in starts:  # or a task would find them all busy, and start another
            with suppress(Exception):
                result_of(start)

    def _with_child(self, action: Callable[[ChildProcess], Any]) -> Any:
        child = self._idle.get()
        try:
            return action(child)
        finally:
            self._idle.put(child)

    def _run(self, task: Any) -> Any:
        try:
            try:
                result = self._with_child(lambda child: child.run(task))
            except Died:  # once may be the machine's doing
                result = self._with_child(lambda child: child.run(task))
        except ClipRejected as rejection:
            result = rejection
        except Died as death:
            if isinstance(result := death.verdict, SignreelError):
                raise result from None
        self.on_result(1)
        return result

    def map(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """Each task's result or ClipRejected, in order. Only a few finished results are held at a time."""
        pending: deque[Future[Any]] = deque()
        try:
            for task in tasks:
                pending.append(self._threads.submit(self._run, task))
                if len(pending) > 2 * self.size:
                    yield result_of(pending.popleft())
            while pending:
                yield result_of(pending.popleft())
        finally:
            for future in pending:
                future.cancel()

    def close(self) -> None:
        self._closed.set()
        for child in self._children:
            child.stop()
        self._threads.shutdown()
        for child in self._children:
            child.close()


@dataclass
class _Users:
    pool: ChildPool
    users: int = 0
    uses: int = 0


_pools: dict[str, _Users] = {}
_lock = threading.Lock()


def _cores_of_this_process() -> int:
    """Several of Dask's workers may share a machine, and each knows its part."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_worker().state.nthreads
    return available_cores()


@dataclass(frozen=True)
class SharedPool:
    """A handle that can be pickled into a transform. Every copy and thread in one process finds the same pool."""

    make_worker: MakeWorker
    workers: int | None = None  # in each process; by default, one for each core
    hang_seconds: float = DEFAULT_HANG_SECONDS
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextmanager
    def opened(self) -> Iterator[ChildPool]:
        with _lock:
            if self.run_id not in _pools:
                size = self.workers or _cores_of_this_process()
                _pools[self.run_id] = _Users(ChildPool(self.make_worker, size, self.hang_seconds))
            shared = _pools[self.run_id]
            shared.users, shared.uses = shared.users + 1, shared.uses + 1
        try:
            yield shared.pool
        finally:
            with _lock:
                shared.users -= 1
                if not shared.users:
                    timer = threading.Timer(LINGER_SECONDS, self._release, (shared, shared.uses))
                    timer.daemon = True
                    timer.start()

    def _release(self, shared: _Users, uses: int) -> None:
        with _lock:
            if shared.uses != uses:
                return
            del _pools[self.run_id]
        shared.pool.close()
