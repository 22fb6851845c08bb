"""Decide whether two clips show the same footage, by their frames.

A careful signer repeats a sign so closely that two takes have much the same signature. They still differ in the fine
detail of what changes from one moment to the next. So a few frames of both clips are laid exactly over each other, and
the changes of their edges are correlated.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from signreel.auditing.placement import content_box
from signreel.auditing.shortlist import Alignment
from signreel.auditing.signatures import elapsed
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, Size, long_side, size_of
from signreel.vision.views import resize

# Coarse copies seldom correlate by less than 0.87, and the closest takes of one sign by about 0.75.
_LEAST_CORRELATION = 0.82
# Where a signer holds still, coarse encoding takes most of the changes away. Then less will do, if the pictures are the
# same in every place. Those of the closest takes have a mismatch of 0.35 or more.
_LEAST_CORRELATION_IF_SAME = 0.35
_MOST_MISMATCH = 0.2
_LEAST_STILL_SECONDS = 1  # for less long, a signer at rest may sway alike in two takes
_PATCH = (9, 9)  # about the size of some fingers
_FAINT_PATCH_ENERGY = 4  # a patch's mismatch counts for less if its edges are weaker than this many times the mean

_COMPARED_PIXELS = 112**2  # the region that both clips show is brought to about this area
# A region with less than this share of the signing space's area gets fewer pixels, or they would show mostly noise.
_LEAST_ZOOMED_AREA = 0.3
_LEAST_SHARED_SIDE = 0.1  # as a share of the signing space
_COMPARED_FRAMES = 8
_NEAR_FRAMES = np.array([0, -1, 1])  # the alignment may be out by a frame
_BAND_PIXELS = (0.8, 2.0)  # finer detail does not survive coarse encoding, and coarser shapes are alike in every take
_MARGIN_PIXELS = 3  # this much is left out along the edge of each picture
_QUANTILE = 0.3  # a shared title or fade must not carry two clips whose signing differs

# A logo covers a pixel that varies in one clip, and by less than this share of that variance in the other.
_COVERED_SHARE = 0.02
_LEAST_VARIANCE = 1.0

_REGISTERED_BAND_PIXELS = (0.7, 6.0)
_REGISTERED_DEVIATION = 25  # both pictures are brought to this standard deviation, in grey levels
_MOST_CORNERS = 60
_LEAST_CORNERS = 6
_PYRAMID_LEVELS = (2, 0)  # corners are tracked from afar, and then again from where the first fit puts them
_INLIER_PIXELS = 0.7


class PlacedClip(NamedTuple):
    """A clip, with the box of its signing space in its stored frames."""

    clip: Clip
    space: Box


def is_same_footage(first: PlacedClip, second: PlacedClip, alignment: Alignment) -> bool:
    """Say whether two clips show the same footage where the `alignment` lays them against each other."""
    edges = _matching_edges(first, second, alignment)
    if edges is None:
        return False
    ours, theirs = edges
    is_compared = ~_covered(ours, theirs)
    correlation = _correlation_of_changes(ours[:, is_compared], theirs[:, is_compared])
    if correlation >= _LEAST_CORRELATION:
        return True
    start, end = alignment.overlap(elapsed(first.clip.times)[-1], elapsed(second.clip.times)[-1])
    if correlation < _LEAST_CORRELATION_IF_SAME or end - start < _LEAST_STILL_SECONDS:
        return False
    return _worst_mismatch(ours, theirs) <= _MOST_MISMATCH


def _matching_edges(
    first: PlacedClip, second: PlacedClip, alignment: Alignment
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the (N, H, W) edges of a few frames of each clip, laid over each other, or None if they share too little.

    The edges are 0 wherever either clip has no picture.
    """
    our_seconds = elapsed(first.clip.times)
    their_seconds = alignment.on_first_clock(elapsed(second.clip.times))
    # If one clip has fewer frames a second, its frames are the ones that both may have.
    if np.median(np.diff(our_seconds)) < np.median(np.diff(their_seconds)):
        first, second = second, first
        our_seconds, their_seconds = their_seconds, our_seconds
    our_indices, their_indices = _matching_frames(our_seconds, their_seconds)
    region = _shared_region(first, second, is_mirrored=alignment.is_mirrored)
    sides = region[1] - region[0]
    if len(our_indices) < 2 or sides.min() < _LEAST_SHARED_SIDE:
        return None

    zoom = math.sqrt(_COMPARED_PIXELS / max(sides.prod(), _LEAST_ZOOMED_AREA))
    width, height = np.rint(sides * zoom).astype(int).tolist()
    ours = _cut(first, our_indices, region, (width, height), is_mirrored=False)
    theirs = _cut(second, their_indices.ravel(), region, (width, height), is_mirrored=alignment.is_mirrored)
    warp = _register(ours.mean(axis=0), theirs.mean(axis=0))
    is_shown = _shown_by_both(warp, (width, height))

    our_edges = np.array([_band(frame, *_BAND_PIXELS) for frame in ours])
    near_edges = np.array([_band(_warped(frame, warp, cv2.BORDER_REPLICATE), *_BAND_PIXELS) for frame in theirs])
    their_edges = _likest(our_edges, near_edges.reshape(*their_indices.shape, height, width), is_shown)
    return our_edges * is_shown, their_edges * is_shown


def _matching_frames(our_seconds: np.ndarray, their_seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N,) of our frames, spread over the time that both clips have, and the (N, 3) of theirs near each."""
    shared = np.flatnonzero((our_seconds >= their_seconds[0]) & (our_seconds <= their_seconds[-1]))
    count = min(_COMPARED_FRAMES, len(shared))
    ours = shared[((np.arange(count) + 0.5) * len(shared) / max(count, 1)).astype(int)]
    nearest = np.interp(our_seconds[ours], their_seconds, np.arange(len(their_seconds))).round().astype(int)
    return ours, (nearest[:, None] + _NEAR_FRAMES).clip(0, len(their_seconds) - 1)


def _mirrored(region: np.ndarray) -> np.ndarray:
    """Return the mirror image of a region. A region is the (2, 2) corners of a box, as shares of the signing space."""
    (left, top), (right, bottom) = region
    return np.array([[1 - right, top], [1 - left, bottom]])


def _shown_region(placed: PlacedClip) -> np.ndarray:
    corners = np.reshape(content_box(placed.clip), (2, 2))
    return ((corners - placed.space[:2]) / long_side(placed.space)).clip(0, 1)


def _shared_region(first: PlacedClip, second: PlacedClip, *, is_mirrored: bool) -> np.ndarray:
    """Return the region of the first clip's signing space that both clips show."""
    ours = _shown_region(first)
    theirs = _mirrored(_shown_region(second)) if is_mirrored else _shown_region(second)
    return np.array([np.maximum(ours[0], theirs[0]), np.minimum(ours[1], theirs[1])])


def _cut(placed: PlacedClip, indices: np.ndarray, region: np.ndarray, size: Size, *, is_mirrored: bool) -> np.ndarray:
    """Return a region of some frames at `size`, as (N, height, width) float32 grey."""
    pictures = placed.clip.pictures("frames")
    corners = placed.space[:2] + long_side(placed.space) * (_mirrored(region) if is_mirrored else region)
    scale = size[0] / (corners[1, 0] - corners[0, 0])
    distinct, places = np.unique(indices, return_inverse=True)
    cuts = []
    for grey in pictures.stream_grey(distinct.tolist(), scale):
        (left, top), (right, bottom) = np.rint(corners * size_of(grey) / pictures.size).astype(int).clip(0)
        cut = resize(grey[top : max(bottom, top + 1), left : max(right, left + 1)], size)
        cuts.append(cut[:, ::-1] if is_mirrored else cut)
    return np.array(cuts, np.float32)[places]


def _band(grey: np.ndarray, finest: float, coarsest: float) -> np.ndarray:
    """Return the detail of a picture that lies between two scales, which are in pixels."""
    return cv2.GaussianBlur(grey, (0, 0), finest) - cv2.GaussianBlur(grey, (0, 0), coarsest)


def _warped(image: np.ndarray, warp: np.ndarray, border: int) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, warp, size_of(image), flags=flags, borderMode=border)


def _for_tracking(grey: np.ndarray) -> np.ndarray:
    """Return a picture as uint8, with a brightness and a contrast that are the same in every copy."""
    detail = _band(grey, *_REGISTERED_BAND_PIXELS)
    gain = _REGISTERED_DEVIATION / max(float(detail.std()), 1e-3)
    return (128 + gain * detail).clip(0, 255).astype(np.uint8)


def _register(our_mean: np.ndarray, their_mean: np.ndarray) -> np.ndarray:
    """Return the affine map from our pixels to theirs, which mends the error in the two face boxes.

    It is fitted to tracked corners with RANSAC, which a logo or a border in one of the pictures does not mislead.
    """
    ours = _for_tracking(our_mean)
    theirs = _for_tracking(their_mean)
    warp: np.ndarray = np.eye(2, 3)
    corners = cv2.goodFeaturesToTrack(ours, _MOST_CORNERS, qualityLevel=0.01, minDistance=5)
    if corners is None:
        return warp
    for levels in _PYRAMID_LEVELS:
        expected = cv2.transform(corners, warp)
        tracked, status, _ = cv2.calcOpticalFlowPyrLK(
            ours, theirs, corners, expected, winSize=(11, 11), maxLevel=levels, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        is_found = status.ravel() > 0
        if is_found.sum() < _LEAST_CORNERS:
            break
        fitted, _ = cv2.estimateAffine2D(
            corners[is_found], tracked[is_found], ransacReprojThreshold=_INLIER_PIXELS, maxIters=300
        )
        if fitted is not None:
            warp = fitted
    return warp


def _shown_by_both(warp: np.ndarray, size: Size) -> np.ndarray:
    """Return which of our pixels lie well inside both our picture and theirs."""
    inner = np.zeros(size[::-1], np.uint8)
    inner[_MARGIN_PIXELS:-_MARGIN_PIXELS, _MARGIN_PIXELS:-_MARGIN_PIXELS] = 1
    return (inner & _warped(inner, warp, cv2.BORDER_CONSTANT)) > 0


def _likest(ours: np.ndarray, near: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """Return, for each of our (N, H, W) frames, the one of its (N, 3, H, W) near frames that is most like it."""
    differences = (near - ours[:, None]) * is_shown
    choices = np.square(differences).sum(axis=(2, 3)).argmin(axis=1)
    return near[np.arange(len(near)), choices]


def _covered(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the pixels where something moves in one clip, while a logo or a border hides it in the other."""
    variances = np.array([cv2.blur(frames.var(axis=0), (3, 3)) for frames in (ours, theirs)])
    less = variances.min(axis=0)
    more = variances.max(axis=0)
    is_covered = (less < _COVERED_SHARE * more) & (more > _LEAST_VARIANCE)
    return cv2.dilate(is_covered.astype(np.uint8), np.ones((5, 5))) > 0


def _correlation_of_changes(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Correlate each change between our (N, pixels) frames with theirs, and return a low quantile of the results.

    A change counts by its size, since little but noise changes while a signer rests.
    """
    our_changes = np.diff(ours, axis=0)
    their_changes = np.diff(theirs, axis=0)
    norms = np.linalg.norm(our_changes, axis=1) * np.linalg.norm(their_changes, axis=1) + 1e-6
    correlations = (our_changes * their_changes).sum(axis=1) / norms
    return float(np.quantile(correlations, _QUANTILE, weights=np.sqrt(norms), method="inverted_cdf"))


def _worst_mismatch(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return how much the edges differ in the worst patch of any frame: 0 if they are equal, and 1 if unrelated."""
    theirs = theirs * (ours.std() / theirs.std())
    least_energy = _FAINT_PATCH_ENERGY * np.square(ours).mean()
    mismatches = []
    for our_frame, their_frame in zip(ours, theirs, strict=True):
        difference = cv2.blur(np.square(our_frame - their_frame), _PATCH)
        energy = cv2.blur(np.square(our_frame) + np.square(their_frame), _PATCH)
        mismatches.append((difference / (energy + least_energy)).max())
    return float(max(mismatches))
