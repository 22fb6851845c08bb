"""The `person` matte. Two networks say roughly where the signer is, and the clip itself says exactly.

docs/method.md has the steps.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, pairwise

import cv2
import numpy as np

from signreel.vision.landmarks.poses import Picture
from signreel.vision.lanes import inlined, kernel
from signreel.vision.matte.bounds import signer_bounds
from signreel.vision.matte.colours import BIN_PARTS, Looks, Palette
from signreel.vision.matte.evidence import EVEN, PLAIN_SKIN, STEPS, agree, differ, steady, weigh
from signreel.vision.matte.joins import Joins
from signreel.vision.matte.masks import over, square
from signreel.vision.matte.plate import Stillness, clean_plate
from signreel.vision.matte.region import FACE, HEAD, SIDE, PersonNetwork, Region
from signreel.vision.matte.silhouette import LIMB, SURE, Silhouettes
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube
from signreel.vision.views import resize

_STRETCH_FRAMES = 100  # worked on together: enough for a plate, and short enough to follow the light
_COLOUR_SAMPLES, _PLATE_SAMPLES = 6, 10
_NO_PLATE = np.empty((0, 6, 0), np.float32)
_NEARBY_FACES = 0.08
_NETWORK_MEMORY, _BELIEF_MEMORY = 0.9, 0.8

_ODDS_AT_NO_CHANCE, _OWN_ODDS, _NEARBY_ODDS = -2.75, 3.5, 1.6  # log odds, as are the others
_CERTAIN_ODDS = 7.5  # no colour outvotes this: a badge may well be the colour of the wall
_AGREED_ODDS = 3  # both networks fill in the gap between an arm and the waist
_SLIVER_FACES, _FINGER_FACES = 0.04, 0.12  # radii
# Where this share of the signer looks like the wall, colour cannot follow an arm, and silhouettes must.
_SHARE_LIKE_WALL = 0.24
_SILHOUETTES_SAY = {False: 0.5, True: 0.9}  # for a pixel, by whether that is so
_FROZEN_CHANCE = 90
_NETWORK_STRIDE = 4
# The network also runs in a frame where this area differs by this many grey levels from those on either side.
_NEW_AREA_FACES, _NEW_LEVELS = 0.25, 12

_NEAR_PERSON = 25  # the mean chance nearby from which a pixel is not far from the person at all
# Added far from the network's person, where the picture never moves, moves at some time, or has just moved.
_FAR_ODDS = np.array([-9, -2, 1], np.float32)
_MOVING_ODDS = np.float32(1)
# Hair and the rim of the body have colours that are rare within it, and would be voted out.
_HEAD_ODDS, _OUTLINE_ODDS = 2, 1.5


@inlined
def _ramp(level: int, start: float, end: float, height: float) -> np.float32:
    """0 at `start` and beyond, `height` at `end` and beyond."""
    share = (np.float32(level) - np.float32(start)) * np.float32(1 / (end - start))
    return min(max(share, np.float32(0)), np.float32(1)) * np.float32(height)


@kernel
def _believe(
    chances: np.ndarray,
    nearby: np.ndarray,
    far_odds: np.ndarray,
    moving_odds: np.ndarray,
    on_head: np.ndarray,
    outline: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """From the networks' `chances`, their mean `nearby`, and what else is known of each place. All are flat."""
    for at in range(len(beliefs)):
        least = min(chances[at], nearby[at])
        odds = (
            np.float32(_ODDS_AT_NO_CHANCE)
            + _ramp(chances[at], 0, 255, _OWN_ODDS)
            + _ramp(nearby[at], 0, 255, _NEARBY_ODDS)
        )
        odds += _ramp(least, 0.96 * SURE, SURE, _AGREED_ODDS) + _ramp(least, SURE, 255, _CERTAIN_ODDS - _AGREED_ODDS)
        odds += moving_odds[at] + _ramp(nearby[at], _NEAR_PERSON, 0, 1) * far_odds[at]
        odds += _ramp(on_head[at], 0, 255, _HEAD_ODDS) + _ramp(outline[at], 0, 255, _OUTLINE_ODDS)
        beliefs[at] = min(max(np.int32(np.rint(odds * np.float32(STEPS))) + EVEN, 0), 255)


def _change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (H, W) uint8 grey levels by which two RGB pictures differ."""
    return cv2.cvtColor(cv2.absdiff(first, second), cv2.COLOR_RGB2GRAY)


def _still_body(silhouettes: dict[int, np.ndarray], chances: np.ndarray) -> np.ndarray:
    """Return the (256, 256) bool cells that most silhouettes are sure of, and the person network with them."""
    votes = np.zeros((SIDE, SIDE), int)
    for index, silhouette in silhouettes.items():
        votes += (silhouette > 0.9 * SURE) & (chances[index] > 127)
    return votes > len(silhouettes) / 2


def _is_between(squares: np.ndarray, chances: np.ndarray, frames: tuple[int, int, int], most_cells: float) -> bool:
    """Return whether the middle one of three frames can do with a blend of the others' chances.

    It cannot if a hand is where it was in neither of them, unless it is in front of the body there.
    """
    before, middle, after = frames
    change = cv2.min(_change(squares[middle], squares[before]), _change(squares[middle], squares[after]))
    is_off_body = cv2.min(chances[before], chances[after]) < 128
    return bool(np.count_nonzero((change > _NEW_LEVELS) & is_off_body) <= most_cells)


def _network_chances(squares: np.ndarray, network: PersonNetwork, stride: int, face_cells: float) -> np.ndarray:
    """Return the (T, 256, 256) uint8 chances: the network's own in as many frames as need them, and blends between."""
    chances = np.empty(squares.shape[:3], np.uint8)

    def run(index: int) -> None:
        cv2.convertScaleAbs(network.chances(squares[index]), chances[index], 255)

    def fill(before: int, after: int) -> None:
        middle = (before + after) // 2
        if middle == before:
            return
        if _is_between(squares, chances, (before, middle, after), _NEW_AREA_FACES * face_cells**2):
            for index in range(before + 1, after):
                share = (index - before) / (after - before)
                cv2.addWeighted(chances[before], 1 - share, chances[after], share, 0, chances[index])
        else:
            run(middle)
            fill(before, middle)
            fill(middle, after)

    chosen = [*range(0, len(squares) - 1, stride), len(squares) - 1]
    for index in chosen:
        run(index)
    for before, after in pairwise(chosen):
        fill(before, after)
    return chances


def _correct(
    chances: np.ndarray, index: int, squares: np.ndarray, silhouettes: dict[int, np.ndarray], say: float
) -> None:
    """Corrects one frame's chances by the nearest silhouettes before and after it."""
    before = max((key for key in silhouettes if key <= index), default=min(silhouettes))
    after = min((key for key in silhouettes if key >= index), default=before)
    # Between light skin and a dark sleeve, some line has the very grey of the wall that was there before.
    changes = [_change(squares[index], squares[key]) for key in (before, after)]
    changes = [cv2.morphologyEx(change, cv2.MORPH_CLOSE, square(1)) for change in changes]
    agree(*(each.ravel() for each in (chances, silhouettes[before], silhouettes[after], *changes)), np.float32(say))


class _Stretch:
    def __init__(
        self, frames: Iterable[tuple[int, np.ndarray]], region: Region, network: PersonNetwork, bodies: Silhouettes
    ) -> None:
        self._region, count = region, len(region.moving)
        x0, y0, x1, y1 = map(int, region.box)
        self._pixels = np.empty((count, region.size[1], region.size[0], 3), np.uint8)
        self._changes = np.empty(self._pixels.shape[:3], np.uint8)
        squares, coarse_changes = np.empty((count, SIDE, SIDE, 3), np.uint8), np.empty((count, SIDE, SIDE), np.uint8)
        silhouettes, is_like_wall = dict[int, np.ndarray](), False
        for index, (number, frame) in enumerate(frames):
            shown, changes = resize(frame[y0:y1, x0:x1], region.size), self._changes[index]
            squares[index] = network.input_of(shown)
            cv2.cvtColor(shown, cv2.COLOR_RGB2YCrCb, self._pixels[index])
            differ(self._pixels[max(index - 1, 0)].ravel(), self._pixels[index].ravel(), changes.ravel())
            cv2.GaussianBlur(changes, (3, 3), 0, changes)
            cv2.dilate(cv2.resize(changes, (SIDE, SIDE)), square(1), coarse_changes[index])
            if silhouette := bodies.see(number, frame, now=not index, often=is_like_wall):
                silhouettes[index] = silhouette.drawn(region.box, (SIDE, SIDE))
                if len(silhouettes) == 1:
                    is_like_wall = self._is_like_wall(self._pixels[index], silhouettes[index])
                if is_like_wall:  # then colour would only make holes
                    is_inside = cv2.erode(silhouettes[index], square(2)) > 0.9 * SURE
                    silhouettes[index] = np.maximum(silhouettes[index], is_inside * np.uint8(LIMB))
        # With no body to go by, the person network is all there is.
        stride = _NETWORK_STRIDE if silhouettes else 1
        self._chances = _network_chances(squares, network, stride, region.face_cells)
        steady(self._chances, coarse_changes, _NETWORK_MEMORY)
        self._is_body = _still_body(silhouettes, self._chances)
        self._stillness = Stillness.of(self._pixels, self._samples(_PLATE_SAMPLES), region, self._is_body)
        self._chances.clip(0, np.where(self._stillness.is_frozen, _FROZEN_CHANCE, 255).astype(np.uint8), self._chances)
        for index, chances in enumerate(self._chances):
            if silhouettes:
                _correct(chances, index, squares, silhouettes, _SILHOUETTES_SAY[is_like_wall])
            chances *= region.without_bystanders(over(chances, 50), index, self._is_body)

    def _is_like_wall(self, pixels: np.ndarray, silhouette: np.ndarray) -> bool:
        signer, background = Palette(), Palette()
        signer.add(pixels, self._full(over(silhouette, SURE)))
        background.add(pixels, self._full(1 - cv2.dilate(over(silhouette, 25), square(3))))
        return signer.share_like(background) > _SHARE_LIKE_WALL

    def _full(self, cells: np.ndarray) -> np.ndarray:
        return cv2.resize(cells, self._region.size)

    def _prior(self, index: int) -> np.ndarray:
        """(H, W) beliefs, before a pixel's colour is looked at."""
        region, chances = self._region, self._chances[index]
        side = 2 * max(round(_NEARBY_FACES * region.face_cells), 1) + 1
        nearby = cv2.blur(chances, (side, side))
        far_odds = cv2.resize(_FAR_ODDS[region.stirred + region.lately_moving(index)], (SIDE, SIDE))
        moving_odds = cv2.resize(region.moving[index] * _MOVING_ODDS, (SIDE, SIDE))
        on_head = chances * region.around_face(np.array([index]), HEAD)
        outline, beliefs = cv2.morphologyEx(chances, cv2.MORPH_GRADIENT, square(2)), np.empty_like(chances)
        _believe(*(each.ravel() for each in (chances, nearby, far_odds, moving_odds, on_head, outline, beliefs)))
        return self._full(beliefs)

    def _beliefs(self, index: int, looks: np.ndarray, plate: np.ndarray) -> np.ndarray:
        beliefs = self._prior(index)
        weigh(self._pixels[index], beliefs, BIN_PARTS, looks, self._skin, plate)
        return cv2.GaussianBlur(beliefs, (5, 5), 0)

    def _samples(self, most: int) -> np.ndarray:
        return np.unique(np.linspace(0, len(self._pixels) - 1, most).round().astype(int))

    def _looks_by_network(self) -> Looks:
        region, looks = self._region, Looks(Palette(), Palette(), Palette(), Palette())
        for index in self._samples(_COLOUR_SAMPLES):
            pixels, chances = self._pixels[index], self._chances[index]
            inside = cv2.erode(over(chances, 200), square(4)) * self._stillness.is_trusted
            looks.signer.add(pixels, self._full(inside))
            looks.core.add(pixels, self._full(over(chances, SURE)))
            looks.skin.add(pixels, self._full(over(chances, 127) * region.around_face(np.array([index]), FACE)))
            # What moves may be a hand that the network missed.
            calm = np.where(region.lately_moving(index), 0, np.where(region.stirred, 2, 10)).astype(np.uint8)
            away = (1 - cv2.dilate(over(chances, 25), square(5))) | self._stillness.is_frozen
            looks.background.add(pixels, self._full(away * cv2.resize(calm, (SIDE, SIDE))))
        return looks

    def _looks(self) -> np.ndarray:
        """Learned twice: the first colours find the background within the network's person, and the reverse."""
        first, is_trusted = self._looks_by_network(), self._full(self._stillness.is_trusted.astype(np.uint8))
        self._skin = first.skin.mean()
        densities, second = first.log_densities(), Looks(Palette(), first.core, first.skin, first.background)
        for index in self._samples(_COLOUR_SAMPLES):
            pixels, beliefs = self._pixels[index], self._beliefs(index, densities, _NO_PLATE)
            signer = self._region.signers_parts(over(beliefs, EVEN + 2 * STEPS), index)
            second.signer.add(pixels, cv2.erode(signer, square(2)) * is_trusted)
            is_doubted = self._full(over(self._chances[index], 25) - over(self._chances[index], 200))
            second.background.add(pixels, 10 * is_doubted * (beliefs < EVEN - STEPS))
        return second.log_densities()

    def _plate(self, looks: np.ndarray) -> np.ndarray:
        samples, is_clear = self._samples(_PLATE_SAMPLES), []
        for index in samples:
            may_be_signer = over(self._beliefs(index, looks, _NO_PLATE), EVEN - STEPS)
            is_clear.append(1 - cv2.dilate(self._region.signers_parts(may_be_signer, index), square(1)))
        return clean_plate(self._pixels[samples], np.stack(is_clear))

    def _without_slivers(self, beliefs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The mask, less what is thin and not near plain skin, such as the rim of a shadow."""
        thin, finger = (max(round(faces * self._region.face_side), 1) for faces in (_SLIVER_FACES, _FINGER_FACES))
        near_skin = cv2.dilate(over(beliefs, PLAIN_SKIN), square(finger))
        return mask * cv2.max(cv2.dilate(cv2.erode(mask, square(thin)), square(thin + 1)), near_skin)

    def masks(self) -> Iterator[np.ndarray]:
        looks = self._looks()
        plate, beliefs = self._plate(looks), np.empty_like(self._changes)
        for index in range(len(beliefs)):
            beliefs[index] = self._beliefs(index, looks, plate)
        steady(beliefs, self._changes, _BELIEF_MEMORY)
        body = self._full(cv2.dilate(self._is_body.astype(np.uint8), square(4)))
        for index in range(len(beliefs)):
            chances = self._full(self._chances[index])
            mask = Joins(beliefs[index], chances, body, self._pixels[index], plate, self._region.face_side).mask()
            yield self._region.signers_parts(self._without_slivers(beliefs[index], mask), index)


def person_masks(
    frames: Iterable[np.ndarray],
    tubes: list[Tube],
    motion: Motion,
    network: PersonNetwork,
    silhouettes: Silhouettes,
    at_hand: Mapping[int, Picture] | None = None,
) -> Iterator[np.ndarray]:
    """(H, W) uint8 of 0 and 1 for each (H, W, 3) uint8 RGB frame. It reads up to a stretch of frames ahead.

    The frames `at_hand` show how far the signer extends. Without them, the body is taken to be upright.
    """
    numbered, count = enumerate(frames), len(motion.maps)
    for indices in np.array_split(np.arange(count), -(-count // _STRETCH_FRAMES)):
        region = Region.of(tubes, motion, indices, signer_bounds(indices, at_hand or {}, network, silhouettes))
        x0, y0, x1, y1 = map(int, region.box)
        for small in _Stretch(islice(numbered, len(indices)), region, network, silhouettes).masks():
            smooth = cv2.GaussianBlur(small * np.uint8(255), (3, 3), 0)
            mask = np.zeros(motion.frame_size[::-1], np.uint8)
            mask[y0:y1, x0:x1] = over(resize(smooth, (x1 - x0, y1 - y0)), 127)
            yield mask
