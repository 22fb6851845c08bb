"""Find the cuts and dissolves from one shot to another, by the small grey thumbnails of a clip's frames."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, as_box, below_face, centre, size_of, whole_frame
from signreel.vision.motion import Motion

_MOST_BLANK_DEVIATION = 3  # a frame is blank if the standard deviation of its grey levels is at most this
_MOST_BLANK_SHARE = 1 / 3
_FRAMES_AT_ONCE = 256
_LEAST_CUT_CHANGE = 10  # a cut changes a place by more than this many grey levels on average
_SUDDEN_FACTOR = 2  # a cut's change is more than this many times as great as the changes around it
# A change is compared with at least this many changes on each side, and with those of at least this many seconds. The
# time matters in a video that repeats each of its frames.
_LEAST_NEIGHBOURS = 5
_NEIGHBOUR_SECONDS = 0.2

# The mismatch of two pictures is 1 minus their correlation. After the pictures are aligned, about a tenth of the
# mismatch remains if the camera was jerked, and about half remains if there was a cut.
_UNEXPLAINED_SHARE = 0.2
_SAME_PICTURE_MISMATCH = 0.01
_LONGEST_JERK = 0.25  # the greatest shift that a jerk can cause, as a share of the width of the body's box
_ALIGNING_LIMITS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)

_DISSOLVE_SECONDS = 0.16, 0.32, 0.64  # stretches of these lengths are tried; a longer dissolve is found in parts
_LEAST_BLEND_CHANGE = 6  # in grey levels
_MOST_BLEND_DEPARTURE = 0.2  # from a straight line, as a share of a pixel's whole change
# In a dissolve, more than these shares of the pixels are blended, on the person's face and trunk and all around them.
_LEAST_BLENDED_TRUNK = 0.15
_LEAST_BLENDED_BODY = 0.3
# A camera that adjusts its exposure scales this share of the blended pixels alike, by less than this factor.
_EXPOSED_SHARE = 0.8
_MOST_GAIN = 1.4

_Place = tuple[slice, slice]  # rows and columns of a thumbnail


def has_cut(motion: Motion, face: Box | None) -> bool:
    """Return whether the signer's head and upper body both change at once, and not because the camera moved.

    Arms that drop can change as much of the picture as a cut does, but they leave the head as it was, and a hand that
    comes to the face changes only one side of it. Only the area of the signer's `face` and body is watched, since the
    programme that is shown beside an interpreter has cuts of its own. If `face` is None, the whole frame is watched.
    """
    if face:
        head_box = below_face(face, drop=-0.2, width=1.6, height=1.7)
        body_box = below_face(face, drop=1, width=4, height=4.5)
    else:
        head_box = body_box = whole_frame(motion.frame_size)
    zoom = np.tile(np.divide(size_of(motion.thumbnails[0]), motion.frame_size), 2)
    thumbnails = _without_blanks(motion.thumbnails)
    cuts = find_cuts(thumbnails, motion.frame_rate, as_box(head_box * zoom), as_box(body_box * zoom))
    return next(cuts, None) is not None


def find_cuts(
    thumbnails: Sequence[np.ndarray],
    frame_rate: float,
    head_box: Box,
    body_box: Box,
    least_change: float = _LEAST_CUT_CHANGE,
    clear_factor: float = _SUDDEN_FACTOR,
) -> Iterator[int]:
    """Yield the number of each frame that a cut follows. The boxes are in the thumbnails' pixels.

    In a cut, the head and the body change by more than `least_change` grey levels. Both change suddenly, and one of
    them by more than `clear_factor` times as much as in the frames around.
    """
    size = size_of(thumbnails[0])
    left, top, right, bottom = head_box
    middle, _ = centre(head_box)
    body = _place_of(body_box, size)
    left_changes = _changes(thumbnails, _place_of((left, top, middle, bottom), size))
    right_changes = _changes(thumbnails, _place_of((middle, top, right, bottom), size))
    head_changes = (left_changes + right_changes) / 2
    body_changes = _changes(thumbnails, body)
    least_changes = np.min([left_changes, right_changes, body_changes], axis=0)
    for index in np.flatnonzero(least_changes > least_change).tolist():
        is_sudden = all(_is_sudden(each, index, frame_rate, _SUDDEN_FACTOR) for each in (head_changes, body_changes))
        is_clear = any(_is_sudden(each, index, frame_rate, clear_factor) for each in (head_changes, body_changes))
        if is_sudden and is_clear and not _is_same_picture(thumbnails[index], thumbnails[index + 1], body):
            yield index


def find_dissolves(thumbnails: Sequence[np.ndarray], frame_rate: float, face: Box) -> Iterator[tuple[int, int]]:
    """Yield the first and last frame of each stretch in which the picture of the person with this `face` dissolves.

    In a dissolve, most pixels move steadily from one grey level to another, while a passing hand changes a few of them
    all at once. The stretches may overlap.
    """
    size = size_of(thumbnails[0])
    body = _place_of(below_face(face, drop=1, width=4, height=4.5), size)
    trunk = _place_of(below_face(face, drop=1.1, width=1.2, height=3.2), size)
    pictures = np.array(thumbnails, np.float32)
    trunks = pictures[:, *trunk]
    for quarter in dict.fromkeys(max(round(seconds * frame_rate / 4), 1) for seconds in _DISSOLVE_SECONDS):
        # Each row has the numbers of five evenly spaced frames, from the first of a stretch to its last.
        stretches = np.arange(len(pictures) - 4 * quarter)[:, None] + quarter * np.arange(5)
        blended_trunks = _are_blended(trunks[stretches]).mean(axis=(1, 2))
        for frames in stretches[blended_trunks > _LEAST_BLENDED_TRUNK]:
            first, *_, last = frames.tolist()
            is_blended = _are_blended(pictures[frames])
            if is_blended[body].mean() <= _LEAST_BLENDED_BODY:
                continue
            if _is_change_of_exposure(pictures[first][is_blended], pictures[last][is_blended]):
                continue
            if not _is_same_picture(thumbnails[first], thumbnails[last], body):
                yield first, last


def _are_blended(pictures: np.ndarray) -> np.ndarray:
    """Return which pixels change clearly, and by like steps, through (..., N, H, W) evenly spaced pictures."""
    first = pictures[..., :1, :, :]
    change = pictures[..., -1:, :, :] - first
    shares = np.linspace(0, 1, pictures.shape[-3], dtype=np.float32)[:, None, None]
    departures = np.abs(pictures - first - shares * change).max(axis=-3)
    amounts = np.abs(change[..., 0, :, :])
    return (amounts > _LEAST_BLEND_CHANGE) & (departures < _MOST_BLEND_DEPARTURE * amounts)


def _is_change_of_exposure(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether nearly all these pixels grew brighter, or darker, by one modest factor."""
    gain = np.median((after + 1) / (before + 1))
    is_explained = np.abs(after - gain * before) < np.abs(after - before) / 2
    return bool(1 / _MOST_GAIN < gain < _MOST_GAIN and is_explained.mean() > _EXPOSED_SHARE)


def _place_of(box: Box, size: Size) -> _Place:
    """Return the part of a thumbnail of this `size` that a box covers, which is at least one pixel."""
    corners = np.rint(np.reshape(box, (2, 2))).astype(int)
    left, top = corners[0].clip(0, np.subtract(size, 1))
    right, bottom = corners[1].clip((left + 1, top + 1), size)
    return slice(top, bottom), slice(left, right)


def _without_blanks(thumbnails: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """Leave out the frames of one plain colour, unless they are much of the clip. Many clips end in a black frame."""
    shown = [thumbnail for thumbnail in thumbnails if thumbnail.std() > _MOST_BLANK_DEVIATION]
    return shown if len(shown) >= (1 - _MOST_BLANK_SHARE) * len(thumbnails) else thumbnails


def _changes(thumbnails: Sequence[np.ndarray], place: _Place) -> np.ndarray:
    """Return the mean change of a `place` from each frame to the next, in grey levels."""
    changes = [np.empty(0)]
    for first in range(0, len(thumbnails) - 1, _FRAMES_AT_ONCE):
        places = [thumbnail[place].ravel() for thumbnail in thumbnails[first : first + _FRAMES_AT_ONCE + 1]]
        differences = np.diff(np.array(places, np.int16), axis=0)
        flashes = np.median(differences, axis=1, keepdims=True)  # a change of brightness over the place does not count
        changes.append(np.abs(differences - flashes).mean(axis=1))
    return np.concatenate(changes)


def _is_sudden(changes: np.ndarray, index: int, frame_rate: float, factor: float) -> bool:
    """Return whether the change at `index` is more than `factor` times as great as those around it."""
    reach = max(_LEAST_NEIGHBOURS, round(_NEIGHBOUR_SECONDS * frame_rate))
    window_length = 2 * reach + 1
    start = max(min(index - reach, len(changes) - window_length), 0)  # near an end, the window moves inwards
    neighbours = np.sort(np.delete(changes[start : start + window_length], index - start))
    if len(neighbours) >= _LEAST_NEIGHBOURS:
        neighbours = neighbours[:-1]  # the greatest may be another cut
    return len(neighbours) > 1 and changes[index] > factor * neighbours[-1]


def _is_same_picture(before: np.ndarray, after: np.ndarray, place: _Place) -> bool:
    """Return whether a jerk of the camera, or a change of exposure, is all that happened to a `place`."""
    rows, columns = place
    unmoved = np.array([[1, 0, columns.start], [0, 1, rows.start]], np.float32)
    try:
        aligned_correlation, moved = cv2.findTransformECC(
            before[place], after, unmoved.copy(), cv2.MOTION_EUCLIDEAN, _ALIGNING_LIMITS
        )
    except cv2.error:  # it found nothing alike to align
        return False
    dx, dy = (moved - unmoved)[:, 2]
    if np.hypot(dx, dy) > _LONGEST_JERK * (columns.stop - columns.start):
        return False
    # The pictures are blurred as `findTransformECC` blurs them, so that the two correlations are comparable.
    blurred_before = cv2.GaussianBlur(before, (5, 5), 0)[place]
    blurred_after = cv2.GaussianBlur(after, (5, 5), 0)[place]
    unaligned_correlation = cv2.matchTemplate(blurred_before, blurred_after, cv2.TM_CCOEFF_NORMED).item()
    return 1 - aligned_correlation < max(_SAME_PICTURE_MISMATCH, _UNEXPLAINED_SHARE * (1 - unaligned_correlation))
