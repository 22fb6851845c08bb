"""Made-up sightings become the rows that a person would expect."""

from itertools import pairwise

import numpy as np
import pytest

from signreel.options import SegmentOptions
from signreel.segmenting.appearances import find_appearances
from signreel.segmenting.following import _Probe
from signreel.segmenting.segments import Segmenter
from signreel.segmenting.sightings import PROBE_SECONDS, Observations, Sighting, Transition
from signreel.vision.hands import SeenHand

FRAME_SIZE = (1280, 720)
LEFT = (300, 100, 400, 200)
RIGHT = (900, 100, 1000, 200)


def sightings(face, start, end, signing=(), holding=()):
    """Return a person who is seen from `start` to `end`, and who signs, or holds a hand up still, in some spans."""
    left, top, right, bottom = face
    reach = (left - 130, top - 50, right + 130, bottom + 350)
    seen = []
    for seconds in np.arange(start, end, PROBE_SECONDS).tolist():
        speed = 2 if any(since <= seconds < until for since, until in signing) else 0
        is_raised = speed or any(since <= seconds < until for since, until in holding)
        hand = SeenHand(drop=0.2, speed=speed, is_held_up=True) if is_raised else None
        seen.append(Sighting(seconds, face, reach, hand, [speed] * 3))
    return seen


def segments_of(*spans, transitions=(), seconds=60, longest=20):
    observed = [Observations(FRAME_SIZE, seen, list(transitions)) for seen in spans]
    return (
        Segmenter(find_appearances(observed, seconds), FRAME_SIZE, seconds)
        .by_pauses(SegmentOptions.min_seconds, longest)
        .segments
    )


def times_of(segments):
    return [(segment.start, segment.end) for segment in segments]


def test_a_long_pause_ends_a_row_and_a_short_one_does_not():
    found = segments_of(sightings(LEFT, 0, 30, signing=[(2, 6), (6.5, 10), (14, 20)]))
    np.testing.assert_allclose(times_of(found), [(2, 10), (14, 20)], atol=PROBE_SECONDS)


def test_long_signing_is_parted_in_its_pauses():
    pauses = [(6, 6.5), (13, 13.5)]
    found = segments_of(sightings(LEFT, 0, 20, signing=[(0, 6), (6.5, 13), (13.5, 20)]), longest=8)
    for (earlier, later), (start, end) in zip(pairwise(found), pauses, strict=True):
        assert start <= earlier.end == later.start <= end


def test_signing_that_never_pauses_is_parted_all_the_same_and_none_is_lost():
    found = segments_of(sightings(LEFT, 0, 60, signing=[(0, 60)]), longest=8)
    assert all(SegmentOptions.min_seconds <= segment.end - segment.start <= 8.001 for segment in found)
    assert sum(segment.end - segment.start for segment in found) == pytest.approx(60)


def test_a_hand_that_is_raised_held_and_lowered_is_a_sign():
    seen = sightings(LEFT, 0, 3, holding=[(1, 1.75)])
    for sighting in seen:
        if sighting.seconds in (0.75, 1.75):  # the hand is on its way, and too blurred to be found
            sighting.speeds = [2] * 3
    np.testing.assert_allclose(times_of(segments_of(seen, seconds=3)), [(1, 1.75)], atol=PROBE_SECONDS)


def test_a_chin_on_a_hand_and_one_scratch_are_not_signing():
    assert segments_of(sightings(LEFT, 0, 60, holding=[(0, 30)], signing=[(45, 46)])) == []


def test_folded_hands_are_not_signing_though_something_moves_beside_them():
    seen = sightings(LEFT, 0, 10, signing=[(0, 10)])
    for sighting in seen:
        sighting.hand = SeenHand(drop=0.75, speed=0.05, is_held_up=True)
    assert segments_of(seen, seconds=10) == []


def test_only_a_transition_in_the_signers_own_picture_ends_their_row():
    both = sightings(LEFT, 0, 12, signing=[(0, 12)]) + sightings(RIGHT, 0, 12, signing=[(0, 12)])
    found = segments_of(both, transitions=[Transition(5.1, 5.9, LEFT)], seconds=12)
    assert [(segment.person, segment.start, segment.end) for segment in found] == [
        (1, 0, 5.1),
        (2, 0, 12),
        (1, 5.9, 12),
    ]


def test_spans_that_overlap_give_what_one_would():
    signing = [(50, 68)]
    whole = segments_of(sightings(LEFT, 0, 120, signing), seconds=120)
    assert len(whole) == 1
    assert segments_of(sightings(LEFT, 0, 60, signing), sightings(LEFT, 56, 120, signing), seconds=120) == whole


def test_a_body_that_is_found_under_two_faces_is_one_person():
    real, beside, hidden = (sightings(face, 0, 0.1)[0] for face in (LEFT, (220, 160, 320, 260), RIGHT))
    nose = (350, 150)
    probe = _Probe(None, 0, [(beside, nose), (real, nose), (hidden, (890, 150))], [])
    assert probe.sightings == [real, hidden]


def test_a_box_leaves_out_the_face_of_someone_close_by():
    (segment,) = segments_of(sightings(LEFT, 0, 5, signing=[(0, 5)]) + sightings((450, 100, 550, 200), 0, 5))
    assert LEFT[2] <= segment.box[2] < 450
