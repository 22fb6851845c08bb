"""Finds the clips that a run would reject, from their files' sizes and headers. `--dry-run` names them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.originals import open_original, open_record
from signreel.datasets.record import ClipRecord, printable
from signreel.errors import ClipRejected
from signreel.media.frame_folder import FRAME_RATE, FrameFolderReader
from signreel.media.frames import Span, check_length
from signreel.media.video import VideoReader, measure
from signreel.stages.worker import rejecting_on_failure

_SCREENING_SECONDS = 10  # enough for some thousands of local files
_EMPTY_STAMP = "0:"  # a file's stamp starts with its size


@dataclass(frozen=True)
class Reject:
    """A clip that a run would reject."""

    id: str
    source: str
    reason: str
    detail: str

    @classmethod
    def of(cls, clip: ClipRecord, rejection: ClipRejected) -> "Reject":
        return cls(clip.id, printable(clip.path), rejection.reason.value, rejection.detail)


def screen(root: str, clips: Iterable[ClipRecord], fps: float | None) -> tuple[list[Reject], int]:
    """Return the clips that would be rejected, and how many files there was no time to open.

    A file that is known to be empty or forbidden is never among those, since it fails at once.
    """
    by_path = defaultdict[str, list[ClipRecord]](list)
    for clip in clips:
        by_path[clip.path].append(clip)

    rejects = list[Reject]()
    unopened = 0
    deadline = time.monotonic() + _SCREENING_SECONDS
    for its_clips in by_path.values():
        stamp = its_clips[0].stamp
        if time.monotonic() < deadline or stamp.startswith(_EMPTY_STAMP) or stamp.endswith("denied"):
            rejects.extend(_rejects_of_file(root, its_clips, fps))
        else:
            unopened += 1
    return rejects, unopened


def _rejects_of_file(root: str, clips: Sequence[ClipRecord], fps: float | None) -> Iterator[Reject]:
    """Yield the rejects among the `clips` of one video or frame folder, which is opened once for all its spans."""
    try:
        with rejecting_on_failure(root, clips[0]):
            length = _length_of(root, clips)
    except ClipRejected as rejection:
        yield from (Reject.of(clip, rejection) for clip in clips)
        return
    if length is None:
        return
    for clip in clips:
        try:
            with rejecting_on_failure(root, clip):
                _check_span(root, clip, *length, fps)
        except ClipRejected as rejection:
            yield Reject.of(clip, rejection)


def _length_of(root: str, clips: Sequence[ClipRecord]) -> tuple[float, float] | None:
    """Return the seconds and the frame rate of the clips' original, or None for a set's row, which has been checked."""
    reader = open_original(root, clips[0].path)
    if isinstance(reader, FrameFolderReader):
        return reader.footage_end, FRAME_RATE
    if not isinstance(reader, VideoReader):
        return None
    if any(clip.start or clip.end for clip in clips):
        return measure(storage.join(root, clips[0].path))  # a header's length is too loose to reject a span by
    frames, seconds = reader.extent()
    return (seconds, frames / seconds) if seconds else None


def _check_span(root: str, clip: ClipRecord, seconds: float, rate: float, fps: float | None) -> None:
    """Raise ClipRejected if the clip lies mostly outside an original of `seconds`, or has too many frames."""
    span = open_record(root, clip, fps).span if clip.may_be_trimmed else Span(clip.start, clip.end, clip.pad)
    if not span.length_within(seconds):
        raise span.emptiness()
    span.check_lack(seconds, rate)
    check_length(round(span.length_within(seconds) * (fps or rate)))
