"""The person network is MediaPipe's selfie segmentation. It gives each pixel's chance (probability) of being a person.

Every picture is resized for it to a square of SIDE by SIDE pixels, which are called cells.
"""

from itertools import pairwise

import cv2
import numpy as np

from signreel.vision.litert import LiteModel
from signreel.vision.views import resize

SIDE = 256

# A frame shows something new if an area of this many faces differs by this many grey levels from both an earlier and
# a later frame.
_NEW_AREA_FACES = 0.25
_NEW_LEVELS = 12


class PersonNetwork:
    """Runs the person network on one picture at a time."""

    def __init__(self, model: bytes) -> None:
        self._model = LiteModel(model)

    @staticmethod
    def input_of(rgb: np.ndarray) -> np.ndarray:
        """Return an image of any size and shape as the network's (256, 256, 3) input."""
        if max(rgb.shape) >= 3 * SIDE:  # area averaging is slow, and is needed only to shrink by much more than half
            rgb = resize(rgb, (2 * SIDE, 2 * SIDE))
        return cv2.resize(rgb, (SIDE, SIDE))

    def chances(self, picture: np.ndarray) -> np.ndarray:
        """Return the (256, 256) float32 chance, from 0 to 1, that each cell of an input is a person's."""
        return self._model(picture)[0][:, :, 0]


def grey_change(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (H, W) uint8 grey levels by which two RGB pictures differ."""
    return cv2.cvtColor(cv2.absdiff(first, second), cv2.COLOR_RGB2GRAY)


def chances_in_frames(network: PersonNetwork, pictures: np.ndarray, stride: int, face_cells: float) -> np.ndarray:
    """Return the (T, 256, 256) uint8 chances, from 0 to 255, for (T, 256, 256, 3) `pictures` of consecutive frames.

    The network runs on every `stride`th frame and on the last. Between two such key frames, it runs only if a hand
    appears somewhere new. The other frames' chances are interpolated. `face_cells` is the side of the face, in cells.
    """
    chances = np.empty(pictures.shape[:3], np.uint8)

    def run_network(frame: int) -> None:
        cv2.convertScaleAbs(network.chances(pictures[frame]), dst=chances[frame], alpha=255)

    def shows_something_new(frame: int, before: int, after: int) -> bool:
        """Return whether `frame` shows something, such as a hand, that is in neither `before` nor `after`.

        Changes in front of the body are ignored, since those cells belong to the person either way.
        """
        change = cv2.min(grey_change(pictures[frame], pictures[before]), grey_change(pictures[frame], pictures[after]))
        is_off_body = cv2.min(chances[before], chances[after]) < 128
        new_cells = np.count_nonzero((change > _NEW_LEVELS) & is_off_body)
        return bool(new_cells > _NEW_AREA_FACES * face_cells**2)

    def fill_between(before: int, after: int) -> None:
        middle = (before + after) // 2
        if middle == before:
            return
        if shows_something_new(middle, before, after):
            run_network(middle)
            fill_between(before, middle)
            fill_between(middle, after)
            return
        for frame in range(before + 1, after):
            share = (frame - before) / (after - before)
            cv2.addWeighted(chances[before], 1 - share, chances[after], share, 0, dst=chances[frame])

    last_frame = len(pictures) - 1
    key_frames = [*range(0, last_frame, stride), last_frame]
    for frame in key_frames:
        run_network(frame)
    for before, after in pairwise(key_frames):
        fill_between(before, after)
    return chances
