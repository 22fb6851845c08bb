"""Moves and widens any corpus's spans, and cuts its clips into windows."""

import json
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from signreel import storage
from signreel.datasets.native_set import row_address
from signreel.datasets.originals import open_original
from signreel.datasets.record import ClipRecord, as_extra, span_id
from signreel.errors import ClipRejected, UsageError
from signreel.media.frame_folder import FRAME_RATE
from signreel.media.video import VideoReader, measure

MAX_WINDOWS = 10**7
_DIGITS = 6  # or 0.1 + 0.2 would show in ids and keys
_ROUNDING_SECONDS = 0.002


def move_spans(clips: Iterable[ClipRecord], shift: float, pad: float = 0) -> None:
    """A span may now pass its video's edges. Its id stays, so a rerun with other values replaces it."""
    for clip in clips:
        if clip.start is not None or clip.end is not None:
            clip.start, clip.pad = round((clip.start or 0) + shift - pad, _DIGITS), clip.pad + pad
            clip.end = None if clip.end is None else round(clip.end + shift + pad, _DIGITS)


def measured(root: str, clips: Iterable[ClipRecord]) -> dict[str, tuple[float, float]]:
    """By path, the seconds and the rate of the media that can be read. The run rejects the others with their reason."""

    def of(path: str) -> tuple[float, float] | None:
        with suppress(ClipRejected):
            reader = open_original(root, path)
            is_video = isinstance(reader, VideoReader)
            return measure(storage.join(root, path)) if is_video else (reader.extent()[1], FRAME_RATE)
        return None

    paths = list(dict.fromkeys(clip.path for clip in clips if clip.stamp != storage.MISSING))
    with ThreadPoolExecutor() as threads:
        return {path: found for path, found in zip(paths, threads.map(of, paths), strict=True) if found}


def _starts(first: float, last: float, window: float, stride: float) -> Iterator[float]:
    """Up to that of the first window that reaches the end."""
    reaching = math.ceil(max(last - first - window - _ROUNDING_SECONDS, 0) / stride)
    starts = (round(first + number * stride, _DIGITS) for number in range(reaching + 1))
    return (start for start in starts if start == first or start < last - _ROUNDING_SECONDS)


def in_windows(
    root: str, clips: list[ClipRecord], window: float, stride: float, *, keeps_labels: bool
) -> list[ClipRecord]:
    """A clip's label is not that of a part of it, so it moves to `extra` unless it is kept."""
    if any(row_address(clip.path) for clip in clips):
        raise UsageError("--window cuts videos and frame folders, and SOURCE is a set")
    lengths = {path: seconds for path, (seconds, _) in measured(root, clips).items()}
    if sum(min(clip.seconds, lengths.get(clip.path, 0)) for clip in clips) / stride > MAX_WINDOWS:
        raise UsageError(f"windows every {stride:g} s would be over {MAX_WINDOWS:,} clips; take a longer --stride")
    windows = []
    for clip in clips:
        if clip.label and not keeps_labels:
            clip = replace(clip, label="", extra=as_extra(json.loads(clip.extra) | {"source_label": clip.label}))
        first = max(clip.start or 0, 0)
        last = min(lengths.get(clip.path, 0), math.inf if clip.end is None else clip.end)
        if first >= last:
            windows.append(clip)
            continue
        for start in _starts(first, last, window, stride):
            end = round(min(start + window, last), _DIGITS)
            windows.append(replace(clip, id=span_id(clip.id, start, end), start=start, end=end, may_be_trimmed=False))
    return windows
