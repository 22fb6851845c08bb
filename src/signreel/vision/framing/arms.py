"""Put a box around each hand by the body's own arms, which costs nothing once the body has been measured."""

from dataclasses import dataclass

import numpy as np

from signreel.vision.boxes import Box, around, centre
from signreel.vision.landmarks.body import knuckles, sees_wrist, waist
from signreel.vision.landmarks.points import ARMS, ELBOWS, WRISTS
from signreel.vision.landmarks.poses import Poses

_HAND_CENTRE = 1.45  # a hand's middle is this many times as far from the wrist as its knuckles are
_HAND_SIDE_FACES = 1.8  # a box of this side holds the fingertips of 99% of the hands that the body network places
_HANGING_SINE = 0.5  # a forearm hangs if it slopes down more steeply than this


@dataclass(frozen=True)
class Hand:
    """This is a hand as the body network places it in one frame."""

    arm: int  # LEFT or RIGHT
    box: Box
    is_raised: bool  # whether its middle is above the waist
    hangs: bool  # whether its forearm points downwards


def hands_of(body: np.ndarray, face_side: float) -> list[Hand]:
    """Return the hands of a body whose wrists are visible."""
    hand_side = _HAND_SIDE_FACES * face_side
    hands = []
    for arm in ARMS:
        if not sees_wrist(body, arm):
            continue
        wrist = body[WRISTS[arm], :2]
        x, y = wrist + _HAND_CENTRE * (knuckles(body, arm) - wrist)
        forearm_dx, forearm_dy = wrist - body[ELBOWS[arm], :2]
        hangs = forearm_dy > _HANGING_SINE * np.hypot(forearm_dx, forearm_dy)
        hands.append(Hand(arm, around((x, y), hand_side, hand_side), is_raised=y < waist(body), hangs=hangs))
    return hands


def raised_hands(people: list[Poses]) -> list[Hand]:
    """Return the hands that are above the waist, in the frames that these poses have measured so far.

    One frame's waist may be placed too low, as when a blurred arm drops. The view goes by the median, so this does too.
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
