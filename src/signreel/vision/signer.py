"""Choose which face tube is the signer's, by signreel's own rule. The papers' rules are in `published.py`.

A tube is the boxes of one face through a clip. `find_tubes` ranks the tubes by the motion in front of each chest, which
is cheap. `signer_first` then ranks them again by each person's hands, which `hands.py` measures.

A "print" is a face that is printed on someone's clothes. A length "in faces" is a multiple of the face box's long side.
"""

import math
from dataclasses import replace

import numpy as np

from signreel.vision.boxes import Box, as_box, centre, centres, grown
from signreel.vision.hands import Person
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, best_first, link

_LINK_OVERLAP = 0.2
_ENOUGH_DETECTIONS = 10
_LEAST_FACE_PIXELS = 12  # at this size a finger is one pixel, and the digit 0 can be mistaken for a face
_MOST_TUBES = 16  # a crowd has hundreds, and each costs a pass over the motion

# A person's signing space is a Gaussian on their upper chest. These lengths are in faces, from the centre of the face.
_SPACE_BELOW = 1.3
_SPACE_SIGMA_ACROSS = 1.1
_SPACE_SIGMA_DOWN = 1.4
_SWAY_FACES = 0.4  # how far a head strays while its owner stays put

_ALIVE_FACES_PER_SECOND = 0.03  # a signing head moves several times faster, and a picture of one far slower
_ALIVENESS_OF_A_PICTURE = 0.2  # the score of a face that never moves is multiplied by this
_HEAD_SPEED_STRIDE = 4  # a head's speed is sampled once in this many frames
_INNER_FACE = 0.7  # the share of the face box's sides in which the head's speed is measured
_MOST_SHARE_FOR_AN_ARM = 0.5  # someone who only swings an arm gets at most this share of the signer's score

# A print lies within these bounds. They are multiples of the wearer's face side, from the centre of the wearer's face.
_CHEST_HALF_WIDTH = 0.9
_CHEST_TOP = 1
_CHEST_BOTTOM = 3.8
# A print's side is between these multiples of the wearer's face side.
_LARGEST_PRINT = 2.5
_SMALLEST_PRINT = 0.55  # a smaller face on a chest may be an interpreter's, in a picture-in-picture inset
_LEAST_SHARE_OF_PRINTS_SPEED = 0.2  # a wearer's head moves at more than this share of the print's speed


def find_tubes(detections: Detections, motion: Motion, between: Detections | None = None) -> list[Tube]:
    """Return the believable face tubes, ranked by the motion in front of their chests. Prints are left out.

    `between` has the detections of extra frames, which were searched in order to follow a moving face. They help to
    link the tubes, but do not count towards making a tube believable.
    """
    searched = np.array(list(detections))
    all_detections = dict(sorted({**(between or {}), **detections}.items()))
    tubes = [tube for tube in link(all_detections, _LINK_OVERLAP) if _is_believable(tube, searched)]
    tubes.sort(key=lambda tube: -len(tube.frames) * tube.side)
    tubes = tubes[:_MOST_TUBES]
    scored_tubes = []
    for tube in tubes:
        wearers = [other for other in tubes if _is_worn_by(tube, other, motion)]
        if not wearers:
            scored_tubes.append(replace(tube, score=_motion_score(tube, motion, searched)))
        elif all(tube.side < _SMALLEST_PRINT * wearer.side for wearer in wearers):
            scored_tubes.append(tube)  # it gets no score, since the motion around it is the larger person's
    return best_first(scored_tubes)


def signer_first(people: list[Person], motion: Motion) -> list[Tube]:
    """Return the people's tubes, ranked by their hands. Where nobody signs, they keep the scores of `find_tubes`.

    Someone who only swings an arm may be signing low down, or with hands too blurred to confirm. Such a person gets a
    share of the signer's score, in proportion to their motion. That can rank them second, but never first.
    """
    if len(people) < 2:
        return [person.poses.tube for person in people]
    if not any(person.signs for person in people):
        return bodies_first([person.poses for person in people])
    scores = [person.signing * _aliveness(person.poses.tube, motion) for person in people]
    best_score = max(scores)
    signers_motion = people[scores.index(best_score)].poses.tube.score
    scored_tubes = []
    for person, score in zip(people, scores, strict=True):
        tube = person.poses.tube
        if score < best_score and person.swings_an_arm():
            share_of_motion = tube.score / signers_motion if signers_motion else 1
            score = max(score, min(share_of_motion, _MOST_SHARE_FOR_AN_ARM) * best_score)
        scored_tubes.append(replace(tube, score=score))
    return best_first(scored_tubes)


def bodies_first(people: list[Poses]) -> list[Tube]:
    """Return the tubes of the `people`, who are already ranked, starting with the first that has a body under its face.

    Any tubes before it, such as that of a fist which was mistaken for a face, go to the end with a score of 0.
    """
    tubes = [poses.tube for poses in people]
    leader = next((index for index, poses in enumerate(people) if poses.has_body()), 0)
    return tubes[leader:] + [replace(tube, score=0.0) for tube in tubes[:leader]]


def _is_believable(tube: Tube, searched: np.ndarray) -> bool:
    """Return whether a tube is large enough for a face, and was detected in enough of the frames that were `searched`.

    A detector fires now and then on hands and furniture, but a real face comes back. It must be seen in a quarter of
    the searched frames, and at least twice if four or more were searched. `_ENOUGH_DETECTIONS` always suffices.
    """
    in_a_quarter = math.ceil(len(searched) / 4)
    least_in_short_clip = min(len(searched) // 2, 2)
    least_detections = min(max(in_a_quarter, least_in_short_clip), _ENOUGH_DETECTIONS)
    return np.isin(tube.frames, searched).sum() >= least_detections and tube.side >= _LEAST_FACE_PIXELS


def _motion_score(tube: Tube, motion: Motion, searched: np.ndarray) -> float:
    """Return how well the clip's motion fits the signing space of this face.

    The space's weights are scaled to a fixed norm, as in a matched filter. A plain sum would favour the largest face,
    whose space covers everything, and a mean would favour the smallest face near someone else's hands. A face scores
    less if it crosses or leaves the picture, as a passer-by's does, if it is seldom detected, or if it never moves.
    """
    frame_count = len(motion.maps)
    face_side = tube.side
    search_gap = int(np.diff(searched).max(initial=1))
    frames = tube.frames_around(search_gap, frame_count)
    faces = tube.boxes_at(frames)
    total = 0.0
    for frame, face in zip(frames, faces, strict=True):
        total += _motion_in_signing_space(motion, frame, as_box(face), face_side)
    mean_motion = total * motion.cell_area / (face_side * max(motion.frame_size) * frame_count)

    searched_while_there = searched[(searched >= frames[0]) & (searched <= frames[-1])]
    detected_share = np.isin(searched_while_there, tube.frames).mean()
    wandering = np.linalg.norm(centres(faces).std(axis=0)) / face_side / _SWAY_FACES
    staying = len(frames) / frame_count / (1 + wandering**2)
    return float(mean_motion * np.sqrt(detected_share) * _aliveness(tube, motion) * staying)


def _motion_in_signing_space(motion: Motion, frame: int, face: Box, face_side: float) -> float:
    """Return the sum of one frame's speeds, weighted by the signing space of `face`.

    Only the speed in excess of the head's own counts.
    """
    speeds = motion.at(frame)
    head_speed = _upper_median(speeds[motion.cells(face)])
    xs, ys = motion.cell_centres
    x, y = centre(face)
    sigmas_across = (xs - x) / (_SPACE_SIGMA_ACROSS * face_side)
    sigmas_down = (ys - y - _SPACE_BELOW * face_side) / (_SPACE_SIGMA_DOWN * face_side)
    column_weights = np.exp(-0.5 * sigmas_across**2, dtype=np.float32)
    row_weights = np.exp(-0.5 * sigmas_down**2, dtype=np.float32)
    return float(row_weights @ np.maximum(speeds - head_speed, 0) @ column_weights)


def _aliveness(tube: Tube, motion: Motion) -> float:
    """Return 1 for a head that moves as a living one does, and less for a still face, such as one on a poster."""
    faces_per_second = np.median(_head_speeds(tube, motion)) * motion.frame_rate / tube.side
    return float(np.clip(faces_per_second / _ALIVE_FACES_PER_SECOND, _ALIVENESS_OF_A_PICTURE, 1))


def _is_worn_by(tube: Tube, wearer: Tube, motion: Motion) -> bool:
    """Return whether `tube` is a face that is printed on the chest of `wearer`.

    Such a print has moving hands all around it, so it would otherwise be chosen as the signer.
    """
    shared_frames = tube.frames[(tube.frames >= wearer.frames[0]) & (tube.frames <= wearer.frames[-1])]
    if tube is wearer or len(shared_frames) < len(tube.frames) / 2:
        return False
    usual_offset = np.median(tube.boxes_at(shared_frames) - wearer.boxes_at(shared_frames), axis=0)
    across, down = np.divide(centre(as_box(usual_offset)), wearer.side)
    is_on_chest = abs(across) < _CHEST_HALF_WIDTH and _CHEST_TOP < down < _CHEST_BOTTOM
    if not is_on_chest or tube.side >= _LARGEST_PRINT * wearer.side:
        return False
    # A portrait on the wall above the signer has the same geometry, but is stiller than the face below it.
    # The quiet moments are compared, when no hand is in front of either.
    upper_speed = np.quantile(_head_speeds(wearer, motion), 0.25)
    lower_speed = np.quantile(_head_speeds(tube, motion), 0.25)
    return bool(upper_speed > _LEAST_SHARE_OF_PRINTS_SPEED * lower_speed)


def _head_speeds(tube: Tube, motion: Motion) -> list[np.float32]:
    """Return the speed of a face in every few frames of its tube, in original pixels a frame."""
    frames = tube.span[::_HEAD_SPEED_STRIDE]
    speeds = []
    for frame, face in zip(frames, tube.boxes_at(frames), strict=True):
        inner_cells = motion.cells(grown(as_box(face), _INNER_FACE))
        speeds.append(_upper_median(motion.at(frame)[inner_cells]))
    return speeds


def _upper_median(values: np.ndarray) -> np.float32:
    """Return the middle one of the values, or the upper of the two middle ones, or 0 if there are none."""
    if not values.size:
        return np.float32(0)
    middle = values.size // 2
    return np.partition(values, middle, axis=None)[middle]
