"""Runs shard jobs on Beam, and shows their progress."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from tqdm import tqdm

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.storage.records import read_record
from signreel.transforms.jobs import Job, Receipt, receipts_folder, run_job
from signreel.transforms.pool import ChildPool, SharedPool, result_of
from signreel.transforms.runners import Runner, hushed

_POLL_SECONDS = 2
_STOPPING_SECONDS = 3


@contextmanager
def clip_progress(action: str, clips: int, *, shown: bool) -> Iterator[Callable[..., None]]:
    """Yields the function that counts clips as done, one by default. Any thread may call it."""
    interval = 0.1 if sys.stderr.isatty() else 60  # a log file needs few lines
    lock = threading.Lock()
    with tqdm(desc=action, total=clips, unit="clip", disable=not (shown and clips), mininterval=interval) as bar:

        def advance(done: int = 1) -> None:
            with lock:
                bar.update(done)

        yield advance


class _Launch:
    """The pipeline, in a thread of its own, so that Ctrl-C lands in the caller and can stop what Beam waits on."""

    def __init__(self, saved_jobs: list[str], shared: SharedPool, runner: Runner, threads: int) -> None:
        self.outcome: Future[BaseException | None] = Future()  # the first failure, or None once all is done
        self._result: Any = None
        self._arguments = saved_jobs, shared, runner, threads
        self.thread = threading.Thread(target=self._main, daemon=True)

    def settle(self, failure: BaseException | None) -> None:
        with suppress(InvalidStateError):
            self.outcome.set_result(failure)

    def _main(self) -> None:
        try:
            self._run(*self._arguments)
            self.settle(None)
        except BaseException as error:
            self.settle(error)

    def _run(self, saved_jobs: list[str], shared: SharedPool, runner: Runner, threads: int) -> None:
        with hushed():
            import apache_beam as beam

        with nullcontext() if runner.kind == "remote" else hushed():
            try:
                pipeline = beam.Pipeline(options=runner.options(threads))
            except ValueError as error:  # such as Dataflow without a project
                raise UsageError(str(error)) from error
            # One chain: Dask computes only the last leaf of a graph.
            pipeline | "Jobs" >> beam.Create(saved_jobs) | "WriteShards" >> beam.Map(run_job, shared)
            self._result = pipeline.run()
            try:
                if not runner.only_builds_job:
                    self._result.wait_until_finish()
            finally:
                if runner.kind == "dask":
                    self._result.client.close()

    def cancel(self) -> None:
        if self._result and self.thread.is_alive():
            with suppress(Exception):  # the interruption is what the user must be told of
                self._result.cancel()


def _explained(error: BaseException, runner: Runner) -> BaseException:
    """The failure without Beam's wrapping. One that a cluster reports is the environment's as often as ours."""
    message = str(error).partition(" [while running ")[0]
    if isinstance(error, SignreelError):
        return type(error)(message)
    if isinstance(error, OSError):
        return SignreelError(message)
    if runner.kind != "local":
        return SignreelError(f"the pipeline failed with {type(error).__name__}: {message}")
    return error


def _follow_receipts(launch: _Launch, jobs: list[Job], advance: Callable[[int], None]) -> None:
    """Other machines' progress shows only in the receipts that they leave."""
    unfinished = {(job.outs[0], f"{job.name()}.json"): len(job.tasks) for job in jobs}
    while True:
        has_ended = wait([launch.outcome], _POLL_SECONDS).done
        with suppress(OSError):
            for out in {out for out, _ in unfinished}:
                advance(sum(unfinished.pop((out, entry.name), 0) for entry in storage.entries(receipts_folder(out))))
        if has_ended:
            return


def warm_up(jobs: list[Job], pool: ChildPool, runner: Runner) -> None:
    """Saves `run_jobs` time: importing Beam and starting the children each take a second, so they overlap."""
    if not jobs:
        return
    if runner.kind == "local":
        pool.warm_up(sum(len(job.to_compute) for job in jobs))
    with hushed():
        importlib.import_module("apache_beam")


def run_jobs(
    jobs: list[Job], shared: SharedPool, pool: ChildPool, runner: Runner, *, title: str, progress: bool
) -> list[tuple[str, Receipt]]:
    """Each receipt with its out. `pool` is the shared one in this process, and is closed if the run does not finish."""
    if not jobs:
        return []
    saved_jobs = [job.save() for job in jobs]
    clips = sum(len(job.tasks) for job in jobs)
    with clip_progress(title, clips, shown=progress and not runner.only_builds_job) as advance:
        launch = _Launch(saved_jobs, shared, runner, min(pool.size, len(jobs)))
        if runner.kind == "local":
            pool.on_result, pool.on_failure = advance, launch.settle
        launch.thread.start()
        try:
            if runner.kind != "local":
                _follow_receipts(launch, jobs, advance)
            if error := result_of(launch.outcome):
                raise _explained(error, runner) from error
        except BaseException:
            pool.close()
            launch.cancel()
            launch.thread.join(_STOPPING_SECONDS)
            raise
    if runner.only_builds_job:
        return []
    return [(out, _receipt(job.receipt_location(part))) for job in jobs for part, out in enumerate(job.outs)]


def _receipt(location: str) -> Receipt:
    if (receipt := read_record(location, Receipt)) is None:
        raise SignreelError(f"the pipeline ended without writing {location}; run it again")
    return receipt
