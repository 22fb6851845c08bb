"""Find the cuts and dissolves in each person's own picture.

Only a patch around the person is watched, and their face and body must take part in the change. So the programme beside
an inset, or behind an interpreter, may cut as it likes.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from signreel.segmenting.sightings import PROBE_SECONDS, Sighting, Transition
from signreel.segmenting.windows import Window
from signreel.vision.boxes import Box, as_box, below_face, grown, long_side, overlaps, scaled, size_of
from signreel.vision.shots import find_cuts, find_dissolves
from signreel.vision.views import resize

_WATCH_SECONDS = 1  # a patch stays in one place for at most this long
_STAYING_OVERLAP = 0.5  # and for as long as the face has this IoU with the patch's first
_CONTEXT_SECONDS = 0.8  # a patch is cut from this much more at each end, to have something to compare with
_FACE_PIXELS = 8  # a patch is shrunk until the face is at most this large
_INNER_FACE = 0.9  # this share of a face's box shows hardly any background
_FAINT_SECONDS = 0.15  # a dissolve may be too faint to be found for this long at each end
_LEAST_CUT_CHANGE = 4  # in grey levels; a jump within one scene changes little, and a keyframe changes less
_CLEAR_FACTOR = 2.5  # a dropped frame doubles the change, and must not part a sign


def find_transitions(sightings: Sequence[Sighting], windows: Sequence[Window | None]) -> list[Transition]:
    """Return the transitions near these sightings, which are in time order. `windows` have them and what is around."""
    present = [window for window in windows if window]
    thumbnails = [thumbnail for window in present for thumbnail in window.thumbnails]
    times = np.concatenate([window.times for window in present])
    zoom = size_of(thumbnails[0])[0] / present[0].frame_size[0]

    transitions = []
    for watched in _stays(sightings):
        start = watched[0].seconds
        end = watched[-1].seconds
        first, stop = np.searchsorted(times, [start - _CONTEXT_SECONDS, end + _CONTEXT_SECONDS])
        face = as_box(np.median([sighting.face for sighting in watched], axis=0))
        for since, until in _changes_of_shot(
            thumbnails[first:stop], times[first:stop], as_box(np.multiply(face, zoom))
        ):
            if since <= end + 2 * PROBE_SECONDS and until >= start - 2 * PROBE_SECONDS:
                transitions.append(Transition(since, until, face))
    return transitions


def _stays(sightings: Sequence[Sighting]) -> list[list[Sighting]]:
    """Group the sightings into short runs, in each of which one face stays in its place."""
    stays: list[list[Sighting]] = []
    for sighting in sightings:
        for stay in stays:
            is_recent = sighting.seconds - stay[0].seconds < _WATCH_SECONDS
            if is_recent and overlaps(np.array(stay[0].face), np.array(sighting.face)).item() > _STAYING_OVERLAP:
                stay.append(sighting)
                break
        else:
            stays.append([sighting])
    return stays


def _changes_of_shot(thumbnails: Sequence[np.ndarray], times: np.ndarray, face: Box) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each transition around a `face`, which is in the thumbnails' pixels."""
    if len(thumbnails) < 2:
        return
    patches, face = _patches_around(thumbnails, face)
    frame_rate = (len(times) - 1) / (times[-1] - times[0])
    body = below_face(face, drop=1, width=4, height=4.5)
    for index in find_cuts(patches, frame_rate, grown(face, _INNER_FACE), body, _LEAST_CUT_CHANGE, _CLEAR_FACTOR):
        yield float(times[index + 1]), float(times[index + 1])
    for first, last in find_dissolves(patches, frame_rate, face):
        yield float(times[first]) - _FAINT_SECONDS, float(times[last]) + _FAINT_SECONDS


def _patches_around(thumbnails: Sequence[np.ndarray], face: Box) -> tuple[list[np.ndarray], Box]:
    """Return the part of each thumbnail that is around the body under `face`, and the face's box in those patches."""
    width, height = size_of(thumbnails[0])
    corners = np.rint(below_face(face, drop=1, width=5, height=5.5)).astype(int)
    left, top = corners[:2].clip(0, (width - 1, height - 1))
    right, bottom = corners[2:].clip((left + 1, top + 1), (width, height))
    zoom = min(_FACE_PIXELS / long_side(face), 1)
    size = scaled((right - left, bottom - top), zoom)
    patches = [resize(thumbnail[top:bottom, left:right], size) for thumbnail in thumbnails]
    return patches, as_box(np.subtract(face, (left, top, left, top)) * zoom)
