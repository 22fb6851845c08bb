"""What a run would do: `--dry-run`, and the size that every run announces."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.datasets.record import Corpus, printable
from signreel.errors import ClipRejected, Reason
from signreel.pipeline.plan import Plan
from signreel.pipeline.screening import Reject, screen
from signreel.pipeline.summary import Findings
from signreel.stages.worker import ClipRequest, Cost, CostRequest
from signreel.transforms.pool import ChildPool
from signreel.wording import as_lines, byte_size, counted, duration, tally

_SIZED_CLIPS, _TIMED_CLIPS, _ANNOUNCED_CLIPS = 100, 8, 8
_LEAST_SIZED_CLIPS = 20
_TIMING_SECONDS = 15
_MOST_LISTED = 10
_LARGE_BYTES = 10**9
# A clip's first frames are enough to tell these, but not that it has no face or no person.
_FAULTS_OF_THE_MEDIA = (Reason.UNREADABLE, Reason.NO_VIDEO, Reason.MIXED_FRAMES, Reason.EMPTY_SPAN, Reason.TOO_LARGE)


@dataclass(frozen=True)
class Estimate:
    frames: int = 0
    size_bytes: int = 0
    core_seconds: float = 0
    h264_bytes: int = 0  # what it would take with that format

    def __str__(self) -> str:
        is_worth_saying = self.size_bytes >= _LARGE_BYTES and 0 < self.h264_bytes < self.size_bytes / 2
        smaller = f", or {byte_size(self.h264_bytes)} with --image-format h264" * is_worth_saying
        return f"about {self.frames:,} frames and {byte_size(self.size_bytes)}{smaller}"


def _sample(clips: Sequence[Sequence[ClipRequest]], most: int) -> list[Sequence[ClipRequest]]:
    return random.Random(0).sample(clips, min(most, len(clips)))


def _with_media(clips: list[Sequence[ClipRequest]]) -> list[Sequence[ClipRequest]]:
    return [tasks for tasks in clips if tasks[0].record.stamp != storage.MISSING]


def _estimate(clips: int, sized: list[object], timed: list[tuple[Cost, Cost]], copies: int) -> Estimate:
    """`sized` is a fair sample, rejects included. `timed` pairs some of its costs with their closer measure."""
    costs = [cost for cost in sized if isinstance(cost, Cost)]
    frames = sum(cost.frames for cost in costs) * clips / max(len(sized), 1)
    size = sum(cost.frames * cost.bytes_per_frame for cost in costs) * copies * clips / max(len(sized), 1)
    as_h264 = sum(cost.frames * cost.h264_bytes_per_frame for cost in costs) * copies * clips / max(len(sized), 1)
    if not timed:
        return Estimate(round(frames), round(size), 0, round(as_h264))
    size *= sum(close.bytes_per_frame / rough.bytes_per_frame for rough, close in timed) / len(timed)
    seconds_per_frame = sum(close.frames * close.seconds_per_frame for _, close in timed) / sum(
        close.frames for _, close in timed
    )
    return Estimate(round(frames), round(size), frames * seconds_per_frame, round(as_h264))


def rough_estimate(to_decode: list[Sequence[ClipRequest]], pool: ChildPool, copies: int) -> Estimate | None:
    clips = _with_media(to_decode)
    sized = list(pool.map(CostRequest(clip, is_timed=False) for clip in _sample(clips, _ANNOUNCED_CLIPS)))
    estimate = _estimate(len(clips), sized, [], copies)
    return estimate if estimate.frames else None


def _first_few(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LISTED else [*lines[:_MOST_LISTED], "..."]


@dataclass(frozen=True)
class Forecast:
    findings: Findings
    clips: int
    kept_clips: int
    new_shards: int
    missing: list[str]  # paths
    estimate: Estimate = Estimate()  # of the clips that are not kept
    workers: int = 1
    rejects: list[Reject] = field(default_factory=list)  # those that can be foreseen, other than the missing
    unopened_files: int = 0  # that there was no time to check

    def _reject_lines(self) -> list[tuple[str, str]]:
        reasons = Counter(reject.reason for reject in self.rejects)
        causes = dict.fromkeys(f"{reject.source}: {reject.detail}" for reject in self.rejects)
        unopened = f"{counted(self.unopened_files, 'file')}, of which only the sizes were looked at"
        return [
            ("rejects", f"{tally(reasons)}, at the least:" if reasons else ""),
            *(("", cause) for cause in _first_few(list(causes))),
            ("unopened", unopened if self.unopened_files else ""),
        ]

    def __str__(self) -> str:
        kept = f"; {self.kept_clips:,} are prepared already" if self.kept_clips else ""
        seconds = self.estimate.core_seconds / self.workers
        time_here = f"about {duration(seconds)} with {counted(self.workers, 'worker')} here"
        return as_lines(
            [
                ("plan", f"{counted(self.clips, 'clip')}{kept}; {counted(self.new_shards, 'shard')} to write"),
                *self.findings.lines(),
                ("missing", f"the media of {counted(len(self.missing), 'clip')}:" if self.missing else "none"),
                *(("", path) for path in _first_few(self.missing)),
                *self._reject_lines(),
                (
                    "size",
                    str(self.estimate)
                    if self.estimate.frames
                    else "nothing to decode"
                    if self.new_shards
                    else "nothing to write",
                ),
                ("time", time_here if self.estimate.frames else ""),
                ("dry run", "nothing was written"),
            ]
        )


def outline(
    corpus: Corpus, plan: Plan, to_decode: list[Sequence[ClipRequest]], fps: float | None = None
) -> tuple[Forecast, int, list[Sequence[ClipRequest]]]:
    """All but the estimate; and for that, how many clips there are to decode, and a sample of them."""
    missing = [printable(clip.path) for clip in corpus.clips if clip.stamp == storage.MISSING]
    clips = _with_media(to_decode)
    rejects, unopened_files = screen(corpus.root, (tasks[0].record for tasks in clips), fps)
    lost = {clip.id: clip for its_lost in plan.lost.values() for clip in its_lost}
    for clip in lost.values():
        # One that only lacks a face may yet be lent one.
        if clip.reason and clip.reason != Reason.MISSING and not clip.frame_size:
            rejects.append(Reject(clip.id, clip.source, clip.reason, clip.detail))
    unprepared = {tasks[0].record.id for tasks in plan.to_compute}.union(lost)
    forecast = Forecast(
        findings=Findings.of(corpus, None),
        clips=len(corpus.clips),
        kept_clips=len(corpus.clips) - len(unprepared),
        new_shards=sum(len(job.outs) for job in plan.jobs),
        missing=missing,
        rejects=rejects,
        unopened_files=unopened_files,
    )
    return forecast, len(clips), _sample(clips, _SIZED_CLIPS)


def with_estimate(
    forecast: Forecast, clips: int, sample: list[Sequence[ClipRequest]], pool: ChildPool, copies: int
) -> Forecast:
    """`copies` is how many times over the frames are stored."""
    # One at a time, since every further child would hold all the models. The sample is in random order.
    deadline = time.monotonic() + _TIMING_SECONDS
    in_time = (clip for at, clip in enumerate(sample) if at < _LEAST_SIZED_CLIPS or time.monotonic() < deadline)
    sized = [cost for clip in in_time for cost in pool.map([CostRequest(clip, is_timed=False)])]
    timed: list[tuple[Cost, Cost]] = []
    deadline = time.monotonic() + _TIMING_SECONDS
    for clip, rough in zip(sample, sized, strict=False):
        if isinstance(rough, Cost) and len(timed) < _TIMED_CLIPS and time.monotonic() < deadline:
            timed += [
                (rough, close) for close in pool.map([CostRequest(clip, is_timed=True)]) if isinstance(close, Cost)
            ]
    rejects = {reject.id: reject for reject in forecast.rejects}
    for tasks, answer in zip(sample, sized, strict=False):
        if isinstance(answer, ClipRejected) and answer.reason in _FAULTS_OF_THE_MEDIA:
            rejects.setdefault(tasks[0].record.id, Reject.of(tasks[0].record, answer))
    return replace(
        forecast,
        estimate=_estimate(clips, sized, timed, copies),
        workers=max(min(pool.size, clips), 1),
        rejects=list(rejects.values()),
    )
