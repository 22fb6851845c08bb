"""Keeps an arm in one piece where colour alone would part it.

A wrist may have the wall's colour without being wall: skin fades into a sleeve there, or lies in its shadow, or wears a
bracelet. The gaps between fingers, or between an arm and the waist, are true, so no gap is closed for its width alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.matte.evidence import EVEN, PLAIN_SKIN, PLAIN_WALL
from signreel.vision.matte.masks import over, square
from signreel.vision.matte.region import WRIST_FACES

# Radii, in faces.
_SEAM_FACES = 0.025  # of the line along which skin fades into cloth
_THREAD_FACES = 0.07  # a hand that hangs by less than this is parted
_FOREARM_FACES = 0.45  # of the longest piece that is put back where it hides the plate
# Areas, in faces.
_HAND_FACES = (0.05, 1.5)
_SPECK_FACES = 0.05

_MOST_JOINS = 3  # along one arm
_LEAST_SKIN_SHARE = 0.1
_LEAST_CHANCE = 110  # of the networks, which see an arm as a whole
_SEAM_LEVELS = 6  # a line that is this much lighter or darker than both its sides is no mix of them
_PLATE_SIGMAS = 2.5  # a pixel this near to the plate shows it
_HIDING_SIGMAS = 4  # and one this far from it does not

Window = tuple[slice, slice]


def _window(outline: np.ndarray, margin: int) -> Window:
    """Return the rows and columns around an outline."""
    x, y, width, height = cv2.boundingRect(outline)
    return slice(max(y - margin, 0), y + height + margin), slice(max(x - margin, 0), x + width + margin)


def _overlap(first: Window, second: Window) -> bool:
    return all(max(a.start, b.start) < min(a.stop, b.stop) for a, b in zip(first, second, strict=True))


def _closed(mask: np.ndarray, radius: int) -> np.ndarray:
    padded = cv2.copyMakeBorder(mask, radius, radius, radius, radius, cv2.BORDER_CONSTANT)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, square(radius))[radius:-radius, radius:-radius]


@dataclass(frozen=True)
class _Hand:
    """A hand and the other pieces of the signer that are near it, as masks of a window."""

    window: Window
    own: np.ndarray
    others: list[np.ndarray]
    is_at_edge: bool

    def gaps(self, radius: int, is_allowed: np.ndarray | None = None) -> list[np.ndarray]:
        """Return a bool mask for each gap of up to twice `radius` that leads from the hand to another piece.

        With `is_allowed`, a gap is made of those pixels alone.
        """
        gaps = []
        beside_hand = cv2.dilate(self.own, square(2)) > 0
        for other in self.others:
            beside_other = cv2.dilate(other, square(2)) > 0
            between = _closed(self.own | other, radius) > (self.own | other)
            if is_allowed is None:
                # Each piece has hollows of its own, such as those between fingers, which are no part of the gap.
                between &= (_closed(self.own, radius) | _closed(other, radius)) == 0
            else:
                between &= is_allowed
            _, labels = cv2.connectedComponents(between.astype(np.uint8))
            for label in np.intersect1d(labels[between & beside_hand], labels[between & beside_other]):
                gaps.append(labels == label)
        return gaps


@dataclass(frozen=True)
class Joins:
    """What is known of one frame of the region. Its pictures are (H, W) uint8."""

    beliefs: np.ndarray
    chances: np.ndarray  # of the networks
    body: np.ndarray  # 1 on the head and trunk, and on whatever else of the signer stays put
    pixels: np.ndarray  # (H, W, 3) YCrCb
    plate: np.ndarray  # (H, 6, W), from `clean_plate`
    face_side: float

    def mask(self) -> np.ndarray:
        """Return the mask of the beliefs, with each hand joined to its arm."""
        mask = over(self.beliefs, EVEN)
        mask |= self._seams(mask)
        self._fill_specks(mask)
        # A hand may first be joined to its cuff, and then the two to the sleeve.
        for _ in range(_MOST_JOINS):
            if not self._join_loose_hands(mask):
                break
        self._mend_wrists(mask)
        return mask

    def _radius(self, faces: float) -> int:
        return max(round(faces * self.face_side), 1)

    def _filled(self, outline: np.ndarray, window: Window) -> np.ndarray:
        """Return the mask of what an outline encloses, within a window."""
        offset = -window[1].start, -window[0].start
        return cv2.drawContours(np.zeros_like(self.beliefs[window]), [outline], -1, (1,), cv2.FILLED, offset=offset)

    def _sigmas_from_plate(self, window: Window) -> np.ndarray:
        """Return how far each pixel is from the empty background, in its standard deviations. NaN is never seen."""
        plate = self.plate[window[0], :, window[1]].transpose(0, 2, 1)
        sigmas = (self.pixels[window] - plate[..., :3]) * plate[..., [3, 4, 4]]
        return np.where(plate[..., 5] > -np.inf, np.linalg.norm(sigmas, axis=2), np.nan)

    def _seams(self, mask: np.ndarray) -> np.ndarray:
        """Return the thin cracks beside skin whose light lies between that of their two sides."""
        radius = self._radius(_SEAM_FACES)
        cracks = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, square(radius)) - mask
        cracks &= over(self.chances, _LEAST_CHANCE) & cv2.dilate(over(self.beliefs, PLAIN_SKIN), square(2 * radius + 1))
        luma = cv2.extractChannel(self.pixels, 0)
        without_dark_lines = cv2.morphologyEx(luma, cv2.MORPH_CLOSE, square(radius + 1))
        without_light_lines = cv2.morphologyEx(luma, cv2.MORPH_OPEN, square(radius + 1))
        return cracks & (1 - over(without_dark_lines - without_light_lines, _SEAM_LEVELS))

    def _fill_specks(self, mask: np.ndarray) -> None:
        """Fill the small holes in skin, such as a highlight or a ring, through which no wall is seen."""
        outlines, tree = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        margin = 2 * self._radius(_SEAM_FACES)
        for number, outline in enumerate(outlines):
            is_hole = tree[0, number, 3] >= 0
            if not is_hole or cv2.contourArea(outline) > _SPECK_FACES * self.face_side**2:
                continue
            window = _window(outline, margin)
            hole = self._filled(outline, window) > mask[window]
            around = self.beliefs[window][mask[window] > 0]
            is_in_skin = (around > PLAIN_SKIN).mean() > 0.25
            if not hole.any() or not is_in_skin:
                continue
            is_wall = (self.beliefs[window] <= PLAIN_WALL) | (self._sigmas_from_plate(window) < _PLATE_SIGMAS)
            if is_wall[hole].mean() < 0.1:
                mask[window] |= hole

    def _is_hand(self, piece: np.ndarray) -> bool:
        """Return whether the piece with that outline is small enough for a hand and its cuff, and has skin."""
        if cv2.contourArea(piece) > _HAND_FACES[1] * self.face_side**2:
            return False
        window = _window(piece, 0)
        is_skin = self.beliefs[window] > PLAIN_SKIN
        return bool(is_skin[self._filled(piece, window) > 0].mean() > _LEAST_SKIN_SHARE)

    def _hands(self, solid: np.ndarray, shaved: int, reach: int) -> Iterator[_Hand]:
        """Yield each hand among the pieces of `solid`, the mask less `shaved` pixels, with what is in its reach."""
        outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        pieces = [outline for outline in outlines if cv2.contourArea(outline) > _HAND_FACES[0] * self.face_side**2]
        if len(pieces) < 2:
            return
        for hand in filter(self._is_hand, pieces):
            window = _window(hand, 3 * reach)
            near = [other for other in pieces if other is not hand and _overlap(window, _window(other, 0))]
            own, *others = (cv2.dilate(self._filled(piece, window), square(shaved)) for piece in (hand, *near))
            if others:
                last_corner = np.subtract(solid.shape[::-1], 1)
                is_at_edge = hand.min() == 0 or bool((hand.max(axis=(0, 1)) == last_corner).any())
                yield _Hand(window, own, others, is_at_edge)

    def _join_loose_hands(self, mask: np.ndarray) -> bool:
        """Join each hand that floats free, across the gap that the networks favour, and return whether any was.

        Where the plate is hidden all the way to the arm, what hides it is the arm. Failing that, only a short gap is
        closed, and none at the picture's edge, beyond which the arm may be.
        """
        shaved = self._radius(_SEAM_FACES)
        reach = self._radius(_FOREARM_FACES)
        has_joined = False
        for hand in self._hands(cv2.erode(mask, square(shaved)), shaved, reach):
            hides_plate = self._sigmas_from_plate(hand.window) > _HIDING_SIGMAS
            gaps = hand.gaps(reach, hides_plate)
            if not gaps and not hand.is_at_edge:
                gaps = hand.gaps(self._radius(WRIST_FACES))
            if gaps:
                weights = [(self.chances[hand.window][gap] + 1.0).sum() for gap in gaps]
                mask[hand.window] |= gaps[np.argmax(weights)]
                has_joined = True
        return has_joined

    def _mend_wrists(self, mask: np.ndarray) -> None:
        """Put back the wrist of a hand that hangs by a thread, or is joined only where it touches the head or trunk.

        Such a hand may be whole as it is, so the networks must see an arm in the gap, and the plate must not show.
        """
        shaved = self._radius(_THREAD_FACES)
        reach = self._radius(WRIST_FACES)
        for hand in self._hands(cv2.erode(mask, square(shaved)) & (1 - self.body), shaved, reach):
            shows_plate = self._sigmas_from_plate(hand.window) < _PLATE_SIGMAS
            is_arm = (self.chances[hand.window] > _LEAST_CHANCE) & ~shows_plate
            for gap in hand.gaps(reach):
                missing = gap & (mask[hand.window] == 0)
                if missing.any() and is_arm[missing].mean() > 0.5:
                    mask[hand.window] |= missing
