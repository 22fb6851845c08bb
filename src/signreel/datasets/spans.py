"""Move and widen the spans of any corpus for `--shift` and `--pad`, and cut its clips into windows for `--window`.

A span is the stretch of a recording that one clip covers. A window is a span of a fixed length.
"""

import json
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from signreel import storage
from signreel.datasets.native_set import row_address
from signreel.datasets.originals import RecordingLength, recording_length
from signreel.datasets.record import ClipRecord, as_extra, span_id
from signreel.errors import ClipRejected, UsageError
from signreel.sets.kinds.annotations import TimedAnnotation

TIME_DIGITS = 6  # sums of times are rounded to microseconds, so that floating-point error never shows in ids and keys

_MOST_WINDOWS = 10**7
_SHORTEST_REMAINDER_SECONDS = 0.002  # a shorter remainder at a clip's end is rounding error, and gets no window


def move_spans(clips: Iterable[ClipRecord], shift: float, pad: float = 0) -> None:
    """Move each span and its annotations `shift` seconds later, and widen it by `pad` seconds at both ends.

    A span may then start before its video does, or end after it. A clip keeps its id, so that a rerun with other values
    replaces the clip.
    """
    for clip in clips:
        if not clip.has_span:
            continue
        clip.start = round((clip.start or 0) + shift - pad, TIME_DIGITS)
        if clip.end is not None:
            clip.end = round(clip.end + shift + pad, TIME_DIGITS)
        clip.pad += pad
        if shift and clip.annotations:
            clip.annotations = tuple(_shifted(annotation, shift) for annotation in clip.annotations)


def _shifted(annotation: TimedAnnotation, shift: float) -> TimedAnnotation:
    start = round(annotation.start + shift, TIME_DIGITS)
    return annotation._replace(start=start, end=round(annotation.end + shift, TIME_DIGITS))


def recording_lengths(root: str, clips: Iterable[ClipRecord]) -> dict[str, RecordingLength]:
    """Measure the clips' recordings in parallel, and return their lengths by path.

    A recording that cannot be read is left out, and the run will reject its clips with the reason.
    """

    def length_if_readable(clip: ClipRecord) -> RecordingLength | None:
        try:
            return recording_length(root, clip)
        except ClipRejected:
            return None

    by_path = {clip.path: clip for clip in clips if clip.stamp != storage.MISSING}
    with ThreadPoolExecutor() as threads:
        lengths = threads.map(length_if_readable, by_path.values())
        return {path: length for path, length in zip(by_path, lengths, strict=True) if length}


def in_windows(
    root: str, clips: list[ClipRecord], window: float, stride: float, *, keeps_labels: bool
) -> list[ClipRecord]:
    """Cut the clips into windows of `window` seconds, which start `stride` seconds apart.

    A clip's label does not describe each of its windows, so the label moves to `extra` unless `keeps_labels` is true.
    """
    if any(row_address(clip.path) for clip in clips):
        raise UsageError("--window cuts videos and frame folders, and SOURCE is a set")
    seconds_by_path = {path: length.seconds for path, length in recording_lengths(root, clips).items()}
    total_seconds = sum(min(clip.seconds, seconds_by_path.get(clip.path, 0)) for clip in clips)
    if total_seconds / stride > _MOST_WINDOWS:
        raise UsageError(f"windows every {stride:g} s would be over {_MOST_WINDOWS:,} clips; take a longer --stride")
    windows: list[ClipRecord] = []
    for clip in clips:
        whole = clip if keeps_labels else _unlabelled(clip)
        windows += _windows_of(whole, seconds_by_path.get(clip.path, 0), window, stride)
    return windows


def _unlabelled(clip: ClipRecord) -> ClipRecord:
    """Return the clip with its label moved to `source_label` in its `extra`."""
    if not clip.label:
        return clip
    extra = json.loads(clip.extra) | {"source_label": clip.label}
    return replace(clip, label="", extra=as_extra(extra))


def _windows_of(clip: ClipRecord, recording_seconds: float, window: float, stride: float) -> Iterator[ClipRecord]:
    """Yield a clip's windows, up to the first that reaches its end.

    A clip that has no footage is yielded as it is, so that the run rejects it later and says why.
    """
    clip_start = max(clip.start or 0, 0)
    clip_end = recording_seconds if clip.end is None else min(recording_seconds, clip.end)
    if clip_start >= clip_end:
        yield clip
        return
    beyond_first_window = max(clip_end - clip_start - window - _SHORTEST_REMAINDER_SECONDS, 0)
    for number in range(1 + math.ceil(beyond_first_window / stride)):
        start = round(clip_start + number * stride, TIME_DIGITS)
        end = round(min(start + window, clip_end), TIME_DIGITS)
        # With a stride that is longer than the window, the last start may lie beyond the clip's end.
        if start == clip_start or start < clip_end - _SHORTEST_REMAINDER_SECONDS:
            yield replace(clip, id=span_id(clip.id, start, end), start=start, end=end, may_be_trimmed=False)
