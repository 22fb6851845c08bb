"""A pool of supervised child processes, so that a clip that crashes or hangs native code takes only itself down.

Children are plain subprocesses: pools built on `multiprocessing` fail inside Dask's daemonic workers, and
Beam's own `multi_processing` mode splits work statically and hangs when a worker dies.
"""

import os
import queue
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from signreel.errors import ClipRejected, SignreelError
from signreel.options import DEFAULT_HANG_SECONDS
from signreel.transforms.child import HEARTBEAT_SECONDS
from signreel.transforms.child_process import ChildProcess, Died, MakeWorker

LINGER_SECONDS = 20  # a cluster's worker is never told that a run is over, so its children end when left idle

T = TypeVar("T")


def result_of(future: Future[T]) -> T:
    """Waits in short steps, since on Windows Ctrl-C takes effect only once a wait has ended."""
    while not future.done():
        wait([future], HEARTBEAT_SECONDS)
    return future.result()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ChildPool:
    """Runs tasks in up to `size` children. Any number of threads may call `map` at once."""

    def __init__(self, make_worker: MakeWorker, size: int, hang_seconds: float = DEFAULT_HANG_SECONDS) -> None:
        self.size = size
        self.on_result: Callable[[], object] = lambda: None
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

    def warm_up(self, tasks: int) -> None:
        """Start the children in the background. A failure to start is met again by the first task."""
        for _ in range(min(tasks, self.size)):
            self._threads.submit(self._with_child, ChildProcess.start)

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
        self.on_result()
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
