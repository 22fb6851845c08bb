"""One run, from a corpus that has been read to committed sets: plan, work, late clips, commit."""

import pickle
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import cloudpickle

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import SignreelError, UsageError
from signreel.exports import exports_in, record_of
from signreel.machine import available_cores
from signreel.options import DEFAULT_HANG_SECONDS, PublicationOptions, RunOptions
from signreel.pipeline.forecast import Forecast, outline, rough_estimate, with_estimate
from signreel.pipeline.guard import Guard
from signreel.pipeline.plan import Inventory, Plan, make_task, plan
from signreel.pipeline.summary import Findings, Summary, TooManyRejects
from signreel.sets.fates import Lost, write_lost
from signreel.sets.leaks import leak_notes
from signreel.sets.manifest import Counts, Manifest, find_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, ShardIndex, read_indexes
from signreel.settings import Settings
from signreel.stages.faces import FindFaces
from signreel.stages.graph import Graph
from signreel.stages.worker import ClipRequest, Stored, WorkerFactory, stored_in_all
from signreel.transforms.commit import commit, describe
from signreel.transforms.engine import BeamLauncher, run_jobs, warm_up
from signreel.transforms.jobs import Receipt, jobs_folder, receipt_of
from signreel.transforms.pool import ChildPool, SharedPool
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box, Size, mean_boxes

NOT_SUBMITTED = "Beam built the job and did not submit it; no clip was written"

_CNN_SLOWNESS = 10  # one call of dlib's CNN can take a minute


@dataclass(frozen=True)
class Target:
    """A set to make. The targets of one run take their clips from the same corpus."""

    out: str
    out_as_named: str
    corpus: Corpus
    inputs: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # by id, and then by stage
    faces_by_size: Mapping[Any, Box] | None = None  # to lend, in place of its own clips'
    stored: Mapping[str, Stored] = field(default_factory=dict)  # by id, a parent's row to copy
    removals: Removals | None = None  # if they are not simply all its ancestors'


def locate_out(out: storage.PathLike, source: storage.PathLike, options: RunOptions, name: str = "SOURCE") -> str:
    folder = storage.locate(out)
    choose_runner(options.beam_args).check_can_reach("OUT", [folder])
    if storage.join(storage.locate(source), "").startswith(storage.join(folder, "")):
        raise UsageError(f"{name} is OUT or lies inside it; name another OUT")
    return folder


def held_set(out: str) -> Manifest | None:
    check_kind(out, "set")
    return find_manifest(out)


def check_can_work_on(corpus: Corpus, options: RunOptions) -> None:
    runner = choose_runner(options.beam_args)
    runner.check_can_reach("the clip", (storage.join(corpus.root, clip.path) for clip in corpus.clips))
    runner.check_has_signreel()


def fallback_faces(
    written: Sequence[Entry], waiting: Sequence[Lost], *, by_video: bool, lent: Mapping[Any, Box] | None = None
) -> dict[str, Box]:
    """By id, the box of each waiting clip that has one. Boxes that are `lent` take the place of the written clips'."""

    def groups(clip_id: str, size: Size | None) -> list[Hashable]:
        """Those whose mean box the clip may take, the best first."""
        video, *fields = clip_id.rsplit("_", 3)  # ChicagoFSWild has `<source video>_<start>_<length>_<number>`
        return [(video, size), size] if by_video and len(fields) == 3 else [size]

    found = (e for e in written if e.face_origin == "detected" and (by_video or e.split == "train"))
    own = ((group, e.face_box) for e in found if e.face_box for group in groups(e.id, (e.width, e.height)))
    means = mean_boxes(own) if lent is None else lent
    known = {clip.id: [means[g] for g in groups(clip.id, clip.frame_size) if g in means] for clip in waiting}
    return {clip_id: boxes[0] for clip_id, boxes in known.items() if boxes}


@dataclass
class _SetInProgress:
    """One target, as far as the run has come."""

    target: Target
    held: Inventory
    guard: Guard
    shards: list[ShardIndex] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    computed: set[str] = field(default_factory=set)  # the ids that went to a child, or came from a parent
    seconds: Counter[str] = field(default_factory=Counter)  # of the workers, by activity

    @property
    def entries(self) -> list[Entry]:
        return [entry for index in self.shards for entry in index.entries]


class Run:
    def __init__(
        self,
        title: str,
        targets: list[Target],
        settings: Settings,
        graph: Graph,
        options: RunOptions,
        *,
        models: storage.PathLike | None = None,
        exports: Sequence[str] = (),
        started: float | None = None,
    ) -> None:
        """`exports` are the other forms in which each set is to be written too."""
        self._title, self._targets, self._settings, self._graph = title, targets, settings, graph
        self._options, self._started = options, started or time.monotonic()
        self._runner, self._opens_video = choose_runner(options.beam_args), False
        for target in targets:
            check_kind(target.out, "set")
        self._exports = {target.out: exports_in(target.out, graph.keys, exports) for target in targets}
        self._times_stored = 1 + max(len({*names} - {"pose"}) for names in self._exports.values())
        # Dataflow starts a process for each core itself.
        workers = options.workers or (1 if self._runner.kind == "remote" else None)
        slowness = _CNN_SLOWNESS if settings.face_detector == "cnn" else 1
        self._models = graph.read_models(models)
        self._factory = WorkerFactory(cloudpickle.dumps(graph), storage.locate(models) if models else None)
        self._shared = SharedPool(self._factory, workers, options.hang_seconds or DEFAULT_HANG_SECONDS * slowness)

    def _begin(self) -> list[_SetInProgress]:
        """Who was removed from an ancestor, or from any of the sets, stays out of them all."""
        first, outs, sets = self._targets[0], [target.out for target in self._targets], []
        inherited = Removals.from_any([], first.corpus.parents) if first.removals is None else first.removals
        removals = inherited | Removals.from_any(outs)
        for target in self._targets:
            held = Inventory(target.out)
            sets.append(
                _SetInProgress(
                    target, held, Guard(held, target.corpus, self._settings, self._graph, removals, self._options)
                )
            )
        return sets

    def _first_tasks(self, each: _SetInProgress) -> Iterator[ClipRequest]:
        inputs, stored = each.target.inputs, each.target.stored
        return (make_task(self._graph, c, inputs.get(c.id), stored.get(c.id)) for c in each.guard.corpus.clips)

    def _late_tasks(self, each: _SetInProgress) -> list[ClipRequest]:
        """Those of the clips that waited for a face, and are lent one. They are no longer lost."""
        waiting, by_video = [clip for clip in each.lost if clip.frame_size], self._settings.rules.falls_back_by_video
        faces = fallback_faces(each.entries, waiting, by_video=by_video, lent=each.target.faces_by_size)
        each.lost = [clip for clip in each.lost if clip.id not in faces]
        late = (clip for clip in each.guard.corpus.clips if clip.id in faces)
        return [
            make_task(self._graph, c, {**each.target.inputs.get(c.id, {}), FindFaces.name: faces[c.id]}) for c in late
        ]

    def _plan(self, sets: list[_SetInProgress], tasks: Callable[[_SetInProgress], Iterable[ClipRequest]]) -> Plan:
        workers = self._shared.workers or available_cores()
        return plan(((each.held, tasks(each)) for each in sets), self._graph, self._options.shard_clips, workers)

    def _to_decode(self, planned: Plan) -> list[Sequence[ClipRequest]]:
        """The clips that lack more than a user's stage can make from stored columns."""
        keys = [name for name in self._graph.keys if self._graph.writer(name).opens_video]
        return [tasks for tasks in planned.to_compute if not stored_in_all(tasks).issuperset(keys)]

    @contextmanager
    def _children(self) -> Iterator[ChildPool]:
        with self._shared.opened() as pool, closing(pool):
            yield pool

    def forecast(self) -> Forecast:
        planned = self._plan(sets := self._begin(), self._first_tasks)
        corpus = sets[0].guard.corpus
        if sets[1:]:
            corpus = replace(corpus, clips=[*{c.id: c for each in sets for c in each.guard.corpus.clips}.values()])
        # The clips are let go before the children start, so a large corpus and their models are never held together.
        # The sample waits as bytes, since Python returns no block of memory that still has one object in it.
        outlined = pickle.dumps(outline(corpus, planned, self._to_decode(planned), self._settings.fps))
        del planned, corpus, sets
        for target in self._targets:
            target.corpus.clips.clear()
        with self._children() as pool:
            forecast, clips, sample = pickle.loads(outlined)
            return with_estimate(forecast, clips, sample, pool, self._times_stored)

    def _for_workers(self, planned: Plan) -> SharedPool:
        """Other machines find the models beside the jobs."""
        if self._runner.kind == "local" or not planned.to_compute:
            return self._shared
        folder = jobs_folder(self._targets[0].out)
        for model, content in self._models.items():
            storage.write_bytes(storage.join(folder, model.name), content)
        return replace(self._shared, make_worker=replace(self._factory, models=folder))

    def _carry_out(self, planned: Plan, sets: list[_SetInProgress], pool: ChildPool) -> None:
        self._opens_video |= bool(self._to_decode(planned))
        shown = self._options.progress
        run_jobs(planned.jobs, self._for_workers(planned), pool, self._runner, title=self._title, progress=shown)
        done = [] if self._runner.only_builds_job else planned.jobs
        receipts = [(out, receipt_of(job, Receipt, part)) for job in done for part, out in enumerate(job.outs)]
        for each in sets:
            its = [receipt for out, receipt in receipts if out == each.held.out]
            each.held.stamps |= (new := {receipt.shard: receipt.stamp for receipt in its if receipt.shard})
            if len(indexes := read_indexes(each.held.out, new)) < len(new):
                raise SignreelError(f"a shard that was just written to {each.held.out} cannot be read; run it again")
            each.shards += planned.kept[each.held.out] + indexes
            each.lost += planned.lost[each.held.out] + [clip for receipt in its for clip in receipt.lost]
            for receipt in its:
                each.seconds.update(receipt.seconds)
            jobs = (job for job in planned.jobs if each.held.out in job.outs)
            for job in jobs:
                each.computed.update(tasks[0].record.id for tasks in job.to_compute)
                copied = (task for task, *_ in job.tasks if task.stored and task.stored.folder not in job.outs)
                each.computed.update(task.record.id for task in copied)

    def _write_shards(self, sets: list[_SetInProgress]) -> None:
        first = self._plan(sets, self._first_tasks)
        for each in sets:
            each.guard.before_work()
        with self._children() as pool:
            warm_up(first.jobs, pool, self._runner)
            if self._options.progress and (size := rough_estimate(self._to_decode(first), pool, self._times_stored)):
                print(f"to write: {size}", file=sys.stderr)
            self._carry_out(first, sets, pool)
            if self._settings.needs_face and not self._runner.only_builds_job:
                self._carry_out(self._plan(sets, self._late_tasks), sets, pool)

    def _finish(self, each: _SetInProgress) -> Summary:
        out, corpus, guard, entries = each.held.out, each.guard.corpus, each.guard, each.entries
        positions = {clip.id: position for position, clip in enumerate(corpus.clips)}
        shards = sorted(each.shards, key=lambda index: positions[index.entries[0].id])
        rejects = sorted(each.lost, key=lambda clip: positions[clip.id])
        manifest = describe(corpus, self._settings, self._graph, shards, rejects)
        manifest = replace(manifest, publication=_publication(self._options, each.held.manifest))
        failure = _too_many_rejects(manifest.counts, rejects, self._options.max_rejects)
        guard.before_commit(rejects, failure, has_clips=bool(shards))
        findings = Findings.of(corpus, [entry.frame_rate for entry in entries], self._settings.fps)
        if shards:
            each.held.save_stamps(manifest.shards)
            findings.notes.extend(leak_notes(entries))
            removals = guard.removals.with_neighbours([*entries, *rejects])
            parts = rejects + corpus.lost, removals, self._exports[out], BeamLauncher(self._options, [out])
            findings.notes.extend(commit(out, manifest, *parts, draw=corpus.draw, opens_video=self._opens_video))
        else:
            write_lost(out, rejects)
        return Summary(
            out=each.target.out_as_named,
            findings=findings,
            counts=manifest.counts,
            rejects=rejects,
            shards=len(shards),
            size_bytes=manifest.size_bytes,
            tfrecord_bytes=export.size_bytes if (export := record_of("tfrecord", out, out)) else 0,
            seconds=time.monotonic() - self._started,
            new_frames=sum(entry.num_frames for entry in entries if entry.id in each.computed),
            kept_clips=sum(entry.id not in each.computed for entry in entries),
            failure=failure,
            stage_seconds=dict(each.seconds.most_common()),
        )

    def execute(self) -> list[Summary]:
        """One for each set, which may hold a failure. There are none if Beam was told only to build the job."""
        with ExitStack() as locks:
            checks = [locks.enter_context(owning(target.out, "set")) for target in self._targets]
            self._write_shards(sets := self._begin())
            summaries = []
            for each, check_still_ours in () if self._runner.only_builds_job else zip(sets, checks, strict=True):
                check_still_ours()
                summaries.append(self._finish(each))
            return summaries


def run_command(run: Run, options: RunOptions) -> Summary | Forecast | str:
    """What a command that makes one set prints. Raises TooManyRejects."""
    if options.dry_run:
        return run.forecast()
    summary = next(iter(run.execute()), None)
    if summary and summary.failure:
        raise TooManyRejects(summary.failure, summary)
    return summary or NOT_SUBMITTED


def _publication(options: PublicationOptions, held: Manifest | None) -> PublicationOptions:
    given = {
        each.name: value for each in fields(PublicationOptions) if (value := getattr(options, each.name)) is not None
    }
    return replace(held.publication if held else PublicationOptions(), **given)


def _too_many_rejects(counts: Counts, rejects: list[Lost], max_rejects: float) -> str | None:
    if not counts.written:
        return f"no clip was written; {rejects[0].source}: {rejects[0].detail}"
    for name, split in counts.splits.items():
        planned = split["written"] + split["rejected"]
        if split["rejected"] / planned > max_rejects:
            lost = f"{split['rejected']:,} of {planned:,} {name} clips were rejected"
            first = next(clip for clip in rejects if clip.split == name)
            return f"{lost}, which passes --max-rejects {max_rejects}; the first is {first.id!r}: {first.detail}"
    return None
