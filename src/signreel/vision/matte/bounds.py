"""How far the signer extends in a stretch of a clip, so that the region of the matte cuts off no leg, arm or hair."""

from collections.abc import Mapping

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, as_box, centre, whole_frame
from signreel.vision.landmarks.poses import Picture
from signreel.vision.matte.region import SIDE, PersonNetwork
from signreel.vision.matte.silhouette import STRIDE, SURE, Silhouettes

_LEAST_CHANCE = 0.25  # the networks grow less sure along an outstretched limb


def _bounds_of_part(is_person: np.ndarray, face: Box, frame_size: Size) -> Box | None:
    """Return the box around the part of a (256, 256) mask of the frame that holds the face, in the frame's pixels."""
    cell_size = np.divide(frame_size, SIDE)
    point = np.divide(centre(face), cell_size).tolist()
    outlines, _ = cv2.findContours(is_person.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in outlines:
        if cv2.pointPolygonTest(outline, point, False) >= 0:
            x, y, width, height = cv2.boundingRect(outline)
            return as_box(np.multiply((x, y, x + width, y + height), np.tile(cell_size, 2)))
    return None


def signer_bounds(
    indices: np.ndarray, at_hand: Mapping[int, Picture], network: PersonNetwork, silhouettes: Silhouettes
) -> list[Box]:
    """Return the boxes around the signer that the two networks see in a few of the frames numbered `indices`.

    `at_hand` has the frames that can be looked at ahead of their turn. In a long clip those are only some.
    """
    if silhouettes.faces is None or not at_hand:
        return []
    numbers = np.array(list(at_hand))
    wanted = [index for index in indices if index == indices[0] or index % STRIDE == 0]
    nearest = sorted({int(numbers[np.abs(numbers - index).argmin()]) for index in wanted})
    boxes = []
    for count, index in enumerate(nearest):
        rgb = at_hand[index].rgb()
        frame_size = rgb.shape[1], rgb.shape[0]
        masks = []
        silhouette = silhouettes.see(index, rgb, now=True)
        if silhouette:
            masks.append(silhouette.drawn(whole_frame(frame_size), (SIDE, SIDE)) > _LEAST_CHANCE * SURE)
        # The person network sees hair and hats that a silhouette lacks. Those stay put, so a few looks are enough.
        if not silhouette or count % 3 == 0:
            masks.append(network.chances(network.input_of(rgb)) > _LEAST_CHANCE)
        face = as_box(silhouettes.faces[index])
        boxes += [_bounds_of_part(mask, face, frame_size) for mask in masks]
    return [box for box in boxes if box]
