"""Find the signer's mask against any background. Two networks locate them roughly, and the clip's colours refine that.

The clip is processed in stretches, which are runs of consecutive frames. `stretch.py` runs the networks, which give
each pixel a chance (a probability, as a byte) of being the signer's. From the chances, this module learns the clip's
colours and its clean plate, which is the background without the signer. It then combines them all into each pixel's
belief (log odds, as a byte). docs/method.md describes the steps.

A tube is one face tracked through the clip. A length "in faces" is a multiple of the long side of the signer's face.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from math import ceil

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size
from signreel.vision.landmarks.poses import Picture
from signreel.vision.matte.bounds import signer_bounds
from signreel.vision.matte.colours import BIN_PARTS, ColourModel, Palette, Palettes
from signreel.vision.matte.evidence import (
    EVEN,
    PER_LOG_ODDS,
    PLAIN_SKIN,
    prior_beliefs,
    smooth_over_time,
    weigh_colours,
)
from signreel.vision.matte.islands import without_islands
from signreel.vision.matte.joins import Joins
from signreel.vision.matte.masks import over, radius_in_pixels, square
from signreel.vision.matte.network import SIDE, PersonNetwork
from signreel.vision.matte.plate import NO_PLATE, clean_plate
from signreel.vision.matte.region import FACE_BOX, HEAD_BOX, MatteRegion
from signreel.vision.matte.silhouette import SURE, Silhouettes
from signreel.vision.matte.stretch import EVEN_CHANCE, LIKELY_CHANCE, POSSIBLE_CHANCE, Stretch, read_stretch
from signreel.vision.motion import Motion, spread_frames
from signreel.vision.tubes import Tube
from signreel.vision.views import resize

_STRETCH_FRAMES = 100  # these are worked on together: enough for a plate, and few enough to follow the light
_COLOUR_SAMPLES = 6  # frames
_PLATE_SAMPLES = 10
_BELIEF_MEMORY = 0.8  # in smoothing over time, a still pixel takes this share of its belief from the adjacent frame

# Far from the person, one of these log odds is added: the first where the picture never moves, the second where it
# moves at some other time, and the third where it moves within a few frames of this one.
_FAR_ODDS = np.array([-9, -2, 1], np.float32)
_MOVING_ODDS = np.float32(1)  # added wherever the picture moves in the frame itself

_PROBABLY_SIGNER = EVEN + 2 * PER_LOG_ODDS
_POSSIBLY_SIGNER = EVEN - PER_LOG_ODDS
# A background pixel normally has the first weight in its histogram, but the second if it moves in other frames.
_BACKGROUND_WEIGHT = 10
_SOMETIMES_MOVING_WEIGHT = 2

# These radii are in faces.
_NEARBY_RADIUS = 0.08
_SLIVER_RADIUS = 0.04
_FINGER_RADIUS = 0.12


def person_masks(
    frames: Iterable[np.ndarray],
    tubes: list[Tube],
    motion: Motion,
    network: PersonNetwork,
    silhouettes: Silhouettes,
    at_hand: Mapping[int, Picture] | None = None,
) -> Iterator[np.ndarray]:
    """Yield the signer's (H, W) mask for each of a clip's RGB `frames`, reading up to a stretch of frames ahead.

    `at_hand` has the frames that are available in advance, by number. They show how far the signer extends. Without
    them, the body is assumed to be upright.
    """
    frame_count = len(motion.maps)
    numbered_frames = enumerate(frames)
    for numbers in np.array_split(np.arange(frame_count), ceil(frame_count / _STRETCH_FRAMES)):
        bounds = signer_bounds(numbers, at_hand or {}, network, silhouettes)
        region = MatteRegion.of(tubes, motion, numbers, bounds)
        # The stretch is not assigned to a variable, so that its memory is freed before the next one is read.
        for mask in _masks_of(read_stretch(islice(numbered_frames, len(numbers)), region, network, silhouettes)):
            yield _in_whole_frame(mask, region.box, motion.frame_size)


def _masks_of(stretch: Stretch) -> Iterator[np.ndarray]:
    """Yield the mask of each frame of a stretch, cropped to the stretch's region and at that region's size."""
    region = stretch.region
    colours = _learn_colours(stretch)
    plate = _learn_plate(stretch, colours)
    beliefs = np.empty_like(stretch.changes)
    for index in range(len(beliefs)):
        beliefs[index] = _beliefs(stretch, index, colours, plate)
    smooth_over_time(beliefs, stretch.changes, _BELIEF_MEMORY)

    body = region.in_working_pixels(cv2.dilate(stretch.is_body.astype(np.uint8), square(4)))
    for index, frame_beliefs in enumerate(beliefs):
        chances = region.in_working_pixels(stretch.chances[index])
        mask = Joins(frame_beliefs, chances, body, stretch.pixels[index], plate, region.face_side).mask()
        mask = _without_slivers(mask, frame_beliefs, region.face_side)
        yield without_islands(mask, region, index)


def _prior(stretch: Stretch, index: int) -> np.ndarray:
    """Return one frame's (H, W) beliefs from the networks and the motion, before any colour is looked at."""
    region = stretch.region
    chances = stretch.chances[index]
    nearby_side = 2 * radius_in_pixels(_NEARBY_RADIUS, region.face_cells) + 1
    nearby_chances = cv2.blur(chances, (nearby_side, nearby_side))
    far_odds = cv2.resize(_FAR_ODDS[region.ever_moving + region.lately_moving(index)], (SIDE, SIDE))
    moving_odds = cv2.resize(region.moving[index] * _MOVING_ODDS, (SIDE, SIDE))
    head_chances = chances * region.around_face([index], HEAD_BOX)
    outline = cv2.morphologyEx(chances, cv2.MORPH_GRADIENT, square(2))
    beliefs = np.empty_like(chances)
    maps = chances, nearby_chances, far_odds, moving_odds, head_chances, outline, beliefs
    prior_beliefs(*map(np.ravel, maps))
    return region.in_working_pixels(beliefs)


def _beliefs(stretch: Stretch, index: int, colours: ColourModel, plate: np.ndarray = NO_PLATE) -> np.ndarray:
    """Return one frame's (H, W) beliefs, once each pixel's colour has been weighed."""
    beliefs = _prior(stretch, index)
    weigh_colours(stretch.pixels[index], beliefs, BIN_PARTS, colours.log_densities, colours.skin_colour, plate)
    return cv2.GaussianBlur(beliefs, (5, 5), 0)


def _palettes_by_networks(stretch: Stretch, samples: np.ndarray) -> Palettes:
    """Count the colours in the frames whose indices are `samples`, going by the networks' chances alone."""
    region = stretch.region
    palettes = Palettes()
    for index in samples:
        pixels = stretch.pixels[index]
        chances = stretch.chances[index]
        well_inside = cv2.erode(over(chances, LIKELY_CHANCE), square(4)) * stretch.stillness.is_trusted
        on_face = over(chances, EVEN_CHANCE) * region.around_face([index], FACE_BOX)
        well_outside = (1 - cv2.dilate(over(chances, POSSIBLE_CHANCE), square(5))) | stretch.stillness.is_frozen
        weights = np.where(region.ever_moving, _SOMETIMES_MOVING_WEIGHT, _BACKGROUND_WEIGHT).astype(np.uint8)
        weights[region.lately_moving(index) > 0] = 0  # what moves may be a hand that the networks missed
        palettes.signer.add(pixels, region.in_working_pixels(well_inside))
        palettes.core.add(pixels, region.in_working_pixels(over(chances, SURE)))
        palettes.skin.add(pixels, region.in_working_pixels(on_face))
        palettes.background.add(pixels, region.in_working_pixels(well_outside * cv2.resize(weights, (SIDE, SIDE))))
    return palettes


def _learn_colours(stretch: Stretch) -> ColourModel:
    """Return the colours of the signer and of the background.

    They are learned twice. The first model, from the networks alone, reveals background that the networks included and
    parts of the signer that they missed. The signer's colours are then counted afresh, and the newly found background
    is added to the background's counts.
    """
    region = stretch.region
    samples = spread_frames(len(stretch.pixels), _COLOUR_SAMPLES)
    palettes = _palettes_by_networks(stretch, samples)
    first_colours = palettes.model()

    palettes = replace(palettes, signer=Palette())
    trusted = region.in_working_pixels(stretch.stillness.is_trusted.astype(np.uint8))
    for index in samples:
        pixels = stretch.pixels[index]
        chances = stretch.chances[index]
        beliefs = _beliefs(stretch, index, first_colours)
        signer = without_islands(over(beliefs, _PROBABLY_SIGNER), region, index)
        palettes.signer.add(pixels, cv2.erode(signer, square(2)) * trusted)
        doubted = region.in_working_pixels(over(chances, POSSIBLE_CHANCE) - over(chances, LIKELY_CHANCE))
        palettes.background.add(pixels, _BACKGROUND_WEIGHT * doubted * (beliefs < _POSSIBLY_SIGNER))
    return palettes.model()


def _learn_plate(stretch: Stretch, colours: ColourModel) -> np.ndarray:
    """Return the clean plate, from a few frames' pixels that are clear of whatever may be the signer."""
    samples = spread_frames(len(stretch.pixels), _PLATE_SAMPLES)
    clear_masks = []
    for index in samples:
        maybe_signer = over(_beliefs(stretch, index, colours), _POSSIBLY_SIGNER)
        maybe_signer = without_islands(maybe_signer, stretch.region, index)
        clear_masks.append(1 - cv2.dilate(maybe_signer, square(1)))
    return clean_plate(stretch.pixels[samples], np.stack(clear_masks))


def _without_slivers(mask: np.ndarray, beliefs: np.ndarray, face_side: float) -> np.ndarray:
    """Return the `mask` without thin parts, such as the rim of a shadow, unless they are near unmistakable skin."""
    sliver_radius = radius_in_pixels(_SLIVER_RADIUS, face_side)
    thick = cv2.dilate(cv2.erode(mask, square(sliver_radius)), square(sliver_radius + 1))
    near_skin = cv2.dilate(over(beliefs, PLAIN_SKIN), square(radius_in_pixels(_FINGER_RADIUS, face_side)))
    return mask * cv2.max(thick, near_skin)


def _in_whole_frame(mask: np.ndarray, box: Box, frame_size: Size) -> np.ndarray:
    """Return the mask of a whole frame, given the `mask` of the `box` in it at any size."""
    x0, y0, x1, y1 = map(int, box)
    smoothed = cv2.GaussianBlur(mask * np.uint8(255), (3, 3), 0)  # otherwise enlarging it would leave jagged edges
    whole_mask = np.zeros(frame_size[::-1], np.uint8)
    whole_mask[y0:y1, x0:x1] = over(resize(smoothed, (x1 - x0, y1 - y0)), 127)
    return whole_mask
