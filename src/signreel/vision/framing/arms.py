"""Estimate a box around each hand from the body's arm points, which costs nothing once the body has been measured.

A body is an array of the points that the body network found in one frame, as `landmarks/body.py` describes.
"""

from dataclasses import dataclass

import numpy as np

from signreel.vision.boxes import Box, around, centre
from signreel.vision.landmarks.body import knuckles, sees_wrist, waist
from signreel.vision.landmarks.points import ARMS, ELBOWS, WRISTS
from signreel.vision.landmarks.poses import Poses

_CENTRE_IN_KNUCKLE_DISTANCES = 1.45  # a hand's middle is this many times as far from the wrist as its knuckles are
_HAND_SIDE_FACES = 1.8  # a box of this many face sides contains the fingertips of 99% of hands
_HANGING_SINE = 0.5  # a forearm hangs if the sine of its downward slope is greater than this


@dataclass(frozen=True)
class Hand:
    """A hand as the body network places it in one frame."""

    arm: int  # LEFT or RIGHT
    box: Box
    is_raised: bool  # whether its middle is above the waist
    hangs: bool  # whether its forearm points downwards


def hands_of(body: np.ndarray, face_side: float) -> list[Hand]:
    """Return each hand of a body, unless its wrist is not visible."""
    hand_side = _HAND_SIDE_FACES * face_side
    hands = []
    for arm in ARMS:
        if not sees_wrist(body, arm):
            continue
        wrist = body[WRISTS[arm], :2]
        x, y = wrist + _CENTRE_IN_KNUCKLE_DISTANCES * (knuckles(body, arm) - wrist)
        forearm_dx, forearm_dy = wrist - body[ELBOWS[arm], :2]
        hangs = forearm_dy > _HANGING_SINE * np.hypot(forearm_dx, forearm_dy)
        hands.append(Hand(arm, around((x, y), hand_side, hand_side), is_raised=y < waist(body), hangs=hangs))
    return hands


def raised_hands(people: list[Poses]) -> list[Hand]:
    """Return the hands that are above the waist, in the frames in which these people have been measured so far.

    The waist may be estimated too low in one frame, as when a blurred arm drops. So a hand must also be above the
    median waist, which `signer_view.py` also uses.
    """
    raised = []
    for poses in people:
        if not poses.bodies:
            continue
        usual_waist = np.median([waist(body) for body in poses.bodies])
        for body in poses.bodies:
            for hand in hands_of(body, poses.face_side):
                if hand.is_raised and centre(hand.box)[1] < usual_waist:
                    raised.append(hand)
    return raised
