"""The engine carries out jobs, on Apache Beam or one after another, and shows their progress.

The launcher is the process that starts the jobs. A receipt is the file that a job writes when it is done.
"""

import importlib
import math
import posixpath
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from signreel import storage, weights
from signreel.errors import ClipRejected, SignreelError, UsageError
from signreel.machine import available_cores
from signreel.options import BeamOptions
from signreel.reports import TEMPLATES
from signreel.storage.records import read_record
from signreel.transforms.jobs import Job, Progress, jobs_folder, no_progress
from signreel.transforms.pool import ChildPool, SharedPool, forgo_fork_server, result_of
from signreel.transforms.runners import Runner, choose_runner, hushed

_BAR = "{l_bar}{bar}| {n:,}/{total:,} {unit} done in {elapsed}, {remaining} to go"
_POLL_SECONDS = 2  # how often the receipts of other machines are looked for
_RECEIPTS_IN_A_PAGE = 1000  # a listing of more than this takes several requests, and so is made less often
_STILL_WANTED_SECONDS = 5  # how often a cluster's worker checks that its job has not been done elsewhere
# Jobs that only copy spend their time in Python, which one process runs on one core. Children take a second to start,
# so the jobs are given to those only if they have at least this many clips in all.
_LEAST_CLIPS_FOR_CHILDREN = 500
_STOPPING_SECONDS = 3  # how long a run that has failed waits for Beam to stop

_CarryOut = Callable[[str, Progress], None]  # carries out the job that is saved at a location


@contextmanager
def clip_progress(action: str, clips: int, *, shown: bool, unit: str = "clips") -> Iterator[Progress]:
    """Show a progress bar, and yield the function that counts more clips as done. Any thread may call it."""
    interval = 0.1 if sys.stderr.isatty() else 60  # a log file needs few lines
    lock = threading.Lock()
    is_hidden = not (shown and clips)
    with tqdm(desc=action, total=clips, unit=unit, bar_format=_BAR, disable=is_hidden, mininterval=interval) as bar:

        def advance(done: int) -> None:
            with lock:
                bar.update(done)

        yield advance


@dataclass(frozen=True)
class Engine:
    """Carries out a command's jobs on the runner that its options name."""

    runner: Runner = field(default_factory=Runner)
    workers: int | None = None  # by default, there is one for each core
    shows_progress: bool = False
    may_use_beam: bool = True  # False when the engine runs inside a user's own pipeline

    @classmethod
    def of(cls, options: BeamOptions) -> "Engine":
        """Return the engine that a command's options ask for."""
        runner = choose_runner(options.beam_args)
        workers = options.workers
        if runner.kind == "remote":
            workers = workers or 1  # Dataflow starts a process for each core itself
        return cls(runner, workers, options.progress)

    @property
    def _worker_count(self) -> int:
        return self.workers or available_cores()

    def check_can_work_in(self, folders: Sequence[str]) -> None:
        """Raise UsageError if the runner's machines cannot reach these folders, or will not have signreel."""
        self.runner.check_can_reach("the folder", folders)
        self.runner.check_has_signreel()

    def refuse_beam_dry_run(self) -> None:
        """Raise UsageError if Beam was told only to build the job, for a command that cannot stop halfway."""
        if self.runner.only_builds_job:
            raise UsageError("this command changes files before its job starts, so it has no dry run")

    def place_models(self, models: Sequence[weights.Model], given: storage.PathLike | None, out: str) -> str | None:
        """Fetch the models that workers will need, and return the folder to read them from, or None for the cache.

        `given` is the value of `--models`. For other machines, the models are put beside the jobs of a run into `out`.
        """
        folder = storage.locate(given) if given else None
        contents = {model: weights.read_model(model, folder) for model in models}
        if self.runner.kind == "local" or not models:
            return folder
        for model, content in contents.items():
            storage.write_bytes(storage.join(jobs_folder(out), model.name), content)
        return jobs_folder(out)

    def warm_up(self, jobs: int, clips_to_compute: int, pool: ChildPool) -> None:
        """Start the workers, and meanwhile load in this process what the run and its commit will need."""
        with pool.starting(clips_to_compute if self.runner.kind == "local" else 0), hushed():
            if self._uses_beam_for(jobs):
                importlib.import_module("apache_beam")
            TEMPLATES.get_template("report.html.jinja")
            pa.array([0])  # Arrow imports pandas for its first array, if that is installed

    def run(self, jobs: Sequence[Job], title: str, shared: SharedPool | None = None) -> None:
        """Carry out jobs that are all of one class. `shared` is the pool of workers, if the jobs need any."""
        if not jobs:
            return
        kind = type(jobs[0])
        if shared or not self._spreads_over_children(jobs):
            self._run(jobs, title, partial(carry_out_saved, kind=kind, shared=shared), shared)
            return
        children = SharedPool(partial(_job_worker, kind), self.workers, hang_seconds=math.inf)
        with children.opened() as pool, closing(pool):
            with pool.starting(len(jobs)), hushed():
                importlib.import_module("apache_beam")
            self._run(jobs, title, partial(_carry_out_in_child, children=children), children)

    def _spreads_over_children(self, jobs: Sequence[Job]) -> bool:
        """Say whether jobs that need no workers are better carried out in child processes than in Beam's threads."""
        is_parallel = self._uses_beam_for(len(jobs)) and self._worker_count > 1
        return (
            self.runner.kind == "local" and is_parallel and sum(job.clips for job in jobs) >= _LEAST_CLIPS_FOR_CHILDREN
        )

    def _run(self, jobs: Sequence[Job], title: str, carry_out: _CarryOut, shared: SharedPool | None) -> None:
        is_local = self.runner.kind == "local"
        is_shown = self.shows_progress and not self.runner.only_builds_job
        with clip_progress(title, sum(job.clips for job in jobs), shown=is_shown, unit=jobs[0].unit) as progress:
            launch = _Launch(progress if is_local else no_progress)
            do_job = partial(run_job, carry_out=carry_out, launch_id=launch.id)
            do_all = self._on_beam if self._uses_beam_for(len(jobs)) else _in_turn
            # The jobs run in a thread of their own, so that Ctrl-C lands in this one and can stop the workers that Beam
            # is waiting for.
            work = partial(do_all, storage.in_parallel(jobs[0].out, Job.save, jobs), do_job, launch)
            thread = threading.Thread(target=launch.watch, args=(work,), daemon=True)
            thread.start()
            try:
                if not is_local:
                    _follow_receipts(launch.outcome, jobs, progress)
                if error := result_of(launch.outcome):
                    raise _explained(error, self.runner) from error
            except BaseException as failure:
                launch.stop(failure, shared)
                thread.join(_STOPPING_SECONDS)
                raise

    def _uses_beam_for(self, jobs: int) -> bool:
        return self.may_use_beam and self.runner.is_needed_for(jobs)

    def _on_beam(self, saved_jobs: list[str], do_job: Callable[[str], str], launch: "_Launch") -> None:
        with hushed():
            import apache_beam as beam

        threads = min(self._worker_count, len(saved_jobs))
        with nullcontext() if self.runner.kind == "remote" else hushed():
            try:
                pipeline = beam.Pipeline(options=self.runner.options(threads))
            except ValueError as error:  # such as Dataflow without a project
                raise UsageError(str(error)) from error
            # The pipeline must not branch, since Beam's Dask runner computes only the last leaf.
            pipeline | "Jobs" >> beam.Create(saved_jobs) | "WriteShards" >> beam.Map(do_job)
            result = pipeline.run()
            launch.running_pipeline = result
            try:
                if not self.runner.only_builds_job:
                    result.wait_until_finish()
            finally:
                launch.running_pipeline = None
                if self.runner.kind == "dask":
                    result.client.close()


def _in_turn(saved_jobs: list[str], do_job: Callable[[str], str], launch: "_Launch") -> None:
    for location in saved_jobs:
        do_job(location)


class _Launch:
    """Holds the state of one `Engine.run` call, which jobs share if they run in the launcher's own process."""

    def __init__(self, progress: Progress) -> None:
        self.id = uuid.uuid4().hex
        self.progress = progress
        self.outcome: Future[BaseException | None] = Future()  # the first failure, or None once all is done
        self.running_pipeline: Any = None

    def watch(self, work: Callable[[], None]) -> None:
        """Do the work, and record how it ended."""
        _launches[self.id] = self
        try:
            work()
            self.settle(None)
        except BaseException as error:
            self.settle(error)
        finally:
            del _launches[self.id]

    def settle(self, failure: BaseException | None) -> None:
        """Record the outcome, unless there is one already. No job starts after that."""
        with suppress(InvalidStateError):
            self.outcome.set_result(failure)

    def stop(self, failure: BaseException, shared: SharedPool | None) -> None:
        """End the workers and the pipeline, since the launcher has met `failure`."""
        self.settle(failure)
        if shared:
            with shared.opened() as pool:
                pool.close()
        if pipeline := self.running_pipeline:
            with suppress(Exception):  # the user must be told of the first failure, and not of this one
                pipeline.cancel()


# Beam pickles a step even to run it in the same process, so a job finds its launch here, by the id.
_launches: dict[str, _Launch] = {}


def run_job(location: str, carry_out: _CarryOut, launch_id: str = "") -> str:
    """Carry out the job that is saved at `location`. This is the function that Beam maps over the jobs."""
    launch = _launches.get(launch_id)
    if launch is None:  # this is not the launcher's process, so a failure is left for Beam to report
        forgo_fork_server()
        _carry_out_once(location, carry_out)
    elif not launch.outcome.done():
        try:
            carry_out(location, launch.progress)
        except Exception as error:  # otherwise Beam would print the traceback of every thread that fails
            launch.settle(error)
    return location


class _NoLongerWanted(Exception):
    """Another worker has done the job, or its run is over."""


def _carry_out_once(location: str, carry_out: _CarryOut) -> None:
    """Carry out a job on a cluster, unless it has been done, and then empty its file to say that it has.

    When Dask loses a worker, it hands out all of that worker's jobs again, even the finished ones. And a worker that
    was only cut off may come back to a job whose set has since been committed, or has had a signer removed.
    """
    entry = storage.find(location)
    if entry and not entry.size:
        return
    last_checked = time.monotonic()

    def check_still_wanted(clips: int) -> None:
        nonlocal last_checked
        if time.monotonic() - last_checked > _STILL_WANTED_SECONDS:
            now = storage.find(location)
            if now is None or not now.size:
                raise _NoLongerWanted
            last_checked = time.monotonic()

    with suppress(_NoLongerWanted):
        carry_out(location, check_still_wanted)
        check_still_wanted(0)
        storage.write_bytes(location, b"")


def carry_out_saved(location: str, progress: Progress, *, kind: type[Job], shared: SharedPool | None) -> None:
    """Carry out the job that is saved at `location`, with the workers of `shared` if it needs any."""
    job = read_record(location, kind)
    if job is None:
        raise SignreelError(f"a worker cannot find {location}; does it reach OUT at the same path?")
    with shared.opened() if shared else nullcontext() as pool:
        job.carry_out(pool, progress)


def _job_worker(kind: type[Job]) -> Callable[[str], int]:
    """Return what a child does with a saved job that needs no pool: it carries it out, and counts its clips."""

    def carry_out(location: str) -> int:
        counts: list[int] = []
        carry_out_saved(location, counts.append, kind=kind, shared=None)
        return sum(counts)

    return carry_out


def _carry_out_in_child(location: str, progress: Progress, *, children: SharedPool) -> None:
    with children.opened() as pool:
        (clips,) = pool.map([location])
    if isinstance(clips, ClipRejected):
        raise SignreelError(f"the job {location} failed, since {clips.detail}")
    progress(clips)


def _follow_receipts(outcome: Future[Any], jobs: Sequence[Job], progress: Progress) -> None:
    """Report progress until there is an outcome. Remote jobs are counted by the receipts that they leave."""
    clips_by_receipt = {job.receipt_location: job.clips for job in jobs}
    has_ended = False
    while not has_ended:
        has_ended = bool(wait([outcome], _POLL_SECONDS * (1 + len(jobs) // _RECEIPTS_IN_A_PAGE)).done)
        with suppress(OSError):
            for folder in set(map(posixpath.dirname, clips_by_receipt)):
                receipts = [storage.join(folder, entry.name) for entry in storage.entries(folder)]
                progress(sum(clips_by_receipt.pop(receipt, 0) for receipt in receipts))


def _explained(error: BaseException, runner: Runner) -> BaseException:
    """Return the failure without Beam's wrapping. A cluster's failure is seldom our bug, so it gets no traceback."""
    message = str(error).partition(" [while running ")[0]
    if isinstance(error, SignreelError):
        return type(error)(message)
    if isinstance(error, OSError):
        return SignreelError(message)
    if runner.kind != "local":
        return SignreelError(f"the pipeline failed with {type(error).__name__}: {message}")
    return error
