"""Runs shard jobs on Beam, and shows their progress."""

import importlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import nullcontext, suppress
from typing import Any

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.pipeline.progress import clip_progress
from signreel.pipeline.runners import Runner, hushed
from signreel.transforms.crew import Crew
from signreel.transforms.jobs import Job, Receipt, receipts_folder
from signreel.transforms.pool import ChildPool, result_of

_POLL_SECONDS = 2
_STOPPING_SECONDS = 3


class _Launch:
    """The pipeline, in a thread of its own, so that Ctrl-C lands in the caller and can stop what Beam waits on."""

    def __init__(self, saved_jobs: list[tuple[str, str]], crew: Crew, runner: Runner, threads: int) -> None:
        self.outcome: Future[BaseException | None] = Future()  # the first failure, or None once all is done
        self._result: Any = None
        self._arguments = saved_jobs, crew, runner, threads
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

    def _run(self, saved_jobs: list[tuple[str, str]], crew: Crew, runner: Runner, threads: int) -> None:
        with hushed():
            import apache_beam as beam

            from signreel.transforms.write_shards import WriteShards

        with nullcontext() if runner.kind == "remote" else hushed():
            try:
                pipeline = beam.Pipeline(options=runner.options(threads))
            except ValueError as error:  # such as Dataflow without a project
                raise UsageError(str(error)) from error
            # One chain: Dask computes only the last leaf of a graph.
            pipeline | "Jobs" >> beam.Create(saved_jobs) | WriteShards(crew)
            self._result = pipeline.run()
            try:
                if not runner.only_builds_job:
                    self._result.wait_until_finish()
            finally:
                if runner.kind == "dask":
                    self._result.client.close()

    def cancel(self) -> None:
        if self._result and self.thread.is_alive():
            with suppress(Exception):  # the interruption is what the user must hear of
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
    unfinished = {(job.outs[0], f"{job.fingerprint()}.json"): len(job.tasks) for job in jobs}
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
        pool.warm_up(sum(len(job.tasks) for job in jobs))
    with hushed():
        importlib.import_module("apache_beam")


def run_jobs(
    jobs: list[Job], crew: Crew, pool: ChildPool, runner: Runner, *, title: str, progress: bool
) -> list[tuple[str, Receipt]]:
    """Each receipt with its out. `pool` is the crew's in this process, and is closed if the run does not finish."""
    if not jobs:
        return []
    saved_jobs = [job.save() for job in jobs]
    clips = sum(len(job.tasks) for job in jobs)
    with clip_progress(title, clips, shown=progress and not runner.only_builds_job) as advance:
        launch = _Launch(saved_jobs, crew, runner, min(pool.size, len(jobs)))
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
    return [(out, Receipt.read(out, job.fingerprint(part))) for job in jobs for part, out in enumerate(job.outs)]
