"""A run takes a corpus that has been read, and ends with committed sets: it plans, has the jobs done, and commits.

OUT is a set's output folder, and a target describes one set to make. A job writes a shard. A pass is one round of
planning and jobs: most runs have one, and a second serves clips that must borrow a face box.
"""

import pickle
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields, replace

import cloudpickle

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import UsageError
from signreel.exports import exports_in, record_of
from signreel.machine import available_cores
from signreel.options import DEFAULT_HANG_SECONDS, PublicationOptions, RunOptions
from signreel.pipeline.estimate import ClipSample, Estimator
from signreel.pipeline.forecast import Forecast, outline
from signreel.pipeline.guard import admit, check_can_commit, note_settings
from signreel.pipeline.inventory import Inventory
from signreel.pipeline.plan import Plan, make_plan
from signreel.pipeline.summary import Findings, Summary, TooManyRejects
from signreel.pipeline.target import Passes, SetInProgress, Target, one_pass, take_results
from signreel.sets.fates import Lost, write_lost
from signreel.sets.leaks import Leaks
from signreel.sets.manifest import Counts, Manifest, find_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.sets.removals import Removals
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.stages.requests import ClipRequest, stored_in_all
from signreel.stages.worker import WorkerFactory
from signreel.storage import archives
from signreel.transforms.commit import commit, new_manifest
from signreel.transforms.engine import Engine
from signreel.transforms.pool import ChildPool, SharedPool
from signreel.transforms.runners import choose_runner
from signreel.wording import counted

NOT_SUBMITTED = "Beam built the job and did not submit it; no clip was written"

# One call of dlib's CNN can take a minute, so that detector multiplies the timeout for a hung worker by this.
_CNN_TIMEOUT_FACTOR = 10


def locate_out(out: storage.PathLike, source: storage.PathLike, options: RunOptions, name: str = "SOURCE") -> str:
    """Return OUT's location. Raise UsageError if the runner cannot reach it, or if `source` lies inside it."""
    folder = storage.locate(out)
    choose_runner(options.beam_args).check_can_reach("OUT", [folder])
    if storage.join(storage.locate(source), "").startswith(storage.join(folder, "")):
        raise UsageError(f"{name} is OUT or lies inside it; name another OUT")
    return folder


def held_set(out: str) -> Manifest | None:
    """Return the manifest of the set in `out`, if any. Raise UsageError if the folder holds something else."""
    check_kind(out, "set")
    return find_manifest(out)


def check_can_work_on(corpus: Corpus, options: RunOptions) -> None:
    """Raise UsageError if the runner's machines cannot reach the clips, or will not have signreel."""
    runner = choose_runner(options.beam_args)
    runner.check_can_reach("the clip", (storage.join(corpus.root, clip.path) for clip in corpus.clips))
    runner.check_has_signreel()


class Run:
    """Makes the `targets` with the stages of `graph`, or forecasts what that would take.

    `exports` are the other formats in which each set is to be written too. `started` is when the command began, by
    `time.monotonic`, and `title` is the label of the progress bar.
    """

    def __init__(
        self,
        title: str,
        targets: list[Target],
        settings: Settings,
        graph: Graph,
        options: RunOptions,
        *,
        passes: Passes = one_pass,
        models: storage.PathLike | None = None,
        exports: Sequence[str] = (),
        started: float | None = None,
    ) -> None:
        self._title = title
        self._targets = targets
        self._settings = settings
        self._graph = graph
        self._options = options
        self._passes = passes
        self._started = started or time.monotonic()
        self._engine = Engine.of(options)
        for target in targets:
            check_kind(target.out, "set")
        self._exports = {target.out: exports_in(target.out, graph.keys, exports) for target in targets}

        # Whatever is missing must stop the run before it starts.
        graph.check_libraries()
        self._models = list(graph.read_models(models))
        listings = archives.pickled_listings(graph.root) if self._engine.runner.kind == "local" else b""
        self._factory = WorkerFactory(cloudpickle.dumps(graph), storage.locate(models) if models else None, listings)
        timeout_factor = _CNN_TIMEOUT_FACTOR if settings.face_detector == "cnn" else 1
        hang_seconds = options.hang_seconds or DEFAULT_HANG_SECONDS * timeout_factor
        self._shared = SharedPool(self._factory, self._engine.workers, hang_seconds)

    def execute(self) -> list[Summary]:
        """Make the sets, and return each one's summary, which may hold a failure.

        The list is empty if Beam was told only to build the job.
        """
        with ExitStack() as locks:
            lock_checks = [locks.enter_context(owning(target.out, "set")) for target in self._targets]
            sets = self._begin()
            opens_video = self._write_shards(sets)
            if self._engine.runner.only_builds_job:
                return []
            summaries = []
            for in_progress, check_still_ours in zip(sets, lock_checks, strict=True):
                check_still_ours()
                summaries.append(self._finish(in_progress, opens_video=opens_video))
            return summaries

    def forecast(self) -> Forecast:
        """Return what `execute` would do, and write nothing. This empties the targets' lists of clips."""
        # The clips are freed before the workers start, so that a large corpus and the models are never held together.
        # What is still needed is pickled meanwhile, since Python cannot release a block of memory that holds even one
        # live object.
        outlined = pickle.dumps(self._outline())
        for target in self._targets:
            target.corpus.clips.clear()
        forecast, sample = pickle.loads(outlined)
        with self._workers() as pool:
            return forecast.with_estimate(sample, self._estimator(pool))

    def _outline(self) -> tuple[Forecast, ClipSample]:
        sets = self._begin()
        plan = next(self._plans(sets))
        corpus = sets[0].admitted.corpus
        if len(sets) > 1:
            by_id = {clip.id: clip for in_progress in sets for clip in in_progress.admitted.corpus.clips}
            corpus = replace(corpus, clips=list(by_id.values()))
        lost = [clip for in_progress in sets for clip in (*in_progress.lost, *plan.lost[in_progress.target.out])]
        return outline(corpus, plan, lost, self._to_decode(plan), self._settings.fps)

    def _begin(self) -> list[SetInProgress]:
        """Read what each OUT holds, and check the run against it."""
        # Whoever was removed from an ancestor, or from any of the sets, stays out of them all.
        first = self._targets[0]
        inherited = Removals.from_any([], first.corpus.parents) if first.removals is None else first.removals
        removals = inherited | Removals.from_any([target.out for target in self._targets])
        sets = []
        for target in self._targets:
            held = Inventory(target.out)
            admitted = admit(held, target.corpus, self._settings, self._graph, removals, self._options)
            sets.append(SetInProgress(target, held, admitted))
        return sets

    def _plans(self, sets: list[SetInProgress]) -> Iterator[Plan]:
        """Yield the plan of each pass. Add its results to `sets` before asking for the next plan."""
        inventories = [in_progress.held for in_progress in sets]
        passes_by_set = [self._passes(in_progress, self._graph) for in_progress in sets]
        workers = self._engine.workers or available_cores()
        for requests_by_set in zip(*passes_by_set, strict=True):
            with_inventories = zip(inventories, requests_by_set, strict=True)
            yield make_plan(with_inventories, self._graph, self._options.shard_clips, workers)

    def _to_decode(self, plan: Plan) -> list[Sequence[ClipRequest]]:
        """Return the clips whose originals have to be opened."""
        return [clip for clip in plan.to_compute if self._graph.opens_video(stored_in_all(clip))]

    @contextmanager
    def _workers(self) -> Iterator[ChildPool]:
        with self._shared.opened() as pool, closing(pool):
            yield pool

    def _estimator(self, pool: ChildPool) -> Estimator:
        # Each export holds the pictures once more, but for those of landmarks.
        most_exports = max(len(set(names) - {"pose", "kaggle"}) for names in self._exports.values())
        return Estimator(pool, quality=self._settings.quality, copies=1 + most_exports)

    def _write_shards(self, sets: list[SetInProgress]) -> bool:
        """Plan and carry out each pass. Return whether any original was opened."""
        for in_progress in sets:
            note_settings(in_progress.target.out, self._settings)
        opens_video = False
        with self._workers() as pool:
            for number, plan in enumerate(self._plans(sets)):
                opens_video |= self._carry_out(plan, pool, announces_size=number == 0 and self._options.progress)
                if self._engine.runner.only_builds_job:
                    break
                take_results(sets, plan)
        return opens_video

    def _carry_out(self, plan: Plan, pool: ChildPool, *, announces_size: bool) -> bool:
        """Have a plan's jobs done, and return whether they open any original."""
        to_decode = self._to_decode(plan)
        if plan.jobs:
            self._engine.warm_up(len(plan.jobs), len(plan.to_compute), pool)
        if announces_size:
            self._announce_size(to_decode, pool)
        self._engine.run(plan.jobs, self._title, self._pool_for(plan))
        return bool(to_decode)

    def _announce_size(self, to_decode: list[Sequence[ClipRequest]], pool: ChildPool) -> None:
        if estimate := self._estimator(pool).roughly(to_decode):
            print(f"to write: {estimate}", file=sys.stderr)

    def _pool_for(self, plan: Plan) -> SharedPool | None:
        """Return the pool that a plan's jobs need. For other machines, the models are first put beside the jobs."""
        if not plan.to_compute:
            return None
        if self._engine.runner.kind == "local":
            return self._shared
        folder = self._engine.place_models(self._models, self._factory.models, self._targets[0].out)
        return replace(self._shared, make_worker=replace(self._factory, models=folder))

    def _finish(self, in_progress: SetInProgress, *, opens_video: bool) -> Summary:
        """Commit one set, unless that would lose what OUT holds, and return its summary."""
        out = in_progress.target.out
        held = in_progress.held
        admitted = in_progress.admitted
        corpus = admitted.corpus
        entries = in_progress.entries

        # The shards and the rejects follow the corpus's order.
        to_place = {index.entries[0].id for index in in_progress.shards} | {clip.id for clip in in_progress.lost}
        positions = {clip.id: position for position, clip in enumerate(corpus.clips) if clip.id in to_place}
        shards = sorted(in_progress.shards, key=lambda index: positions[index.entries[0].id])
        rejects = sorted(in_progress.lost, key=lambda clip: positions[clip.id])
        manifest = new_manifest(corpus, self._settings, self._graph, shards, rejects)
        manifest = replace(manifest, publication=_publication(self._options, held.manifest))
        failure = _too_many_rejects(manifest.counts, rejects, self._options.max_rejects)
        check_can_commit(held, admitted, rejects, failure, self._options, has_clips=bool(shards))

        findings = Findings.of(corpus, [entry.frame_rate for entry in entries], self._settings.fps)
        for origin, count in manifest.counts.landmark_origins.items():
            findings.notes.append(f"the landmarks of {counted(count, 'clip')} are from {origin}")
        if shards:
            held.save_stamps(manifest.shards)
            leaks = Leaks.among(entries)
            findings.notes.extend(leaks.notes)
            removals = admitted.removals.with_neighbours([*entries, *rejects])
            lost = rejects + corpus.lost
            exports = self._exports[out]
            notes = commit(
                out,
                manifest,
                lost,
                removals,
                exports,
                self._engine,
                draw=corpus.draw,
                leaks=leaks,
                indexes=shards,
                opens_video=opens_video,
            )
            findings.notes.extend(notes)
        else:
            write_lost(out, rejects)

        tfrecords = record_of("tfrecord", out, out)
        return Summary(
            out=in_progress.target.out_as_named,
            findings=findings,
            counts=manifest.counts,
            rejects=rejects,
            shards=len(shards),
            size_bytes=manifest.size_bytes,
            tfrecord_bytes=tfrecords.size_bytes if tfrecords else 0,
            seconds=time.monotonic() - self._started,
            new_frames=sum(entry.num_frames for entry in entries if entry.id in in_progress.new_ids),
            kept_clips=sum(entry.id not in in_progress.new_ids for entry in entries),
            failure=failure,
            stage_seconds=dict(in_progress.seconds),
        )


def run_command(run: Run, options: RunOptions) -> Summary | Forecast | str:
    """Execute or forecast a run that makes one set, and return what its command prints. It may raise TooManyRejects."""
    if options.dry_run:
        return run.forecast()
    summaries = run.execute()
    if not summaries:
        return NOT_SUBMITTED
    (summary,) = summaries
    if summary.failure:
        raise TooManyRejects(summary.failure, summary)
    return summary


def _publication(options: PublicationOptions, held: Manifest | None) -> PublicationOptions:
    """Return the publication details for the set's README: the earlier ones, updated with the given options."""
    values = {option.name: getattr(options, option.name) for option in fields(PublicationOptions)}
    given = {name: value for name, value in values.items() if value is not None}
    return replace(held.publication if held else PublicationOptions(), **given)


def _too_many_rejects(counts: Counts, rejects: list[Lost], max_rejects: float) -> str | None:
    """Return why the run has failed, if it wrote nothing or lost more of a split than `--max-rejects` allows."""
    if not counts.written:
        return f"no clip was written; {rejects[0].source}: {rejects[0].detail}"
    for name, split in counts.splits.items():
        planned = split["written"] + split["rejected"]
        if split["rejected"] / planned > max_rejects:
            lost = f"{split['rejected']:,} of {planned:,} {name} clips were rejected"
            first = next(clip for clip in rejects if clip.split == name)
            return f"{lost}, which passes --max-rejects {max_rejects}; the first is {first.id!r}: {first.detail}"
    return None
