"""Decide by their pixels whether two clips show the same footage.

A careful signer repeats a sign so closely that two takes have much the same signature. They still differ in the fine
detail of each frame. So a few frames of both clips are laid exactly over each other, and their edges are correlated.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from signreel.auditing.placement import content_box
from signreel.auditing.shortlist import Alignment
from signreel.auditing.signatures import at_positions, elapsed
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, long_side, size_of
from signreel.vision.landmarks.points import HANDS, SHOULDERS

LEAST_CORRELATION = 0.8
MOST_HANDS_DISTANCE = 0.04

_SIDE = 96  # the signing space is compared at this many pixels each way
_COMPARED_FRAMES = 8
_NEAR_FRAMES = np.array([0, -1, 1])  # each is set against the other clip's nearest frame, and its two neighbours
_FINE_BLUR_PIXELS = 1.0  # finer detail does not survive coarse encoding
_COARSE_BLUR_PIXELS = 4.0  # coarser shapes are the same in every take, and change with the light
_MARGIN_PIXELS = 2  # this much is left out along the edge of each picture
_REGISTRATION_BLURS = (9, 3)  # the registration goes from coarse to fine, with kernels of these sides
_REGISTRATION_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
_LEAST_FRAMES_WITH_HANDS = 5
_TYPICAL_QUANTILE = 0.75
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class PlacedClip(NamedTuple):
    """A clip, with the box of its signing space in its stored frames."""

    clip: Clip
    space: Box


def frames_correlation(first: PlacedClip, second: PlacedClip, alignment: Alignment) -> float:
    """Return how well what moves in two clips correlates in a typical frame, which is near 1 for a copy."""
    our_seconds = elapsed(first.clip.times)
    their_seconds = (elapsed(second.clip.times) - alignment.offset) / alignment.speed  # on the first clip's clock
    # The frames of the slower clip are the ones that both may have.
    if np.median(np.diff(our_seconds)) < np.median(np.diff(their_seconds)):
        first, second = second, first
        our_seconds, their_seconds = their_seconds, our_seconds
    our_indices, their_indices = _matching_frames(our_seconds, their_seconds)
    if len(our_indices) < 2:
        return 0

    ours, our_mask = _signing_spaces(first, our_indices, is_mirrored=False)
    theirs, their_mask = _signing_spaces(second, their_indices.ravel(), is_mirrored=alignment.is_mirrored)
    theirs = theirs.reshape(*their_indices.shape, _SIDE, _SIDE)
    warp = _register(ours, theirs[:, 0], our_mask & their_mask)
    mask = (our_mask & cv2.warpAffine(their_mask, warp, (_SIDE, _SIDE), flags=_BACKWARDS)).astype(bool)
    if not mask.any():
        return 0

    our_edges = np.array([_edges(frame)[mask] for frame in ours])
    their_edges = np.array([_edges(_warped(frame, warp))[mask] for frame in theirs.reshape(-1, _SIDE, _SIDE)])
    return _typical_correlation(our_edges, their_edges.reshape(*their_indices.shape, -1))


def _matching_frames(our_seconds: np.ndarray, their_seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N,) of our frames, spread over the time that both clips have, and the (N, 3) of theirs near each."""
    shared = np.flatnonzero((our_seconds >= their_seconds[0]) & (our_seconds <= their_seconds[-1]))
    count = min(_COMPARED_FRAMES, len(shared))
    ours = shared[((np.arange(count) + 0.5) * len(shared) / max(count, 1)).astype(int)]
    nearest = np.interp(our_seconds[ours], their_seconds, np.arange(len(their_seconds))).round().astype(int)
    return ours, (nearest[:, None] + _NEAR_FRAMES).clip(0, len(their_seconds) - 1)


def _signing_spaces(placed: PlacedClip, indices: np.ndarray, *, is_mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the signing space in some frames as (N, side, side) float32 grey, and a uint8 mask of what is shown."""
    pictures = placed.clip.pictures("frames")
    zoom = _SIDE / long_side(placed.space)
    corner = np.array(placed.space[:2])
    distinct, places = np.unique(indices, return_inverse=True)
    spaces = []
    for grey in pictures.stream_grey(distinct.tolist(), zoom):
        # Averaging comes first, since warping only interpolates.
        size = np.maximum(np.rint(np.multiply(pictures.size, min(zoom, 1))), 1).astype(int)
        shrunk = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
        step = np.divide(size_of(shrunk), pictures.size) / zoom
        backwards = np.column_stack([np.diag(step), step * (zoom * corner + 0.5) - 0.5])
        spaces.append(_warped(shrunk, backwards))

    shown = np.rint((np.reshape(content_box(placed.clip), (2, 2)) - corner) * zoom).astype(int)
    (left, top), (right, bottom) = (shown + [[_MARGIN_PIXELS], [-_MARGIN_PIXELS]]).clip(0)  # noqa: RUF005
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    mask[top:bottom, left:right] = 1
    frames = np.array(spaces, np.float32)[places]
    if is_mirrored:
        return frames[..., ::-1].copy(), mask[:, ::-1].copy()
    return frames, mask


def _warped(image: np.ndarray, backwards: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(image, backwards, (_SIDE, _SIDE), flags=_BACKWARDS, borderMode=cv2.BORDER_REPLICATE)


def _register(ours: np.ndarray, theirs: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the affine map from our pixels to theirs, which mends the error in the two face boxes.

    It is fitted to how much each pixel varies over the frames, since logos, borders and backgrounds do not vary.
    """
    our_variation = np.sqrt(ours.std(axis=0))
    their_variation = np.sqrt(theirs.std(axis=0))
    warp = np.eye(2, 3, dtype=np.float32)
    with suppress(cv2.error):  # it does not converge for pictures that have nothing in common
        for blur in _REGISTRATION_BLURS:
            _, warp = cv2.findTransformECC(
                our_variation, their_variation, warp.copy(), cv2.MOTION_AFFINE, _REGISTRATION_STOP, mask, blur
            )
    return warp


def _edges(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (0, 0), _FINE_BLUR_PIXELS) - cv2.GaussianBlur(grey, (0, 0), _COARSE_BLUR_PIXELS)


def _typical_correlation(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Correlate our (N, pixels) frames with their (N, 3, pixels) near ones, each less what stands still in its clip."""
    nearest = np.linalg.norm(ours[:, None] - theirs, axis=2).argmin(axis=1)
    theirs = theirs[np.arange(len(theirs)), nearest]
    ours = ours - ours.mean(axis=0)
    theirs = theirs - theirs.mean(axis=0)
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return float(np.median((ours * theirs).sum(axis=1) / np.maximum(norms, 1)))


def hands_distance(first: Clip, second: Clip, alignment: Alignment) -> float:
    """Return how far apart two clips' hands typically are, in shoulder widths. It is infinite if they share too few."""
    our_seconds = elapsed(first.times)
    their_seconds = (elapsed(second.times) - alignment.offset) / alignment.speed
    shared = (our_seconds >= their_seconds[0]) & (our_seconds <= their_seconds[-1])
    positions = np.interp(our_seconds[shared], their_seconds, np.arange(len(their_seconds)))
    ours = _hands(first, np.flatnonzero(shared))
    theirs = _hands(second, positions)
    if alignment.is_mirrored:
        theirs = theirs[:, ::-1] * [-1, 1]

    distances = np.linalg.norm(ours - theirs, axis=-1).mean(axis=-1)  # for each frame and hand
    # A hand at rest lies in the same place in every take, so each frame counts by its worse hand.
    worse = np.fmax(distances[:, 0], distances[:, 1])
    measured = worse[np.isfinite(worse)]
    if len(measured) < _LEAST_FRAMES_WITH_HANDS:
        return math.inf
    return float(np.quantile(measured, _TYPICAL_QUANTILE))


def _hands(clip: Clip, positions: np.ndarray) -> np.ndarray:
    """Return both hands at fractional frames as (N, 2, 21, 2), from between the shoulders and in their widths."""
    landmarks = clip["landmarks"]
    hands = at_positions(np.stack([landmarks[hand][..., :2] for hand in HANDS], axis=1), positions)
    shoulders = at_positions(landmarks.body[:, SHOULDERS, :2], positions)
    shoulders = shoulders[np.isfinite(shoulders).all(axis=(1, 2))]
    if not len(shoulders):
        return np.full_like(hands, np.nan)
    left, right = shoulders.mean(axis=0)
    return (hands - (left + right) / 2) / np.linalg.norm(left - right)
