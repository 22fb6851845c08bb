"""Keeps what `signreel remove` took out of a set from coming back through its SOURCE."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from signreel.datasets.record import ClipRecord, printable
from signreel.datasets.recordings import with_excerpts
from signreel.sets.excerpts import ROUNDING_SECONDS, Timeline
from signreel.sets.removals import Removals
from signreel.wording import counted

_MOST_LOST_SECONDS = 0.1  # of a clip's own span: annotations are no more exact, and with less its label might not fit


@dataclass(frozen=True)
class Admission:
    """The clips of a SOURCE, sorted by what removals allow of them."""

    removals: Removals  # with any copies of their recordings that SOURCE turned out to have
    allowed: list[ClipRecord]
    named: list[str]  # the ids of the clips that were removed themselves
    overlapping: list[str]  # and of those that stay out for the removed frames in them
    shortened: int  # how many of the allowed clips were cut short of removed frames

    @property
    def notes(self) -> list[str]:
        notes = []
        if left_out := len(self.named) + len(self.overlapping):
            notes.append(f"signreel remove keeps out {counted(left_out, 'clip')}")
        if self.shortened:
            notes.append(f"signreel remove shortens {counted(self.shortened, 'clip')} that would reach removed frames")
        return notes


def _short_of_removed(clip: ClipRecord, removals: Removals) -> ClipRecord | None:
    """Return the clip without its removed frames, or None if that would take more than its padding and its edges."""
    excerpt = clip.excerpt
    own_span = excerpt.between(max((clip.start or 0) + clip.pad, 0), excerpt.stop - clip.pad)
    gaps = Timeline(removals.removed_parts(clip)).gaps_in(excerpt)
    if (best := max(gaps, key=own_span.shared_seconds, default=None)) is None:
        return None
    lost_seconds = own_span.seconds - own_span.shared_seconds(best)
    if lost_seconds > min(_MOST_LOST_SECONDS + ROUNDING_SECONDS, own_span.seconds / 2):
        return None
    start = clip.start if best.start == excerpt.start else best.start
    shortened = replace(clip, start=start, end=best.end, excerpt=best)
    return None if removals.covers(shortened) else shortened


def apply_removals(root: str, clips: Sequence[ClipRecord], removals: Removals, held: Collection[str] = ()) -> Admission:
    """Sort `clips` by what `removals` allow. `held` are recordings that the set knows to be no copies of others."""
    if not removals:
        return Admission(removals, list(clips), [], [], 0)
    identified = _identified(root, clips, removals)
    # A row of a set comes with its excerpt. Its path says nothing of its recording, and its frames are already cut.
    files = [clip for clip, given in zip(identified, clips, strict=True) if not given.excerpt.recording]
    recordings = [(printable(clip.path), clip.excerpt.recording) for clip in files]
    removals = removals.with_copies(root, (pair for pair in recordings if pair[1] not in held))
    removals = removals.with_paths(root, recordings)
    allowed, named, overlapping = [], [], []
    shortened = 0
    for clip, given in zip(identified, clips, strict=True):
        if removals.names(clip):
            named.append(clip.id)
        elif not removals.removed_parts(clip):
            allowed.append(clip)
        elif not given.excerpt.recording and (shorter := _short_of_removed(clip, removals)):
            allowed.append(shorter)
            shortened += 1
        else:
            overlapping.append(clip.id)
    return Admission(removals, allowed, named, overlapping, shortened)


def _identified(root: str, clips: Sequence[ClipRecord], removals: Removals) -> Sequence[ClipRecord]:
    """Give an excerpt to each clip that could show removed footage. The files of the others are not opened."""
    sizes = {recording.partition("-")[0] for recording in removals.recordings}
    if not sizes:
        return clips

    def is_wanted(path: str, size: str) -> bool:
        return size in sizes or removals.recording_once_at(root, printable(path)) is not None

    return with_excerpts(root, clips, is_wanted)
