"""Estimate a run's frames, bytes and seconds, by trying the real stages on short spans of a few clips."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from signreel import storage
from signreel.errors import ClipRejected
from signreel.stages.cost import Cost, CostRequest
from signreel.stages.requests import ClipRequest
from signreel.transforms.pool import ChildPool
from signreel.wording import byte_size

_LARGE_BYTES = 10**9  # for a set of this size, it is worth saying what H.264 would save

# A dry run counts the frames of many clips, and tries the stages on a span from each of a few clips. Each of those two
# phases has its own deadline.
_COUNTED_CLIPS = 100
_LEAST_COUNTED_CLIPS = 20
_LEAST_SPANS = 8
_MOST_SPANS = 32
_CLIPS_PER_EXTRA_SPAN = 25
_SPAN_FRAMES = 50
_WARM_UP_FRAMES = 2
_DEADLINE_SECONDS = 15

# The estimate that a real run prints must cost only a small part of that run.
_ROUGH_COUNTED_CLIPS = 8
_ROUGH_CLIPS_PER_SPAN = 16
_ROUGH_SPAN_FRAMES = 6
_LEAST_FRAMES_WORTH_ESTIMATING = 150  # fewer are prepared in about a second


@dataclass(frozen=True)
class Estimate:
    """Holds the estimated totals for the clips that are to be decoded. A size of 0 means that it is not known."""

    frames: int = 0
    size_bytes: int = 0
    core_seconds: float = 0
    h264_bytes: int = 0  # the size with `--image-format h264`

    def __str__(self) -> str:
        text = f"about {self.frames:,} frames"
        if self.size_bytes:
            text += f" and {byte_size(self.size_bytes)}"
        if self.size_bytes >= _LARGE_BYTES and 0 < self.h264_bytes < self.size_bytes / 2:
            text += f", or {byte_size(self.h264_bytes)} with --image-format h264"
        return text


@dataclass(frozen=True)
class ClipSample:
    """Holds some of the clips that are to be decoded, in random order, and says how many there are in all."""

    clips: list[Sequence[ClipRequest]]
    total: int

    @classmethod
    def of(cls, clips: list[Sequence[ClipRequest]], size: int = _COUNTED_CLIPS) -> "ClipSample":
        """Pick up to `size` of the clips at random, with a fixed seed so that every run picks the same."""
        return cls(random.Random(0).sample(clips, min(size, len(clips))), len(clips))


def with_media(clips: list[Sequence[ClipRequest]]) -> list[Sequence[ClipRequest]]:
    """Return the clips whose video files or frame folders exist."""
    return [clip for clip in clips if clip[0].record.stamp != storage.MISSING]


@dataclass(frozen=True)
class Estimator:
    """Asks the workers of `pool` what clips would cost."""

    pool: ChildPool
    quality: int  # the picture quality at which the size with H.264 is estimated
    copies: int  # how many times over the pictures are stored, in the set and in its exports

    def roughly(self, to_decode: list[Sequence[ClipRequest]]) -> Estimate | None:
        """Return a quick estimate of the size, or None if the run is too small to be worth one."""
        sample = ClipSample.of(with_media(to_decode), _ROUGH_COUNTED_CLIPS)
        counts = list(self.pool.map(CostRequest(clip, 0, self.quality, checks_decoding=False) for clip in sample.clips))
        if _frames_in_all(sample, counts) < _LEAST_FRAMES_WORTH_ESTIMATING:
            return None
        # A worker's first frames are slow. With a span each, the workers get over that together, and not in turn.
        spans = max(self.pool.size, sample.total // _ROUGH_CLIPS_PER_SPAN)
        # Reaching a span may take hundreds of frames of decoding, so each recording is tried only at its earliest.
        latest_first = sorted(_readable(sample, counts), key=lambda clip: -(clip[0].record.start or 0))
        tried = list({clip[0].record.path: clip for clip in latest_first}.values())[:spans]
        costs = list(self.pool.map(self._request(clip, _ROUGH_SPAN_FRAMES) for clip in tried))
        return self._estimate(sample, counts, costs)

    def closely(self, sample: ClipSample) -> tuple[Estimate, list[Cost | ClipRejected]]:
        """Return an estimate of the size and the time, and the result for each sampled clip that was opened in time."""
        counts: list[Cost | ClipRejected] = []
        deadline = time.monotonic() + _DEADLINE_SECONDS
        for clip in sample.clips:
            if len(counts) < _LEAST_COUNTED_CLIPS or time.monotonic() < deadline:
                counts.append(self._ask(clip))

        readable = _readable(sample, counts)
        if readable:  # warm up, since the first call of a model or of a kernel is unusually slow
            self._ask(readable[0], _WARM_UP_FRAMES)
        spans = min(_LEAST_SPANS + sample.total // _CLIPS_PER_EXTRA_SPAN, _MOST_SPANS)
        costs: list[Cost | ClipRejected] = []
        deadline = time.monotonic() + _DEADLINE_SECONDS
        for clip in readable:
            measured = sum(isinstance(cost, Cost) for cost in costs)
            if measured < spans and time.monotonic() < deadline:
                costs.append(self._ask(clip, _SPAN_FRAMES))
        return self._estimate(sample, counts, costs), counts

    def _request(self, clip: Sequence[ClipRequest], span_frames: int = 0) -> CostRequest:
        return CostRequest(clip, span_frames, self.quality)

    def _ask(self, clip: Sequence[ClipRequest], span_frames: int = 0) -> Cost | ClipRejected:
        """Ask about one clip and wait. Asking about several would start more workers, each with all the models."""
        (answer,) = self.pool.map([self._request(clip, span_frames)])
        return answer

    def _estimate(
        self, sample: ClipSample, counts: list[Cost | ClipRejected], tries: list[Cost | ClipRejected]
    ) -> Estimate:
        """Scale the spans that were tried up to all the frames. A span may be rejected though its clip is fine."""
        frames = _frames_in_all(sample, counts)
        costs = [cost for cost in tries if isinstance(cost, Cost)]
        if not costs:
            return Estimate(round(frames))
        # Each span stands for its whole clip, so it is weighted by that clip's number of frames.
        scale = frames / sum(cost.frames for cost in costs)
        size_bytes = scale * sum(cost.frames * cost.bytes_per_frame for cost in costs)
        h264_bytes = scale * sum(cost.frames * cost.h264_bytes_per_frame for cost in costs)
        seconds = scale * sum(cost.frames * cost.seconds_per_frame for cost in costs)
        return Estimate(round(frames), round(size_bytes * self.copies), seconds, round(h264_bytes * self.copies))


def _frames_in_all(sample: ClipSample, counts: list[Cost | ClipRejected]) -> float:
    """Return about how many frames all the clips have. A clip that cannot be opened counts as having none."""
    counted_frames = sum(count.frames for count in counts if isinstance(count, Cost))
    return counted_frames * sample.total / max(len(counts), 1)


def _readable(sample: ClipSample, counts: list[Cost | ClipRejected]) -> list[Sequence[ClipRequest]]:
    return [clip for clip, count in zip(sample.clips, counts, strict=False) if isinstance(count, Cost)]
