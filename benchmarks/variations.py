"""Turn a labelled signer clip into the harder footage that people bring, and move its labels to match."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np


@dataclass(frozen=True)
class Labelled:
    """This is a clip with the box of its signer's face, and the places of some fingertips."""

    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    face: np.ndarray  # (4,)
    tips: np.ndarray  # (N, 2), from all frames
    tip_frames: np.ndarray  # (N,), the frame of each fingertip

    @property
    def side(self) -> float:
        return float(self.face[2] - self.face[0])

    @property
    def centre(self) -> np.ndarray:
        return (self.face[:2] + self.face[2:]) / 2


def _window(clip: Labelled, corner: np.ndarray, size: tuple[int, int], zoom: float, border: int) -> Labelled:
    """Return the clip's region from `corner` on, scaled by `zoom`. Fingertips that fall outside are dropped."""
    source = clip.frames if zoom >= 1 else [cv2.GaussianBlur(frame, (0, 0), 0.4 / zoom) for frame in clip.frames]
    matrix = np.column_stack([np.eye(2) * zoom, -corner * zoom])
    frames = [cv2.warpAffine(frame, matrix, size, borderMode=border, borderValue=(40, 70, 130)) for frame in source]
    tips = (clip.tips - corner) * zoom
    visible = ((tips >= 0) & (tips < size)).all(axis=1)
    return Labelled(np.stack(frames), (clip.face - np.tile(corner, 2)) * zoom, tips[visible], clip.tip_frames[visible])


def _portrait_of(clip: Labelled, zoom: float) -> np.ndarray:
    """Return a still picture of the signer's own head."""
    side = round(1.7 * clip.side)
    head = cv2.getRectSubPix(clip.frames[0], (side, side), tuple(clip.centre.tolist()))
    return cv2.resize(head, None, fx=zoom, fy=zoom)


def _pasted(clip: Labelled, picture: np.ndarray, centres: np.ndarray) -> Labelled:
    """Return the clip with a `picture` over it, at one centre or at one for each frame."""
    frames = clip.frames.copy()
    height, width = frames.shape[1:3]
    for frame, centre in zip(frames, np.broadcast_to(centres, (len(frames), 2)), strict=True):
        matrix = np.column_stack([np.eye(2), np.rint(centre - np.divide(picture.shape[1::-1], 2))])
        cv2.warpAffine(picture, matrix, (width, height), frame, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
    return replace(clip, frames=frames)


def portrait_phone(clip: Labelled) -> Labelled:
    return _window(clip, np.array([clip.centre[0] - 135, 0]), (540, 960), 2, cv2.BORDER_CONSTANT)


def tight_crop(clip: Labelled) -> Labelled:
    corner = clip.centre - np.array([1.6, 0.8]) * clip.side
    return _window(clip, corner, (480, 400), 150 / clip.side, cv2.BORDER_REPLICATE)


def small_and_soft(clip: Labelled) -> Labelled:
    """Shrink the clip to the size of a PHOENIX frame."""
    return _window(clip, np.array([clip.centre[0] - 194, 0]), (210, 260), 260 / 480, cv2.BORDER_CONSTANT)


def far_away(clip: Labelled) -> Labelled:
    return _window(clip, np.array([-1300, -700]), (1280, 720), 0.5, cv2.BORDER_CONSTANT)


def inset_beside_a_newsreader(clip: Labelled) -> Labelled:
    inset = _window(clip, np.array([-1900, -950]), (1280, 720), 0.5, cv2.BORDER_CONSTANT)
    return _pasted(inset, _portrait_of(clip, 200 / clip.side), np.array([450, 280]))


def larger_still_face(clip: Labelled) -> Labelled:
    return _pasted(clip, _portrait_of(clip, 1.7), np.array([545, 130]))


def portrait_overhead(clip: Labelled) -> Labelled:
    taller = _window(clip, np.array([0, -160]), (640, 640), 1, cv2.BORDER_CONSTANT)
    return _pasted(taller, _portrait_of(clip, 1), taller.centre - (0, 2.2 * clip.side))


def face_on_the_chest(clip: Labelled) -> Labelled:
    return _pasted(clip, _portrait_of(clip, 1), clip.centre + np.array([0, 2.3 * clip.side]))


def passer_by(clip: Labelled) -> Labelled:
    """Add a larger face that comes in at the edge and leaves again."""
    xs = 720 - 210 * np.sin(np.linspace(0, np.pi, len(clip.frames)))
    return _pasted(clip, _portrait_of(clip, 1.5), np.column_stack([xs, 200 + 8 * np.sin(np.arange(len(xs)) / 2)]))


def handheld(clip: Labelled) -> Labelled:
    """Add a larger still face, and shake by several pixels a frame. The labels keep their mean place."""
    rng = np.random.default_rng(0)
    height, width = clip.frames.shape[1:3]
    shake = cv2.GaussianBlur(rng.normal(size=(len(clip.frames), 3)), (1, 5), 1)
    shaken = []
    for frame, (dx, dy, turn) in zip(larger_still_face(clip).frames, shake - shake.mean(axis=0), strict=True):
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0.8 * turn, 1)
        matrix[:, 2] += (10 * dx, 10 * dy)
        shaken.append(cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
    return replace(clip, frames=np.stack(shaken))


def held_hand_with_shake(clip: Labelled) -> Labelled:
    """Hold one frame with a raised hand for two seconds. A door frame near the camera shakes more than the room."""
    rng = np.random.default_rng(0)
    height, width = clip.frames.shape[1:3]
    held = clip.tip_frames[clip.tips[:, 1].argmin()]
    shake = cv2.GaussianBlur(rng.normal(size=(60, 2)), (1, 5), 1)
    door = rng.integers(0, 256, (12, 4, 3), np.uint8).repeat(50, axis=0).repeat(12, axis=1)
    shaken = []
    for shift in 5 * (shake - shake.mean(axis=0)):
        matrix = np.column_stack([np.eye(2), shift])
        shaken.append(cv2.warpAffine(clip.frames[held], matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
    is_held = clip.tip_frames == held
    frozen = Labelled(np.stack(shaken), clip.face, clip.tips[is_held], clip.tip_frames[is_held])
    return _pasted(frozen, door, clip.centre + np.array([2.8 * clip.side, 0]) + 15 * shake)


VARIATIONS: dict[str, Callable[[Labelled], Labelled]] = {
    vary.__name__: vary
    for vary in (
        portrait_phone,
        tight_crop,
        small_and_soft,
        far_away,
        inset_beside_a_newsreader,
        larger_still_face,
        portrait_overhead,
        face_on_the_chest,
        passer_by,
        handheld,
        held_hand_with_shake,
    )
}
