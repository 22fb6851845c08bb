"""Where several sets meet, each id may get its set's name in front, so that the ids of two sets cannot collide."""

import posixpath

from signreel.datasets.record import composed, printable
from signreel.sets.loading import Clips
from signreel.sets.removals import Removals


def set_name(clips: Clips) -> str:
    """Return the name of the set's folder."""
    return composed(printable(posixpath.basename(clips.folder)))


def prefixed(name: str, clip_id: str) -> str:
    """Return an id with the name of its set in front."""
    return f"{name}/{clip_id}"


def is_removed_id(removals: Removals, clip_id: str, *, has_prefix: bool) -> bool:
    """Say whether an id, which may have its set's name in front, is that of a clip which was removed."""
    _, _, without_prefix = clip_id.partition("/")
    return removals.covers_id(clip_id) or (has_prefix and removals.covers_id(without_prefix))
