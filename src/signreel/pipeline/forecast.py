"""A forecast is what `--dry-run` prints: what a run would keep, write and reject, and its size and time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.datasets.record import Corpus, printable
from signreel.errors import ClipRejected, Reason
from signreel.pipeline.estimate import ClipSample, Estimate, Estimator, with_media
from signreel.pipeline.plan import Plan
from signreel.pipeline.screening import screen
from signreel.pipeline.summary import Findings
from signreel.sets.fates import Lost
from signreel.stages.requests import ClipRequest
from signreel.transforms.sharding import as_lost
from signreel.wording import as_lines, counted, duration, tally

_MOST_LISTED = 10
# A clip's first frame is enough to detect these faults. Others, such as having no face, need the whole clip.
_FAULTS_OF_THE_MEDIA = (Reason.UNREADABLE, Reason.NO_VIDEO, Reason.MIXED_FRAMES, Reason.EMPTY_SPAN, Reason.TOO_LARGE)


@dataclass(frozen=True)
class Forecast:
    """Says what a run would do."""

    findings: Findings
    clips: int
    kept_clips: int
    new_shards: int
    missing: list[str]  # the paths of the originals that are not there
    estimate: Estimate = field(default_factory=Estimate)  # it covers only the clips that have to be decoded
    workers: int = 1
    rejects: list[Lost] = field(default_factory=list)  # the foreseeable rejects, other than for missing files
    unopened_files: int = 0  # how many files there was no time to check

    def with_estimate(self, sample: ClipSample, estimator: Estimator) -> "Forecast":
        """Return the forecast with the estimate that the sample gives, and with the rejects that turn up in it."""
        estimate, opened = estimator.closely(sample)
        rejects = {reject.id: reject for reject in self.rejects}
        for clip, answer in zip(sample.clips, opened, strict=False):
            if isinstance(answer, ClipRejected) and answer.reason in _FAULTS_OF_THE_MEDIA:
                rejects.setdefault(clip[0].record.id, as_lost(clip[0].record, answer))
        workers = max(min(estimator.pool.size, sample.total), 1)
        return replace(self, estimate=estimate, workers=workers, rejects=list(rejects.values()))

    def __str__(self) -> str:
        kept = f"; {self.kept_clips:,} are prepared already" if self.kept_clips else ""
        lines = [("plan", f"{counted(self.clips, 'clip')}{kept}; {counted(self.new_shards, 'shard')} to write")]
        lines += self.findings.lines()
        lines += self._missing_lines()
        lines += self._reject_lines()
        lines += self._estimate_lines()
        lines.append(("dry run", "nothing was written"))
        return as_lines(lines)

    __repr__ = __str__  # for notebooks

    def _missing_lines(self) -> list[tuple[str, str]]:
        if not self.missing:
            return [("missing", "none")]
        return [("missing", f"the media of {counted(len(self.missing), 'clip')}:"), *_listed(self.missing)]

    def _reject_lines(self) -> list[tuple[str, str]]:
        lines = []
        if self.rejects:
            reasons = Counter(str(reject.reason) for reject in self.rejects)
            causes = dict.fromkeys(f"{reject.source}: {reject.detail}" for reject in self.rejects)
            lines += [("rejects", f"{tally(reasons)}, at the least:"), *_listed(list(causes))]
        if self.unopened_files:
            lines.append(
                ("unopened", f"{counted(self.unopened_files, 'file')}, of which only the sizes were looked at")
            )
        return lines

    def _estimate_lines(self) -> list[tuple[str, str]]:
        if not self.estimate.frames:
            return [("size", "nothing to decode" if self.new_shards else "nothing to write")]
        lines = [("size", str(self.estimate))]
        if self.estimate.core_seconds:
            seconds = self.estimate.core_seconds / self.workers
            lines.append(("time", f"about {duration(seconds)} with {counted(self.workers, 'worker')} here"))
        return lines


def outline(
    corpus: Corpus, plan: Plan, lost: Sequence[Lost], to_decode: list[Sequence[ClipRequest]], fps: float | None
) -> tuple[Forecast, ClipSample]:
    """Return a forecast with no estimate yet, and a sample of clips to estimate from.

    `lost` are the clips that are already known to be rejected, and will not be tried.
    """
    clips = with_media(to_decode)
    rejects, unopened_files = screen(corpus.root, (clip[0].record for clip in clips), fps)
    lost_by_id = {clip.id: clip for clip in lost}
    for clip in lost_by_id.values():
        may_be_lent_a_face = clip.frame_size is not None
        if clip.reason and clip.reason != Reason.MISSING and not may_be_lent_a_face:
            rejects.append(clip)

    unprepared = {clip[0].record.id for clip in plan.to_compute}.union(lost_by_id)
    forecast = Forecast(
        findings=Findings.of(corpus, None),
        clips=len(corpus.clips),
        kept_clips=len(corpus.clips) - len(unprepared),
        new_shards=sum(len(job.outs) for job in plan.jobs),
        missing=[printable(clip.path) for clip in corpus.clips if clip.stamp == storage.MISSING],
        rejects=rejects,
        unopened_files=unopened_files,
    )
    return forecast, ClipSample.of(clips)


def _listed(texts: list[str]) -> list[tuple[str, str]]:
    """Return a line with no heading for each of the first few texts."""
    lines = [("", text) for text in texts[:_MOST_LISTED]]
    if len(texts) > _MOST_LISTED:
        lines.append(("", "..."))
    return lines
