"""Which face tube is the signer's: signreel's own rule. The papers' rules are in published.py."""

import math
from dataclasses import replace

import numpy as np

from signreel.vision.boxes import as_box, centre, grown, long_side
from signreel.vision.hands import Person
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, link

LINK_OVERLAP = 0.2
_LEAST_FACE_PIXELS = 12  # at this size a finger is one pixel, and a printed 0 passes for a face
_MOST_TUBES = 16  # a crowd has hundreds, and each costs a pass over the motion

# Where a person's hands move, in face widths from the centre of the face: a Gaussian on the upper chest.
_SPACE_BELOW = 1.3
_SPACE_SIGMA_ACROSS = 1.1
_SPACE_SIGMA_DOWN = 1.4

_SWAY_FACES = 0.4  # how far a head strays while its owner stays put
_ALIVE_FACES_PER_SECOND = 0.03  # a signing head moves several times faster; a picture of one, far slower
_SPEED_STRIDE = 4
_WEIGHT_OF_A_PICTURE = 0.2
_MOST_SHARE_OF_AN_ARM = 0.5
_LEAST_PRINT = 0.55  # of its wearer's face; a smaller face there may be an interpreter's, in an inset


def find_tubes(detections: Detections, motion: Motion, between: Detections | None = None) -> list[Tube]:
    """Return the believable tubes, by the motion before their chests. A print on someone's chest is left out.

    `between` has further frames, which were searched to follow a face that moves, and make no tube more believable.
    """
    searched = np.array(list(detections))
    # A detector fires now and then on hands and furniture; a real face comes back.
    least_hits = min(max(math.ceil(len(searched) / 4), min(len(searched) // 2, 2)), 10)
    tubes = link(dict(sorted({**(between or {}), **detections}.items())), LINK_OVERLAP)
    tubes = [tube for tube in tubes if np.isin(tube.frames, searched).sum() >= least_hits]
    tubes = [tube for tube in tubes if long_side(tube.mean_box) >= _LEAST_FACE_PIXELS]
    tubes = sorted(tubes, key=lambda tube: -len(tube.frames) * long_side(tube.mean_box))[:_MOST_TUBES]
    scored = []
    for tube in tubes:
        wearers = [other for other in tubes if _is_worn_by(tube, other, motion)]
        if not wearers:
            scored.append(replace(tube, score=_motion_score(tube, motion, searched)))
        elif all(long_side(tube.mean_box) < _LEAST_PRINT * long_side(other.mean_box) for other in wearers):
            scored.append(tube)  # with no score, since the motion around it is its wearer's
    return sorted(scored, key=lambda tube: -tube.score)


def signer_first(people: list[Person], motion: Motion) -> list[Tube]:
    """Return the people's tubes, scored by their hands. Where nobody signs, they keep the scores of `find_tubes`.

    Someone who only swings an arm may be signing low down, or with hands too blurred to confirm. They get a share of
    the signer's score by their motion, which can make them a rival but never the signer.
    """
    if len(people) < 2:
        return [person.poses.tube for person in people]
    if not any(person.signs for person in people):
        return bodies_first([person.poses for person in people])
    scores = [person.signing * _aliveness(person.poses.tube, motion) for person in people]
    best = max(scores)
    signers_motion = people[scores.index(best)].poses.tube.score
    scored = []
    for person, score in zip(people, scores, strict=True):
        tube = person.poses.tube
        if score < best and person.swings_an_arm():
            share = min(tube.score / signers_motion if signers_motion else 1, _MOST_SHARE_OF_AN_ARM)
            score = max(score, share * best)
        scored.append(replace(tube, score=score))
    return sorted(scored, key=lambda tube: -tube.score)


def bodies_first(people: list[Poses]) -> list[Tube]:
    """The tubes again, led by the best that has a body. Those that it passes, such as a fist, lose their score."""
    first = next((at for at, poses in enumerate(people) if poses.has_body()), 0)
    return [*(poses.tube for poses in people[first:]), *(replace(poses.tube, score=0.0) for poses in people[:first])]


def _motion_score(tube: Tube, motion: Motion, searched: np.ndarray) -> float:
    """How well the clip's motion fits this face's signing space.

    The space is weighted to unit length, as in a matched filter: a plain sum would favour the largest face, whose
    space holds everything, and a mean the smallest face near someone else's hands. Only what outruns the head
    counts, and a face that crosses or leaves the picture counts for less, so a passer-by scores little. So does a
    face that never stirs, however near to someone else's hands it hangs.
    """
    gap = int(np.diff(searched).max(initial=1))
    frames = np.arange(max(tube.frames[0] - gap + 1, 0), min(tube.frames[-1] + gap, len(motion.maps)))
    boxes = tube.boxes_at(frames)
    centres, side = (boxes[:, :2] + boxes[:, 2:]) / 2, long_side(tube.mean_box)
    xs, ys = motion.cell_centres
    total = 0.0
    for frame, box, (x, y) in zip(frames, boxes, centres, strict=True):
        speeds = motion.at(frame)
        head = speeds[motion.cells(as_box(box))]
        across = np.exp(-0.5 * ((xs - x) / (_SPACE_SIGMA_ACROSS * side)) ** 2, dtype=np.float32)
        down = np.exp(-0.5 * ((ys - y - _SPACE_BELOW * side) / (_SPACE_SIGMA_DOWN * side)) ** 2, dtype=np.float32)
        total += float(down @ np.maximum(speeds - _middle(head), 0) @ across)
    seen_share = np.isin(searched[(searched >= frames[0]) & (searched <= frames[-1])], tube.frames).mean()
    wandering = np.linalg.norm(centres.std(axis=0)) / side / _SWAY_FACES
    staying = len(frames) / len(motion.maps) / (1 + wandering**2)
    per_frame = total * np.prod(motion.cell_size) / (side * max(motion.frame_size) * len(motion.maps))
    return float(per_frame * np.sqrt(seen_share) * _aliveness(tube, motion) * staying)


def _aliveness(tube: Tube, motion: Motion) -> float:
    """Return 1 for a head that stirs, and less for a picture of one."""
    speed = np.median(_head_speeds(tube, motion)) * motion.frame_rate / long_side(tube.mean_box)
    return float(np.clip(speed / _ALIVE_FACES_PER_SECOND, _WEIGHT_OF_A_PICTURE, 1))


def _middle(values: np.ndarray) -> np.float32:
    return np.partition(values, values.size // 2, axis=None)[values.size // 2] if values.size else np.float32(0)


def _is_worn_by(tube: Tube, wearer: Tube, motion: Motion) -> bool:
    """Whether `tube` lies on the chest of a living face. It has the hands all around it, and would win."""
    frames = tube.frames[(tube.frames >= wearer.frames[0]) & (tube.frames <= wearer.frames[-1])]
    if tube is wearer or len(frames) < len(tube.frames) / 2:
        return False
    side = long_side(wearer.mean_box)
    shift = np.median(tube.boxes_at(frames) - wearer.boxes_at(frames), axis=0)
    across, down = np.divide(centre(as_box(shift)), side)
    on_chest = abs(across) < 0.9 and 1 < down < 3.8 and long_side(tube.mean_box) < 2.5 * side
    if not on_chest:
        return False
    # A portrait on the wall above the signer has the same geometry, but is stiller than the face below it.
    # The quiet moments are compared, when no hand is in front of either.
    upper, lower = (np.quantile(_head_speeds(each, motion), 0.25) for each in (wearer, tube))
    return bool(upper > 0.2 * lower)


def _head_speeds(tube: Tube, motion: Motion) -> list[np.float32]:
    frames = tube.span[::_SPEED_STRIDE]
    inner = (motion.cells(grown(as_box(box), 0.7)) for box in tube.boxes_at(frames))
    return [_middle(motion.at(frame)[cells]) for frame, cells in zip(frames, inner, strict=True)]
