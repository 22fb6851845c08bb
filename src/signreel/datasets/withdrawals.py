"""Keep the clips that `signreel remove` took out of a set from coming back when the set's SOURCE is read again.

SOURCE is the folder or file that the set's clips are read from. A clip's excerpt says which part of which recording it
shows, and identifies that recording by its content.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from signreel.datasets.record import ClipRecord, printable
from signreel.datasets.recordings import size_of_recording, with_excerpts
from signreel.sets.excerpts import ROUNDING_SECONDS, Timeline
from signreel.sets.removals import Removals
from signreel.wording import counted

# A clip may lose this much of its unpadded span and still be kept. Annotations are no more precise than this, but a
# larger loss could cut into a sign.
_MOST_LOST_SECONDS = 0.1


@dataclass(frozen=True)
class Admission:
    """An admission sorts the clips of a SOURCE into those that removals allow and those that must stay out."""

    removals: Removals  # the removals, with any copies of their recordings that SOURCE turned out to have
    allowed: list[ClipRecord]
    named: list[str]  # the ids of the clips that were removed themselves, by their id or their signer
    overlapping: list[str]  # the ids of the clips that stay out because they show removed frames
    shortened: int  # how many of the allowed clips were shortened so as to leave out removed frames

    @property
    def notes(self) -> list[str]:
        """These lines of the summary say how many clips were kept out, and how many were shortened."""
        notes = []
        if left_out := len(self.named) + len(self.overlapping):
            notes.append(f"signreel remove keeps out {counted(left_out, 'clip')}")
        if self.shortened:
            notes.append(f"signreel remove shortens {counted(self.shortened, 'clip')} that would reach removed frames")
        return notes


def apply_removals(root: str, clips: Sequence[ClipRecord], removals: Removals, held: Collection[str] = ()) -> Admission:
    """Divide `clips` into those that `removals` allow and those that must stay out.

    `held` lists the recordings that the set already has. None of them is treated as a new copy of a removed recording.
    """
    if not removals:
        return Admission(removals, allowed=list(clips), named=[], overlapping=[], shortened=0)
    # A row of a set comes with its excerpt. Its path says nothing of its recording, and its frames are already cut.
    are_files = [not clip.excerpt.recording for clip in clips]
    clips = _identified(root, clips, removals)
    files = [clip for clip, is_file in zip(clips, are_files, strict=True) if is_file]
    removals = _with_files(removals, root, files, held)

    allowed = []
    named = []
    overlapping = []
    shortened = 0
    for clip, is_file in zip(clips, are_files, strict=True):
        if removals.covers_name(clip):
            named.append(clip.id)
        elif not removals.removed_parts(clip):
            allowed.append(clip)
        else:
            shorter = _cut_short(clip, removals) if is_file else None
            if shorter:
                allowed.append(shorter)
                shortened += 1
            else:
                overlapping.append(clip.id)
    return Admission(removals, allowed, named, overlapping, shortened)


def _identified(root: str, clips: Sequence[ClipRecord], removals: Removals) -> Sequence[ClipRecord]:
    """Give an excerpt to each clip that could show removed footage. The files of the others are not opened."""
    removed_sizes = {size_of_recording(recording) for recording in removals.recordings}
    if not removed_sizes:
        return clips

    def could_be_removed(path: str, size: str) -> bool:
        return size in removed_sizes or removals.recording_once_at(root, printable(path)) is not None

    return with_excerpts(root, clips, could_be_removed)


def _with_files(removals: Removals, root: str, files: Sequence[ClipRecord], held: Collection[str]) -> Removals:
    """Return `removals`, extended with what the `files` show about removed recordings.

    It gains the files that are new copies of removed recordings, and the paths of all files with removed footage.
    """
    recordings = [(printable(file.path), file.excerpt.recording) for file in files]
    possible_copies = ((path, recording) for path, recording in recordings if recording not in held)
    return removals.with_copies(root, possible_copies).with_paths(root, recordings)


def _cut_short(clip: ClipRecord, removals: Removals) -> ClipRecord | None:
    """Return the clip shortened so that it has no removed frames, or None if it would lose too much.

    It may lose all of its padding, but only a little of the span within that padding.
    """
    excerpt = clip.excerpt
    unpadded_start = max((clip.start or 0) + clip.pad, 0)
    unpadded = excerpt.between(unpadded_start, excerpt.stop - clip.pad)
    allowed_parts = Timeline(removals.removed_parts(clip)).gaps_in(excerpt)
    if not allowed_parts:
        return None
    best_part = max(allowed_parts, key=unpadded.shared_seconds)
    lost_seconds = unpadded.seconds - unpadded.shared_seconds(best_part)
    if lost_seconds > min(_MOST_LOST_SECONDS + ROUNDING_SECONDS, unpadded.seconds / 2):
        return None
    start = clip.start if best_part.start == excerpt.start else best_part.start
    shorter = replace(clip, start=start, end=best_part.end, excerpt=best_part)
    return None if removals.covers(shorter) else shorter
