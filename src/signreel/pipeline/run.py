"""One run, from a corpus that has been read to committed sets: plan, work, late clips, commit."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

from signreel.clips.task import ClipTask, Given
from signreel.clips.work import Work
from signreel.datasets.record import Corpus
from signreel.exports.tfrecord import read_export
from signreel.pipeline.copies import copies_in, refresh_copies
from signreel.pipeline.engine import run_jobs, warm_up
from signreel.pipeline.fallback import fallback_faces
from signreel.pipeline.forecast import Forecast, forecast, rough_estimate
from signreel.pipeline.guard import Guard
from signreel.pipeline.options import RunOptions
from signreel.pipeline.plan import Plan, plan
from signreel.pipeline.summary import Findings, Summary, TooManyRejects
from signreel.sets.fates import Removals, write_rejects
from signreel.sets.ownership import check_kind, owning
from signreel.settings import DEFAULT_HANG_SECONDS
from signreel.transforms.commit import Tally, add_up, commit, describe, outcomes_of
from signreel.transforms.crew import Crew
from signreel.transforms.jobs import Receipt
from signreel.transforms.pool import ChildPool
from signreel.vision.boxes import Box, Size

_CNN_SLOWNESS = 10  # one call of dlib's CNN can take a minute


@dataclass(frozen=True)
class Target:
    """A set to make. The targets of one run take their clips from the same corpus."""

    out: str
    out_as_named: str
    corpus: Corpus
    given: Mapping[str, Given] = field(default_factory=dict)  # by id
    faces_by_size: Mapping[Size, Box] | None = None  # to lend, in place of its own clips'


@dataclass
class _Making:
    target: Target
    guard: Guard
    kept: list[Receipt] = field(default_factory=list)  # from earlier runs
    new: list[Receipt] = field(default_factory=list)

    def tasks(self) -> list[ClipTask]:
        return [ClipTask(clip, given=self.target.given.get(clip.id)) for clip in self.guard.corpus.clips]

    def late_tasks(self, preset: str | None) -> list[ClipTask]:
        faces = fallback_faces(outcomes_of(self.kept + self.new), preset, self.target.faces_by_size)
        return [replace(task, fallback_face=faces[task.record.id]) for task in self.tasks() if task.record.id in faces]


class Run:
    def __init__(
        self, targets: list[Target], work: Work, options: RunOptions, started: float, copies: Sequence[str] = ()
    ) -> None:
        """`copies` are the other forms in which each set is to be written too."""
        self._targets, self._work, self._options, self._started = targets, work, options, started
        for target in targets:
            check_kind(target.out, "set")
        self._copies = {target.out: copies_in(target.out, copies) for target in targets}
        self._times_stored = 1 + max(map(len, self._copies.values()))
        # Dataflow starts a process for each core itself.
        workers = options.workers or (1 if options.runner.kind == "remote" else None)
        slowness = _CNN_SLOWNESS if work.settings.face_detector == "cnn" else 1
        self._crew = Crew(work, workers, options.hang_seconds or DEFAULT_HANG_SECONDS * slowness)

    def _begin(self) -> list[_Making]:
        """Who was removed from the parent, or from any of the sets, stays out of them all."""
        options, parent = self._options, self._targets[0].corpus.parent
        removals = Removals.from_any([target.out for target in self._targets] + ([parent.location] if parent else []))
        leave = {"overwrite": options.overwrite, "prune": options.prune}
        return [_Making(t, Guard(t.out, t.corpus, self._work.settings, removals, **leave)) for t in self._targets]

    def _plan(self, tasks_by_out: dict[str, list[ClipTask]]) -> Plan:
        return plan(tasks_by_out, self._work.recipe, self._options.shard_clips)

    @contextmanager
    def _children(self) -> Iterator[ChildPool]:
        with self._crew.at_work() as pool, closing(pool):
            yield pool

    def _forecast(self) -> Forecast:
        sets = self._begin()
        planned = self._plan({each.target.out: each.tasks() for each in sets})
        clips = {clip.id: clip for each in sets for clip in each.guard.corpus.clips}
        with self._children() as pool:
            corpus = replace(sets[0].guard.corpus, clips=list(clips.values()))
            return forecast(corpus, planned, pool, copies=self._times_stored)

    def _carry_out(self, planned: Plan, sets: list[_Making], pool: ChildPool) -> None:
        options, title = self._options, self._work.command
        receipts = run_jobs(planned.jobs, self._crew, pool, options.runner, title=title, progress=options.progress)
        for each in sets:
            each.kept += planned.done[each.target.out]
            each.new += [receipt for out, receipt in receipts if out == each.target.out]

    def _write_shards(self, sets: list[_Making]) -> None:
        options, settings = self._options, self._work.settings
        first = self._plan({each.target.out: each.tasks() for each in sets})
        for each in sets:
            each.guard.before_work(first.done[each.target.out])
        with self._children() as pool:
            warm_up(first.jobs, pool, options.runner)
            if options.progress and (estimate := rough_estimate(first, pool, copies=self._times_stored)):
                print(f"to write: {estimate}", file=sys.stderr)
            self._carry_out(first, sets, pool)
            if settings.needs_face and not options.runner.only_builds_job:
                late = self._plan({each.target.out: each.late_tasks(settings.preset) for each in sets})
                self._carry_out(late, sets, pool)

    def _commit(self, making: _Making, tally: Tally, receipts: list[Receipt]) -> list[str]:
        """Returns notes for the user."""
        out, corpus = making.target.out, making.guard.corpus
        if not tally.counts.written:
            write_rejects(out, tally.rejects)
            return []
        if making.guard.removals:
            making.guard.removals.save(out)
        manifest = describe(corpus.root, self._work.settings, corpus.layout, corpus.parent, tally)
        inherited = [clip for clip in corpus.lost if not making.guard.removals.covers(clip.id, clip.signer)]
        notes = commit(out, manifest, tally.rejects, receipts, tally.lost + inherited)
        refresh_copies(out, manifest, self._copies[out], progress=self._options.progress)
        return notes

    def _finish(self, making: _Making) -> Summary:
        guard = making.guard
        receipts = _in_corpus_order(making.kept + making.new, guard.corpus)
        tally, written = add_up(receipts), [outcome for outcome in outcomes_of(receipts) if outcome.frames]
        failure = _too_many_rejects(tally, self._options.max_rejects)
        guard.before_commit({outcome.id for outcome in written}, failure)
        findings = Findings.of(guard.corpus, [outcome.frame_rate for outcome in written])
        findings.notes.extend(self._commit(making, tally, receipts))
        export = read_export(making.target.out)
        return Summary(
            out=making.target.out_as_named,
            findings=findings,
            counts=tally.counts,
            shards=len(tally.shards),
            size_bytes=sum(shard.bytes for shard in tally.shards),
            tfrecord_bytes=export.size_bytes if export else 0,
            seconds=time.monotonic() - self._started,
            new_frames=sum(receipt.shard.frames for receipt in making.new if receipt.shard),
            kept_clips=sum(receipt.shard.clips for receipt in making.kept if receipt.shard),
            failure=failure,
        )

    def make_sets(self) -> list[Summary] | Forecast | str:
        """A Summary for each set, which may hold a failure; or what a dry run has to say."""
        if self._options.dry_run:
            return self._forecast()
        with ExitStack() as locks:
            checks = [locks.enter_context(owning(target.out, "set")) for target in self._targets]
            sets = self._begin()
            self._write_shards(sets)
            if self._options.runner.only_builds_job:
                return "Beam built the job and did not submit it; no clip was written"
            summaries = []
            for making, check_still_ours in zip(sets, checks, strict=True):
                check_still_ours()
                summaries.append(self._finish(making))
            return summaries

    def make_set(self) -> Summary | Forecast | str:
        """For a run with one target. Raises TooManyRejects."""
        made = self.make_sets()
        if isinstance(made, list) and made[0].failure:
            raise TooManyRejects(made[0].failure, made[0])
        return made[0] if isinstance(made, list) else made


def _in_corpus_order(receipts: list[Receipt], corpus: Corpus) -> list[Receipt]:
    positions = {clip.id: position for position, clip in enumerate(corpus.clips)}
    return sorted(receipts, key=lambda receipt: min((o.is_waiting, positions[o.id]) for o in receipt.outcomes))


def _too_many_rejects(tally: Tally, max_rejects: float) -> str | None:
    if not tally.counts.written:
        return f"no clip was written; {tally.rejects[0].source}: {tally.rejects[0].detail}"
    for name, split in tally.counts.splits.items():
        planned = split["written"] + split["rejected"]
        if split["rejected"] / planned > max_rejects:
            lost = f"{split['rejected']:,} of {planned:,} {name} clips were rejected"
            first = next(clip.id for clip in tally.lost if clip.split == name)
            why = next(reject.detail for reject in tally.rejects if reject.id == first)
            return f"{lost}, which passes --max-rejects {max_rejects}; the first is {first!r}: {why}"
    return None
