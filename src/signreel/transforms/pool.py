"""Run tasks in supervised child processes, so that a clip that crashes or hangs native code takes only itself down.

The pool is signreel's own because those built on `multiprocessing` fail inside Dask's daemonic workers, and
Beam's `multi_processing` mode splits work statically and hangs when a worker dies.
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
from signreel.machine import MEMORY_PER_CORE_VARIABLE, available_cores
from signreel.options import DEFAULT_HANG_SECONDS
from signreel.transforms.child import HEARTBEAT, HEARTBEAT_SECONDS
from signreel.transforms.forking import CAN_FORK, Surroundings, fork_child

MakeWorker = Callable[[], Callable[[Any], Any]]  # is called once in each child, and returns what does its tasks

# Left alone, each of these libraries would start a thread per core in every child.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# glibc would give a clip's frames back to the system, and fresh pages for the next clip's cost a tenth of HD's time.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
_SIGNS_OF_A_CRASH = ("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS", "SIGTRAP")

# A child that is starting may be silent for at least this long, since libraries may load from a slow disk.
_START_SECONDS = 60
# A cluster's worker is never told that a run is over, so a shared pool is closed when it has been idle for this long.
LINGER_SECONDS = 20
_USABLE_MEMORY_SHARE = 0.8  # of a Dask worker's limit; the rest is for the worker itself

T = TypeVar("T")


class Died(Exception):
    """A child ended before it answered. `verdict` is what to report if that happens a second time."""

    def __init__(self, verdict: ClipRejected | SignreelError) -> None:
        self.verdict = verdict


@dataclass(frozen=True)
class _Started:
    """A process that runs the child's program, and the temporary file that takes what it prints."""

    process: Any  # a `subprocess.Popen` or a `ForkedProcess`
    log: IO[bytes]

    @property
    def ending(self) -> str:
        """Say how the process ended, as "SIGSEGV" or "exit status 1"."""
        status = self.process.returncode
        return signal.Signals(-status).name if status < 0 else f"exit status {status}"

    def last_words(self) -> str:
        """Return the last line that the process printed."""
        self.log.seek(0)
        printed = self.log.read().decode(errors="replace").strip()
        return printed.rpartition("\n")[2]

    def kill(self) -> None:
        """End the process, and wait until it has ended."""
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Close the pipes and the log of a process that has ended."""
        with suppress(OSError):  # a part of a request may still wait to be flushed
            self.process.stdin.close()
        self.process.stdout.close()
        self.log.close()


def _import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


def _child_environment() -> dict[str, str]:
    return {**_KEEP_MEMORY, **os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(_import_path())}


def _new_log() -> IO[bytes]:
    return tempfile.TemporaryFile()


def _spawn(*modules: str) -> _Started:
    """Start a child as a new program, which imports `modules` while it waits for its first request."""
    log = _new_log()
    command = [sys.executable, "-P", "-m", "signreel.transforms.child", *modules]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=_child_environment()
    )
    return _Started(process, log)


def _fork() -> _Started:
    """Start a child as a fork of the fork server, which has its libraries loaded already."""
    log = _new_log()
    surroundings = Surroundings(_child_environment(), _import_path(), os.getcwd())
    return _Started(fork_child(surroundings, log), log)


_started_early: deque[_Started] = deque()
_forgoes_fork_server = threading.Event()


def forgo_fork_server() -> None:
    """Start children as new programs from now on. A process that makes a single pool gains nothing by the server."""
    _forgoes_fork_server.set()


def start_early(*modules: str) -> None:
    """Start the first child of a program's only call, to import `modules` while the launcher imports its own."""
    forgo_fork_server()
    if available_cores() > 1:
        with suppress(OSError):  # the pool meets the failure again, and reports it
            _started_early.append(_spawn(*modules))


def _start_quickly() -> _Started:
    """Start a child in the quickest way that is open."""
    with suppress(IndexError):
        return _started_early.pop()
    if CAN_FORK and not _forgoes_fork_server.is_set():
        with suppress(OSError):  # as when the server has just ended
            return _fork()
    return _spawn()


class ChildProcess:
    """One place in a pool. Its process is started on first use, and again after it dies.

    One thread at a time runs tasks on it. Any thread may call `stop` or `watch`.
    """

    def __init__(self, make_worker: MakeWorker) -> None:
        self._make_worker = make_worker
        self._started: _Started | None = None
        self._is_stopped = False
        self._is_starting = False
        self._has_hung = False
        self._silent_seconds: float | None = None  # since the last heartbeat; None unless a reply is awaited
        self._lock = threading.Lock()

    def start(self) -> _Started:
        """Return the running process, after starting one and having it make its worker if there is none."""
        with self._lock:
            if self._is_stopped:
                raise SignreelError("the run was stopped")
            if self._started and self._started.process.poll() is None:
                return self._started
            self.close()
            self._is_starting = True
            self._has_hung = False
            # After a death the process is a new program, so that no fault of the fork server is blamed on a clip.
            started = _spawn() if self._started else _start_quickly()
            self._started = started
        try:
            self._exchange(started, self._make_worker)
        except Died:
            raise Died(self._failure_to_start(started)) from None
        except Exception:
            started.kill()
            raise
        self._is_starting = False
        return started

    def run(self, task: Any) -> Any:
        """Return the worker's result for `task`, or raise what the worker raised, or `Died`."""
        return self._exchange(self.start(), task)

    def watch(self, seconds: float, limit: float) -> None:
        """Count `seconds` more of silence, and kill the process once its silence passes `limit` seconds.

        The seconds are counted rather than read from a clock, which would also run while the machine is suspended.
        """
        with self._lock:
            if self._started is None or self._silent_seconds is None:
                return
            silent_before = self._silent_seconds
            self._silent_seconds = silent_before + seconds
            allowed_seconds = max(limit, _START_SECONDS) if self._is_starting else limit
            if silent_before > allowed_seconds:
                self._has_hung = True
                self._started.process.kill()

    def _exchange(self, started: _Started, request: Any) -> Any:
        """Send one request and return its reply. A reply that is an exception is raised."""
        self._silent_seconds = 0
        try:
            pickle.dump(request, started.process.stdin, pickle.HIGHEST_PROTOCOL)
            started.process.stdin.flush()
            reply = pickle.load(started.process.stdout)
            while reply is HEARTBEAT:
                self._silent_seconds = 0
                reply = pickle.load(started.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            started.kill()
            if self._is_stopped:
                raise SignreelError("the run was stopped") from None
            raise Died(self._verdict(started)) from None
        finally:
            with self._lock:  # or `watch` could write its count over this, and end an idle child
                self._silent_seconds = None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _failure_to_start(self, started: _Started) -> SignreelError:
        cause = "it made no progress" if self._has_hung else started.ending
        failure = f"a worker could not start ({cause})"
        last_words = started.last_words()
        return SignreelError(f"{failure}: {last_words}" if last_words else failure)

    def _verdict(self, started: _Started) -> ClipRejected | SignreelError:
        """Blame a death on the clip if the process hung or crashed, and on the machine if it was killed."""
        if self._has_hung:
            return ClipRejected(Reason.HUNG, "native code made no progress on it, twice")
        if started.ending in _SIGNS_OF_A_CRASH or started.process.returncode >= 0:
            return ClipRejected(Reason.CRASHED, f"it ended a worker twice ({started.ending})")
        return SignreelError(f"workers keep being killed ({started.ending}); if memory is short, try fewer --workers")

    def close(self) -> None:
        """Close the files of a process that has ended, once no thread reads them."""
        if self._started:
            self._started.close()

    def stop(self) -> None:
        """Kill the process for good. A thread that waits for its reply then raises."""
        with self._lock:
            self._is_stopped = True
            if self._started:
                self._started.kill()


def result_of(future: Future[T]) -> T:
    """Wait for `future` in short steps, since on Windows Ctrl-C takes effect only once a wait has ended."""
    while not future.done():
        wait([future], HEARTBEAT_SECONDS)
    return future.result()


class ChildPool:
    """Runs tasks in up to `size` children. Any number of threads may call `map` at once."""

    def __init__(self, make_worker: MakeWorker, size: int, hang_seconds: float = DEFAULT_HANG_SECONDS) -> None:
        self.size = size
        self._children = [ChildProcess(make_worker) for _ in range(size)]
        # The child that was used last is used next, so that a small run starts few.
        self._idle: queue.LifoQueue[ChildProcess] = queue.LifoQueue()
        for child in self._children:
            self._idle.put(child)
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="signreel")
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=(hang_seconds,), daemon=True).start()

    def _watch(self, hang_seconds: float) -> None:
        """Kill each child that stays silent for `hang_seconds`, until the pool is closed."""
        while not self._closed.wait(HEARTBEAT_SECONDS):
            for child in self._children:
                child.watch(HEARTBEAT_SECONDS, hang_seconds)

    @contextmanager
    def starting(self, tasks: int) -> Iterator[None]:
        """Start children for that many tasks while the block runs. The first task meets any failure again."""
        starts = [self._threads.submit(self._start_child) for _ in range(min(tasks, self.size))]
        yield
        for start in starts:  # or a task would find them all busy, and start another
            with suppress(Exception):
                result_of(start)

    @contextmanager
    def _idle_child(self) -> Iterator[ChildProcess]:
        """Lend a child that no other thread is using."""
        child = self._idle.get()
        try:
            yield child
        finally:
            self._idle.put(child)

    def _start_child(self) -> None:
        with self._idle_child() as child:
            child.start()

    def _run_with_retry(self, task: Any) -> Any:
        """Run a task, and run it again if its child dies, since one death may be the machine's doing."""
        with self._idle_child() as child:
            try:
                return child.run(task)
            except Died:
                return child.run(task)

    def _run(self, task: Any) -> Any:
        """Return a task's result or its ClipRejected. Any other failure is raised."""
        try:
            return self._run_with_retry(task)
        except ClipRejected as rejection:
            return rejection
        except Died as death:
            if isinstance(death.verdict, SignreelError):
                raise death.verdict from None
            return death.verdict

    def map(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield each task's result or its ClipRejected, in order. Only a few finished results are held at a time."""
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
        """Kill the children at once. Tasks that are unfinished then fail."""
        self._closed.set()
        for child in self._children:
            child.stop()
        self._threads.shutdown()
        for child in self._children:
            child.close()


@dataclass
class _OpenPool:
    """The pool that a `SharedPool` stands for in this process."""

    pool: ChildPool
    users: int = 0  # how many `opened` blocks are running now
    times_opened: int = 0


_open_pools: dict[str, _OpenPool] = {}  # by `SharedPool.run_id`
_open_pools_lock = threading.Lock()


def _adopt_dask_limits() -> int | None:
    """If this is a Dask worker, pass its share of the memory on to any children, and return its number of threads."""
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):
        return None
    if limit_bytes := worker.memory_manager.memory_limit:
        os.environ[MEMORY_PER_CORE_VARIABLE] = str(int(_USABLE_MEMORY_SHARE * limit_bytes / worker.state.nthreads))
    return worker.state.nthreads


@dataclass(frozen=True)
class SharedPool:
    """A handle that can be pickled into a transform. Every copy and thread in one process finds the same pool."""

    make_worker: MakeWorker
    workers: int | None = None  # in each process; by default, one for each core
    hang_seconds: float = DEFAULT_HANG_SECONDS
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @contextmanager
    def opened(self) -> Iterator[ChildPool]:
        """Yield this process's pool, which is made on first use and closed once it has lingered unused."""
        with _open_pools_lock:
            if self.run_id not in _open_pools:
                dask_threads = _adopt_dask_limits()
                size = self.workers or dask_threads or available_cores()
                _open_pools[self.run_id] = _OpenPool(ChildPool(self.make_worker, size, self.hang_seconds))
            shared = _open_pools[self.run_id]
            shared.users += 1
            shared.times_opened += 1
        try:
            yield shared.pool
        finally:
            with _open_pools_lock:
                shared.users -= 1
                if not shared.users:
                    timer = threading.Timer(LINGER_SECONDS, self._close_if_unused, (shared, shared.times_opened))
                    timer.daemon = True
                    timer.start()

    def _close_if_unused(self, shared: _OpenPool, times_opened: int) -> None:
        """Close the pool, unless it has been opened again since its count was `times_opened`."""
        with _open_pools_lock:
            if shared.times_opened != times_opened:
                return
            del _open_pools[self.run_id]
        shared.pool.close()
