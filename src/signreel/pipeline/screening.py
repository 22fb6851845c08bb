"""Find the clips that a run would reject, from their files' sizes and headers alone, for `--dry-run` to list."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from signreel.datasets.originals import RecordingLength, open_record, recording_length
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import is_empty_or_forbidden
from signreel.errors import ClipRejected
from signreel.media.frames import Span, check_length
from signreel.sets.fates import Lost
from signreel.stages.worker import rejecting_on_failure
from signreel.transforms.sharding import as_lost

_SCREENING_SECONDS = 10  # enough to open some thousands of local files


def screen(root: str, clips: Iterable[ClipRecord], fps: float | None) -> tuple[list[Lost], int]:
    """Return the clips that a run at `fps` would reject, and the number of files that there was no time to open.

    A file that is known to be empty or unreadable is opened even when the time is up, since it fails at once.
    """
    clips_by_path = defaultdict(list)
    for clip in clips:
        clips_by_path[clip.path].append(clip)

    rejects: list[Lost] = []
    unopened_files = 0
    deadline = time.monotonic() + _SCREENING_SECONDS
    for clips_of_file in clips_by_path.values():
        if time.monotonic() < deadline or is_empty_or_forbidden(clips_of_file[0].stamp):
            rejects += _rejects_in_recording(root, clips_of_file, fps)
        else:
            unopened_files += 1
    return rejects, unopened_files


def _rejects_in_recording(root: str, clips: Sequence[ClipRecord], fps: float | None) -> Iterator[Lost]:
    """Yield the rejects among the `clips` of one video or frame folder, which is measured once for them all."""
    has_spans = any(clip.start or clip.end for clip in clips)  # a header's length is too inexact to reject a span
    try:
        with rejecting_on_failure(root, clips[0]):
            length = recording_length(root, clips[0], trusts_header=not has_spans)
    except ClipRejected as rejection:
        for clip in clips:
            yield as_lost(clip, rejection)
        return
    if length is None:  # the clip is a set's row, which needs no check, or its header states no length
        return
    for clip in clips:
        try:
            with rejecting_on_failure(root, clip):
                _check_span(root, clip, length, fps)
        except ClipRejected as rejection:
            yield as_lost(clip, rejection)


def _check_span(root: str, clip: ClipRecord, length: RecordingLength, fps: float | None) -> None:
    """Raise ClipRejected if the clip lies mostly outside a recording of that `length`, or has too many frames."""
    span = Span(clip.start, clip.end, clip.pad)
    if clip.may_be_trimmed:  # only the file can tell whether it has been cut to the span already
        span = open_record(root, clip, fps).span
    seconds = span.length_within(length.seconds)
    if not seconds:
        raise span.emptiness()
    span.check_lack(length.seconds, length.frame_rate)
    check_length(round(seconds * (fps or length.frame_rate)))
