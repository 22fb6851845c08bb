"""Runs shard jobs on Beam, and shows their progress."""

import importlib
import posixpath
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.options import BeamOptions
from signreel.reports import TEMPLATES
from signreel.transforms.jobs import Job, ShardJob, run_job
from signreel.transforms.pool import ChildPool, SharedPool, result_of
from signreel.transforms.runners import Runner, choose_runner, hushed

_BAR = "{l_bar}{bar}| {n:,}/{total:,} clips done in {elapsed}, {remaining} to go"
_POLL_SECONDS = 2
_STOPPING_SECONDS = 3


@contextmanager
def clip_progress(action: str, clips: int, *, shown: bool) -> Iterator[Callable[..., None]]:
    """Yields the function that counts clips as done, one by default. Any thread may call it."""
    interval = 0.1 if sys.stderr.isatty() else 60  # a log file needs few lines
    lock = threading.Lock()
    with tqdm(desc=action, total=clips, bar_format=_BAR, disable=not (shown and clips), mininterval=interval) as bar:

        def advance(done: int = 1) -> None:
            with lock:
                bar.update(done)

        yield advance


class _Launch:
    """The pipeline, in a thread of its own, so that Ctrl-C lands in the caller and can stop what Beam waits on."""

    def __init__(self, jobs: Sequence[ShardJob], shared: SharedPool, runner: Runner, threads: int) -> None:
        self.outcome: Future[BaseException | None] = Future()  # the first failure, or None once all is done
        self._result: Any = None
        self._arguments = [job.save() for job in jobs], type(jobs[0]), shared, runner, threads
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

    def _run(self, saved_jobs: list[str], kind: type, shared: SharedPool, runner: Runner, threads: int) -> None:
        if not runner.is_needed_for(len(saved_jobs)):
            for job in saved_jobs:
                run_job(job, shared, kind)
            return
        with hushed():
            import apache_beam as beam

        with nullcontext() if runner.kind == "remote" else hushed():
            try:
                pipeline = beam.Pipeline(options=runner.options(threads))
            except ValueError as error:  # such as Dataflow without a project
                raise UsageError(str(error)) from error
            # One chain: Dask computes only the last leaf of a graph.
            pipeline | "Jobs" >> beam.Create(saved_jobs) | "WriteShards" >> beam.Map(run_job, shared, kind)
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


def _follow_receipts(launch: _Launch, jobs: Sequence[ShardJob], advance: Callable[[int], None]) -> None:
    """Other machines' progress shows only in the receipts that they leave."""
    unfinished = {posixpath.split(job.receipt_location()): job.clips for job in jobs}
    while True:
        has_ended = wait([launch.outcome], _POLL_SECONDS).done
        with suppress(OSError):
            for folder in {folder for folder, _ in unfinished}:
                advance(sum(unfinished.pop((folder, entry.name), 0) for entry in storage.entries(folder)))
        if has_ended:
            return


def warm_up(jobs: list[Job], pool: ChildPool, runner: Runner) -> None:
    """The children take a second to start. Meanwhile, this process loads what the run and its commit will need."""
    if not jobs:
        return
    with pool.starting(sum(len(job.to_compute) for job in jobs) if runner.kind == "local" else 0), hushed():
        if runner.is_needed_for(len(jobs)):
            importlib.import_module("apache_beam")
        TEMPLATES.get_template("report.html.jinja")
        pa.array([0])  # Arrow imports pandas for its first array, if that is installed


def run_jobs(
    jobs: Sequence[ShardJob], shared: SharedPool, pool: ChildPool, runner: Runner, *, title: str, progress: bool
) -> None:
    """The jobs are of one kind. `pool` is the shared one in this process, and is closed if the run does not finish."""
    if not jobs:
        return
    clips = sum(job.clips for job in jobs)
    with clip_progress(title, clips, shown=progress and not runner.only_builds_job) as advance:
        launch = _Launch(jobs, shared, runner, min(pool.size, len(jobs)))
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


class BeamLauncher:
    """Runs jobs that need no children, on the runner that the options name."""

    def __init__(self, options: BeamOptions, folders: Sequence[str]) -> None:
        self._options, self._runner = options, choose_runner(options.beam_args)
        self._runner.check_can_reach("the folder", folders)
        self._runner.check_has_signreel()

    def check_submits(self) -> None:
        if self._runner.only_builds_job:
            raise UsageError("this command changes files before its job starts, so it has no dry run")

    def __call__(self, jobs: Sequence[ShardJob], title: str) -> None:
        shared = SharedPool(object, self._options.workers)  # type: ignore[arg-type]
        with shared.opened() as pool, closing(pool):
            run_jobs(jobs, shared, pool, self._runner, title=title, progress=self._options.progress)
