"""Find the box within which the signer is cut out of a stretch, which is a run of a clip's consecutive frames.

The box must not cut off any finger, leg or hair. Two networks show how far the signer extends: the person network,
which segments people, and the body network, whose coarse mask of the signer is called a silhouette.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, as_box, centre, centres, on_pixels, size_of, union, whole_frame
from signreel.vision.landmarks.poses import Picture
from signreel.vision.matte.masks import encloses, outlines_of
from signreel.vision.matte.network import SIDE, PersonNetwork
from signreel.vision.matte.silhouette import STRIDE, SURE, Silhouettes
from signreel.vision.motion import Motion

# A pixel counts as a person's above this probability. It is low because the networks are unsure of outstretched limbs.
_LEAST_CHANCE = 0.25
# The person network sees hair and hats that a silhouette lacks. Hair and hats stay put, so it is run only once for
# this many silhouettes.
_SILHOUETTES_PER_PERSON_RUN = 3

# These boxes are (left, top, right, bottom), in face widths from the centre of the face.
_UPRIGHT_BODY = np.array([-2.3, -1.3, 2.3, 11])
_ARMS_REACH = np.array([-5, -4, 5, 6])
# These margins are in face widths.
_MARGIN = 0.5
_LIMB_MARGIN = 1.5
_OUTWARDS = np.array([-1, -1, 1, 1])  # the direction in which each edge of a box moves as the box grows


def _bounds_of_piece(is_person: np.ndarray, face: Box, frame_size: Size) -> Box | None:
    """Return the box, in original pixels, around the connected piece of `is_person` that contains the face.

    `is_person` is a (256, 256) mask of the whole frame. Return None if no piece contains the face.
    """
    cell_size = np.divide(frame_size, SIDE)
    face_centre = np.divide(centre(face), cell_size).tolist()
    for outline in outlines_of(is_person.astype(np.uint8)):
        if encloses(outline, face_centre):
            x, y, width, height = cv2.boundingRect(outline)
            return as_box(np.multiply((x, y, x + width, y + height), np.tile(cell_size, 2)))
    return None


def signer_bounds(
    frames: np.ndarray, at_hand: Mapping[int, Picture], network: PersonNetwork, silhouettes: Silhouettes
) -> list[Box]:
    """Return boxes around the signer, as the two networks see them in a sample of the frame numbers `frames`.

    `at_hand` maps frame numbers to the pictures that are available before the clip is read in order. In a long clip
    only some frames are available, so each sampled frame is replaced by the nearest available frame.
    """
    if silhouettes.faces is None or not at_hand:
        return []
    available = np.array(list(at_hand))
    wanted = [frame for frame in frames if frame == frames[0] or frame % STRIDE == 0]
    nearest = {int(available[np.abs(available - frame).argmin()]) for frame in wanted}
    boxes = []
    for count, frame in enumerate(sorted(nearest)):
        rgb = at_hand[frame].rgb()
        masks = []
        silhouette = silhouettes.see(frame, rgb, now=True)
        if silhouette:
            masks.append(silhouette.drawn(whole_frame(size_of(rgb)), (SIDE, SIDE)) > _LEAST_CHANCE * SURE)
        if not silhouette or count % _SILHOUETTES_PER_PERSON_RUN == 0:
            masks.append(network.chances(network.input_of(rgb)) > _LEAST_CHANCE)
        face = as_box(silhouettes.faces[frame])
        boxes += [_bounds_of_piece(mask, face, size_of(rgb)) for mask in masks]
    return [box for box in boxes if box]


def matte_box(faces: np.ndarray, is_fast: np.ndarray, motion: Motion, bounds: list[Box]) -> Box:
    """Return the box that holds an upright body, all fast motion that an arm could make, and the signer's `bounds`.

    `faces` are the signer's (T, 4) boxes, and the (h, w) map `is_fast` marks what moves fast at any time.
    """
    face_width = float(np.median(faces[:, 2] - faces[:, 0]))
    face_centres = centres(faces)
    face_path = np.concatenate([face_centres.min(axis=0), face_centres.max(axis=0)])
    upright_body = as_box(face_path + _UPRIGHT_BODY * face_width)
    parts = list(bounds)

    reach = motion.cells(as_box(face_path + _ARMS_REACH * face_width))
    fast_in_reach = np.zeros(motion.shape, np.uint8)
    fast_in_reach[reach] = is_fast[reach]
    if fast_in_reach.any():
        x, y, width, height = np.multiply(cv2.boundingRect(fast_in_reach), np.tile(motion.cell_size, 2))
        parts.append((x, y, x + width, y + height))

    if bounds:
        # If the bounds usually pass an edge of the upright body, a limb is stretched out on that side. The networks
        # miss the far end of such a limb, so that side gets an extra margin.
        usual_bounds = np.median(bounds, axis=0)
        is_beyond = (usual_bounds - upright_body) * _OUTWARDS > 0
        with_limbs = usual_bounds + _OUTWARDS * _LIMB_MARGIN * face_width
        parts.append(as_box(np.where(is_beyond, with_limbs, usual_bounds)))

    margin = _OUTWARDS * _MARGIN * face_width
    box = union(upright_body, *(as_box(part + margin) for part in parts))
    return on_pixels(as_box(np.round(box).clip(0, np.tile(motion.frame_size, 2))))
