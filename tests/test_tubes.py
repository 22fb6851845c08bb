from types import SimpleNamespace

import numpy as np
import pytest

from signreel.vision.boxes import around, centre
from signreel.vision.framing import frame_signer, share_outside
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion, SpeedMap
from signreel.vision.published import paper_tubes, released_tubes
from signreel.vision.signer import find_tubes
from signreel.vision.tubes import link, signer_tubes

SIGNER = around((300, 120), 70, 70)
HAND = around((230, 200), 60, 60)
SIGNING = [(SIGNER, 0.3), (HAND, 6)]
FRAME = (0, 0, 640, 480)


def box_in(frame, box):
    return box(frame) if callable(box) else box


def motion(*parts, frames=30):
    """Each part is (box or function of the frame number, speed), in a 640×480 clip."""
    maps = []
    for index in range(frames):
        speeds = np.zeros((120, 160), np.float32)
        for box, speed in parts:
            x0, y0, x1, y1 = (max(round(value / 4), 0) for value in box_in(index, box))
            speeds[y0:y1, x0:x1] = speed
        maps.append(SpeedMap.of(speeds))
    return Motion(maps, (640, 480), 25)


def seen(*boxes, frames=30):
    return {
        index: np.array([box_in(index, box) for box in boxes], float).reshape(-1, 4) for index in range(0, frames, 5)
    }


def framed(detections, moving):
    """Where no body can be found, so that motion decides."""
    network = SimpleNamespace(body=lambda *_: None)
    frames = dict.fromkeys(range(len(moving.maps)), SimpleNamespace(rgb=lambda: None))
    tubes = signer_tubes(find_tubes(detections, moving))
    return frame_signer([Poses(network, frames, tube) for tube in tubes], moving, FRAME)


def test_boxes_are_interpolated_across_a_gap():
    first = np.array([[0.0, 0, 50, 50]])
    last = np.array([[10.0, 0, 60, 50]])
    (tube,) = link({0: first, 5: np.empty((0, 4)), 10: last}, 0.2)
    assert tube.boxes_at(np.array([4, 12])).tolist() == [[4, 0, 54, 50], [10, 0, 60, 50]]
    assert tube.mean_box == (5, 0, 55, 50)


@pytest.mark.parametrize(("first_match", "taken"), [(False, 1), (True, 10)])
def test_a_tube_takes_the_best_box_or_the_first(first_match, taken):
    detections = {0: np.array([[0.0, 0, 50, 50]]), 3: np.array([[10.0, 0, 60, 50], [1, 0, 51, 50]])}
    continued, started = link(detections, 0.5, first_match=first_match)
    assert continued.boxes[:, 0].tolist() == [0, taken]
    assert started.frames.tolist() == [3]


@pytest.mark.parametrize(
    ("rival", "speed"),
    [
        pytest.param(around((90, 130), 140, 140), 0, id="larger still face beside the hand"),
        pytest.param(around((300, 250), 80, 80), 0.3, id="print on the chest"),
        pytest.param(around((300, 20), 50, 50), 0, id="portrait overhead"),
        pytest.param(around((200, 150), 30, 30), 0, id="small photo behind the hand"),
        pytest.param(lambda index: around((640 - 8 * index, 200), 120, 120), 8, id="passer-by"),
    ],
)
def test_the_signer_wins(rival, speed):
    tubes = find_tubes(seen(rival, SIGNER), motion((rival, speed), *SIGNING))
    assert tubes[0].mean_box == pytest.approx(SIGNER)


def test_one_stray_detection_is_no_face():
    assert find_tubes({**seen(frames=60), 10: np.array([HAND])}, motion(*SIGNING, frames=60)) == []


def test_paper_scores_the_mean_flow_in_three_times_the_box():
    face = (200, 200, 240, 240)
    (tube,) = paper_tubes(seen(face), motion((face, 9), ((0, 0, 150, 480), 9)))
    assert tube.score == pytest.approx(1)


def test_released_sums_over_detections_counts_zero_outside_and_drops_odd_shapes():
    corner, tall = (0, 0, 40, 40), (300, 100, 340, 190)
    (tube,) = released_tubes(seen(corner, tall), motion(((0, 0, 640, 480), 1)))
    assert tube.score == pytest.approx(6 * (100 / 160) ** 2)


def test_the_signer_view_is_a_snug_square_around_face_and_hand():
    moving = motion(*SIGNING)
    x0, y0, x1, y1 = framed(seen(SIGNER), moving)
    assert x1 - x0 == y1 - y0 == 210
    assert x0 <= HAND[0]
    assert y0 <= SIGNER[1]
    assert x1 >= SIGNER[2]
    assert y1 >= HAND[3]


def test_one_wide_sign_in_a_long_clip_stays_in_view():
    moving = motion(*SIGNING, (lambda index: (490, 150, 550, 210) if 300 <= index < 315 else (0,) * 4, 6), frames=750)
    assert framed(seen(SIGNER, frames=750), moving)[2] >= 545


def test_a_signer_who_jumps_at_a_cut_stays_in_view():
    def jumping(box):
        return lambda index: np.add(box, (0, 0, 0, 0) if index < 15 else (290, 0, 290, 0))

    moving = motion((jumping(SIGNER), 0.3), (jumping(HAND), 6))
    x0, _, x1, _ = framed(seen(jumping(SIGNER)), moving)
    assert x0 <= HAND[0]
    assert x1 >= SIGNER[2] + 290


def test_without_a_face_the_view_frames_the_motion_or_else_everything():
    assert centre(frame_signer([], motion((HAND, 6)), FRAME)) == pytest.approx(centre(HAND), abs=4)
    assert frame_signer([], motion(), FRAME) == (0, -80, 640, 560)


def test_share_of_motion_outside_a_box():
    moving = motion(((100, 100, 160, 160), 6), ((500, 100, 560, 160), 6))
    assert share_outside((0, 0, 320, 480), moving, None, FRAME) == pytest.approx(0.5)
