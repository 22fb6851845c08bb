"""Read a stretch of a clip, and find roughly where the signer is in it. This is the first half of the person matte.

A stretch is a run of consecutive frames, cropped to a region around the signer. The person network sees that region as
256×256 cells, and gives each cell a chance (a probability, as a byte) of showing a person. The chances are corrected by
silhouettes, which are the body network's coarse masks of the signer, with the skeleton drawn in. The result is steady
over time and leaves out other people, but it is too coarse for fingers.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.matte.colours import Palette
from signreel.vision.matte.evidence import correct_chances, measure_changes, smooth_over_time
from signreel.vision.matte.islands import without_bystanders
from signreel.vision.matte.masks import over, square
from signreel.vision.matte.network import SIDE, PersonNetwork, chances_in_frames, grey_change
from signreel.vision.matte.region import MatteRegion
from signreel.vision.matte.silhouette import NEARLY_SURE, ON_LIMB, SURE, Silhouettes
from signreel.vision.matte.stillness import Stillness
from signreel.vision.motion import spread_frames
from signreel.vision.views import resize

# These chances are out of 255.
POSSIBLE_CHANCE = 25
EVEN_CHANCE = 127
LIKELY_CHANCE = 200
_LEAST_CHANCE_OF_A_PIECE = 50  # the cells above this form the pieces that `without_bystanders` keeps or drops
_MOST_CHANCE_IF_FROZEN = 90  # a cell is frozen if it is too still to be a person

_NETWORK_STRIDE = 4  # frames
_CHANCE_MEMORY = 0.9  # in smoothing over time, a still cell takes this share of its chance from the adjacent frame
_STILLNESS_SAMPLES = 10  # frames

# If more than this share of the signer has the background's colours, colour cannot find an arm. Silhouettes are then
# measured more often and trusted more.
_SHARE_LIKE_WALL = 0.24
# Silhouettes raise a chance by at most these shares of the way to the silhouettes' own level.
_MOST_RAISED = 0.5
_MOST_RAISED_IF_LIKE_WALL = 0.9


@dataclass(frozen=True)
class Stretch:
    """A stretch is up to a hundred consecutive frames of a region, with what the networks make of them."""

    region: MatteRegion
    pixels: np.ndarray  # (T, H, W, 3) uint8 YCrCb, in the region's working pixels
    changes: np.ndarray  # (T, H, W) uint8: the levels by which each pixel differs from the frame before
    chances: np.ndarray  # (T, 256, 256) uint8, where 255 is on the skeleton
    is_body: np.ndarray  # (256, 256) bool: the cells that the signer fills most of the time
    stillness: Stillness


@dataclass(frozen=True)
class _Frames:
    """What is kept of a stretch's frames, each of which is read only once."""

    pixels: np.ndarray  # as in a `Stretch`
    network_inputs: np.ndarray  # (T, 256, 256, 3) uint8 RGB
    silhouettes: dict[int, np.ndarray]  # drawn in cells, for the indices of the frames that have one
    is_like_wall: bool  # whether much of the signer has the colours of the background


def read_stretch(
    frames: Iterable[tuple[int, np.ndarray]], region: MatteRegion, network: PersonNetwork, silhouettes: Silhouettes
) -> Stretch:
    """Return the stretch that is made of these whole RGB `frames`, each of which comes with its number in the clip."""
    kept = _read_frames(frames, region, silhouettes)
    changes = _changes_of(kept.pixels)

    stride = _NETWORK_STRIDE if kept.silhouettes else 1  # with no silhouettes to help, every frame needs the network
    chances = chances_in_frames(network, kept.network_inputs, stride, region.face_cells)
    changes_in_cells = np.stack([cv2.dilate(cv2.resize(change, (SIDE, SIDE)), square(1)) for change in changes])
    smooth_over_time(chances, changes_in_cells, _CHANCE_MEMORY)

    is_body = _usual_body(kept.silhouettes, chances)
    stillness = Stillness.of(kept.pixels, spread_frames(len(chances), _STILLNESS_SAMPLES), region, is_body)
    highest_chances = np.where(stillness.is_frozen, _MOST_CHANCE_IF_FROZEN, 255).astype(np.uint8)
    np.minimum(chances, highest_chances, out=chances)

    for index, frame_chances in enumerate(chances):
        if kept.silhouettes:
            _correct_by_silhouettes(frame_chances, index, kept)
        frame_chances *= without_bystanders(over(frame_chances, _LEAST_CHANCE_OF_A_PIECE), region, index, is_body)
    return Stretch(region, kept.pixels, changes, chances, is_body, stillness)


def _read_frames(frames: Iterable[tuple[int, np.ndarray]], region: MatteRegion, silhouettes: Silhouettes) -> _Frames:
    """Cut the region out of each frame, and measure the silhouettes that are due."""
    frame_count = len(region.moving)
    width, height = region.size
    x0, y0, x1, y1 = map(int, region.box)
    pixels = np.empty((frame_count, height, width, 3), np.uint8)
    network_inputs = np.empty((frame_count, SIDE, SIDE, 3), np.uint8)
    drawings: dict[int, np.ndarray] = {}
    is_like_wall = False
    for index, (number, frame) in enumerate(frames):
        rgb = resize(frame[y0:y1, x0:x1], region.size)
        network_inputs[index] = PersonNetwork.input_of(rgb)
        cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb, dst=pixels[index])
        silhouette = silhouettes.see(number, frame, now=index == 0, often=is_like_wall)
        if not silhouette:
            continue
        drawing = silhouette.drawn(region.box, (SIDE, SIDE))
        if not drawings:
            is_like_wall = _is_like_wall(pixels[index], drawing, region)
        if is_like_wall:  # colour would only make holes, so mark the whole inside as skeleton, which outvotes colour
            is_inside = cv2.erode(drawing, square(2)) > NEARLY_SURE
            drawing = np.maximum(drawing, is_inside * np.uint8(ON_LIMB))
        drawings[index] = drawing
    return _Frames(pixels, network_inputs, drawings, is_like_wall)


def _is_like_wall(pixels: np.ndarray, silhouette: np.ndarray, region: MatteRegion) -> bool:
    """Return whether much of the signer has colours that are common outside their drawn `silhouette`."""
    on_skeleton = over(silhouette, SURE)
    outside = 1 - cv2.dilate(over(silhouette, POSSIBLE_CHANCE), square(3))
    signer = Palette()
    signer.add(pixels, region.in_working_pixels(on_skeleton))
    background = Palette()
    background.add(pixels, region.in_working_pixels(outside))
    return signer.share_like(background) > _SHARE_LIKE_WALL


def _changes_of(pixels: np.ndarray) -> np.ndarray:
    """Return the (T, H, W) levels by which (T, H, W, 3) `pixels` differ from the frame before, blurred a little."""
    changes = np.empty(pixels.shape[:3], np.uint8)
    for index, change in enumerate(changes):
        previous = max(index - 1, 0)
        measure_changes(pixels[previous].ravel(), pixels[index].ravel(), change.ravel())
        cv2.GaussianBlur(change, (3, 3), 0, dst=change)
    return changes


def _usual_body(silhouettes: dict[int, np.ndarray], chances: np.ndarray) -> np.ndarray:
    """Return the (256, 256) bool cells that both networks call the signer in most frames with a silhouette."""
    votes = np.zeros((SIDE, SIDE), int)
    for index, silhouette in silhouettes.items():
        votes += (silhouette > NEARLY_SURE) & (chances[index] > EVEN_CHANCE)
    return votes > len(silhouettes) / 2


def _correct_by_silhouettes(chances: np.ndarray, index: int, kept: _Frames) -> None:
    """Correct in place the `chances` of the frame at `index`, by the nearest silhouettes before and after it."""

    def changes_from(other: int) -> np.ndarray:
        changes = grey_change(kept.network_inputs[index], kept.network_inputs[other])
        # Between light skin and a dark sleeve, some line has the very grey of the wall that was there before.
        return cv2.morphologyEx(changes, cv2.MORPH_CLOSE, square(1))

    before = max((other for other in kept.silhouettes if other <= index), default=min(kept.silhouettes))
    after = min((other for other in kept.silhouettes if other >= index), default=before)
    correct_chances(
        chances.ravel(),
        kept.silhouettes[before].ravel(),
        kept.silhouettes[after].ravel(),
        changes_from(before).ravel(),
        changes_from(after).ravel(),
        np.float32(_MOST_RAISED_IF_LIKE_WALL if kept.is_like_wall else _MOST_RAISED),
    )
