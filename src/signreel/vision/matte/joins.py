"""Keep an arm in one piece where colour alone would split it.

A wrist may have the wall's colour without being wall: skin fades into a sleeve there, or lies in its shadow, or wears a
bracelet. The gaps between fingers, or between an arm and the waist, are real, so being narrow is not enough for a
gap to be closed.

A belief is the log odds, as a byte, that a pixel is the signer's. A chance is the networks' probability of the same.
The plate is a model of the background without the signer, and a piece is a connected component of a mask. Sizes "in
faces" are relative to the signer's face box: a length to its long side, and an area to that side squared.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.boxes import size_of
from signreel.vision.matte.evidence import EVEN, PLAIN_SKIN, PLAIN_WALL
from signreel.vision.matte.masks import outlines_of, over, radius_in_pixels, square
from signreel.vision.matte.plate import sigmas_from_plate
from signreel.vision.matte.region import WRIST_FACES

# These radii are in faces.
_SEAM_RADIUS = 0.025  # a seam is the line along which skin fades into cloth
_THREAD_RADIUS = 0.07  # a hand whose link to its arm is thinner than this is treated as detached
_FOREARM_RADIUS = 0.45  # half the length of the longest gap that is filled because it differs from the plate
# These areas are in faces.
_LEAST_PIECE_AREA = 0.05
_MOST_HAND_AREA = 1.5  # this includes the cuff
_MOST_SPECK_AREA = 0.05

_MOST_JOINS = 3  # along one arm
# These three are shares of an area.
_LEAST_SKIN_IN_HAND = 0.1
_LEAST_SKIN_AROUND_SPECK = 0.25
_MOST_WALL_IN_SPECK = 0.1

_LEAST_CHANCE = 110  # above this chance out of 255, the networks see an arm
_SEAM_LEVELS = 6  # a line that is this much lighter or darker than both its sides is a real line, and not a seam
_SHOWING_SIGMAS = 2.5  # a pixel within this many standard deviations of the plate shows the background
_HIDING_SIGMAS = 4  # a pixel beyond this many shows something in front of the background

Window = tuple[slice, slice]  # the rows and columns of a part of a picture


def _window_around(outline: np.ndarray, margin: int) -> Window:
    """Return the window that holds an outline, and `margin` pixels more on each side."""
    x, y, width, height = cv2.boundingRect(outline)
    return slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)


def _overlap(first: Window, second: Window) -> bool:
    """Return whether two windows share a pixel."""
    return all(max(a.start, b.start) < min(a.stop, b.stop) for a, b in zip(first, second, strict=True))


def _closed(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return a mask with its gaps of up to twice `radius` filled, but not those between it and the picture's edge."""
    padded = cv2.copyMakeBorder(mask, radius, radius, radius, radius, cv2.BORDER_CONSTANT)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, square(radius))[radius:-radius, radius:-radius]


def _touches_edge(outline: np.ndarray, picture: np.ndarray) -> bool:
    """Return whether an outline reaches the edge of the picture in which it was found."""
    last_pixel = np.subtract(size_of(picture), 1)
    return bool(outline.min() == 0 or (outline.max(axis=(0, 1)) == last_pixel).any())


@dataclass(frozen=True)
class _LooseHand:
    """A hand that is detached from the rest of the mask, with the other pieces near it. The masks cover `window`."""

    window: Window
    own: np.ndarray
    others: list[np.ndarray]
    is_at_edge: bool

    def gaps(self, radius: int, is_allowed: np.ndarray | None = None) -> list[np.ndarray]:
        """Return a bool mask for each gap of up to twice `radius` that leads from the hand to another piece.

        With `is_allowed`, a gap is made of those pixels alone.
        """
        gaps = []
        is_beside_hand = cv2.dilate(self.own, square(2)) > 0
        for other in self.others:
            is_beside_other = cv2.dilate(other, square(2)) > 0
            both = self.own | other
            is_between = _closed(both, radius) > both
            if is_allowed is None:
                # Each piece has hollows of its own, such as those between fingers, which are no part of the gap.
                is_between &= (_closed(self.own, radius) | _closed(other, radius)) == 0
            else:
                is_between &= is_allowed
            _, labels = cv2.connectedComponents(is_between.astype(np.uint8))
            bridging_labels = np.intersect1d(labels[is_between & is_beside_hand], labels[is_between & is_beside_other])
            gaps += [labels == label for label in bridging_labels]
        return gaps


@dataclass(frozen=True)
class Joins:
    """The evidence about one frame, from which `mask` makes the signer's mask. All the arrays cover the same pixels."""

    beliefs: np.ndarray  # (H, W) uint8, as `evidence.py` describes them
    chances: np.ndarray  # (H, W) uint8, from the networks, which see an arm as a whole
    body: np.ndarray  # the mask of the head and trunk, and of whatever else of the signer stays put
    pixels: np.ndarray  # (H, W, 3) uint8 YCrCb
    plate: np.ndarray  # (H, 6, W), from `clean_plate`
    face_side: float

    def mask(self) -> np.ndarray:
        """Return the mask of the pixels that are believed to be the signer's, with each hand joined to its arm."""
        mask = over(self.beliefs, EVEN)
        mask |= self._seams(mask)
        self._fill_specks(mask)
        # A hand may first be joined to its cuff, and then the two to the sleeve.
        for _ in range(_MOST_JOINS):
            has_joined = self._join_floating_hands(mask)
            if not has_joined:
                break
        self._mend_wrists(mask)
        return mask

    def _seams(self, mask: np.ndarray) -> np.ndarray:
        """Return the mask of the thin cracks beside skin that are neither lighter nor darker than both their sides."""
        radius = self._in_pixels(_SEAM_RADIUS)
        cracks = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, square(radius)) - mask
        beside_skin = cv2.dilate(over(self.beliefs, PLAIN_SKIN), square(2 * radius + 1))
        luma = cv2.extractChannel(self.pixels, 0)
        without_dark_lines = cv2.morphologyEx(luma, cv2.MORPH_CLOSE, square(radius + 1))
        without_light_lines = cv2.morphologyEx(luma, cv2.MORPH_OPEN, square(radius + 1))
        lines = over(without_dark_lines - without_light_lines, _SEAM_LEVELS)
        return cracks & beside_skin & over(self.chances, _LEAST_CHANCE) & (1 - lines)

    def _fill_specks(self, mask: np.ndarray) -> None:
        """Fill the small holes in skin, such as a highlight or a ring, through which no wall is seen."""
        outlines, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        margin = 2 * self._in_pixels(_SEAM_RADIUS)
        for number, outline in enumerate(outlines):
            parent = hierarchy[0, number, 3]  # only a hole's outline has one
            if parent < 0 or cv2.contourArea(outline) > _MOST_SPECK_AREA * self.face_side**2:
                continue
            window = _window_around(outline, margin)
            is_hole = self._filled(outline, window) > mask[window]
            beliefs_around = self.beliefs[window][mask[window] > 0]
            is_in_skin = (beliefs_around > PLAIN_SKIN).mean() > _LEAST_SKIN_AROUND_SPECK
            if not is_hole.any() or not is_in_skin:
                continue
            is_wall = (self.beliefs[window] <= PLAIN_WALL) | (self._sigmas_from_plate(window) < _SHOWING_SIGMAS)
            if is_wall[is_hole].mean() < _MOST_WALL_IN_SPECK:
                mask[window] |= is_hole

    def _join_floating_hands(self, mask: np.ndarray) -> bool:
        """Join each hand that floats free, across the gap that the networks favour, and return whether any was joined.

        A long gap is closed if its pixels differ from the plate all the way to the arm, since they must be arm too.
        Otherwise only a short gap is closed, and not for a hand at the picture's edge, whose arm may be out of view.
        """
        erosion = self._in_pixels(_SEAM_RADIUS)
        reach = self._in_pixels(_FOREARM_RADIUS)
        has_joined = False
        for hand in self._loose_hands(cv2.erode(mask, square(erosion)), erosion, reach):
            hides_plate = self._sigmas_from_plate(hand.window) > _HIDING_SIGMAS
            gaps = hand.gaps(reach, hides_plate)
            if not gaps and not hand.is_at_edge:
                gaps = hand.gaps(self._in_pixels(WRIST_FACES))
            if gaps:
                # With 1 added to each chance, the largest gap wins where the networks see nothing.
                scores = [(self.chances[hand.window][gap] + 1.0).sum() for gap in gaps]
                mask[hand.window] |= gaps[np.argmax(scores)]
                has_joined = True
        return has_joined

    def _mend_wrists(self, mask: np.ndarray) -> None:
        """Put back the wrist of a hand that hangs by a thread, or is joined only where it touches the head or trunk.

        The gap may be real, so it is filled only if most of it is arm to the networks and differs from the plate.
        """
        erosion = self._in_pixels(_THREAD_RADIUS)
        reach = self._in_pixels(WRIST_FACES)
        limbs = cv2.erode(mask, square(erosion)) & (1 - self.body)
        for hand in self._loose_hands(limbs, erosion, reach):
            shows_plate = self._sigmas_from_plate(hand.window) < _SHOWING_SIGMAS
            is_arm = (self.chances[hand.window] > _LEAST_CHANCE) & ~shows_plate
            for gap in hand.gaps(reach):
                is_missing = gap & (mask[hand.window] == 0)
                if is_missing.any() and is_arm[is_missing].mean() > 0.5:
                    mask[hand.window] |= is_missing

    def _loose_hands(self, eroded: np.ndarray, erosion: int, reach: int) -> Iterator[_LooseHand]:
        """Yield each hand among the pieces of an `eroded` mask, with the pieces that are within its `reach`.

        The mask was eroded by `erosion` pixels to break thin links, and each piece is grown back by as much.
        """
        least_area = _LEAST_PIECE_AREA * self.face_side**2
        pieces = [outline for outline in outlines_of(eroded) if cv2.contourArea(outline) > least_area]
        if len(pieces) < 2:
            return
        for hand in filter(self._is_hand, pieces):
            window = _window_around(hand, 3 * reach)
            near = [other for other in pieces if other is not hand and _overlap(window, _window_around(other, 0))]
            if near:
                own = cv2.dilate(self._filled(hand, window), square(erosion))
                others = [cv2.dilate(self._filled(other, window), square(erosion)) for other in near]
                yield _LooseHand(window, own, others, _touches_edge(hand, eroded))

    def _is_hand(self, outline: np.ndarray) -> bool:
        """Return whether the piece with this outline is small enough for a hand and its cuff, and has skin."""
        if cv2.contourArea(outline) > _MOST_HAND_AREA * self.face_side**2:
            return False
        window = _window_around(outline, 0)
        is_skin = self.beliefs[window] > PLAIN_SKIN
        return bool(is_skin[self._filled(outline, window) > 0].mean() > _LEAST_SKIN_IN_HAND)

    def _in_pixels(self, faces: float) -> int:
        return radius_in_pixels(faces, self.face_side)

    def _filled(self, outline: np.ndarray, window: Window) -> np.ndarray:
        """Return the mask, within a window, of what an outline encloses."""
        rows, columns = window
        mask = np.zeros_like(self.beliefs[window])
        return cv2.drawContours(mask, [outline], -1, (1,), cv2.FILLED, offset=(-columns.start, -rows.start))

    def _sigmas_from_plate(self, window: Window) -> np.ndarray:
        rows, columns = window
        return sigmas_from_plate(self.pixels[window], self.plate[rows, :, columns])
