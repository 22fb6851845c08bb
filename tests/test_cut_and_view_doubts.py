"""`cut`, `motion_outside` and `hand_outside` fall on the clips that have those faults, and on no sound clip."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from builders import motion_of, prepare_one, shifted, texture, write_video
from handheld import filmed_by_hand

from signreel.media.video import VideoReader
from signreel.vision.boxes import centre, whole_frame
from signreel.vision.framing import raised_hands, share_outside
from signreel.vision.landmarks.body import waist
from signreel.vision.landmarks.points import SHOULDERS, WRISTS
from signreel.vision.shots import has_cut

FACE = (140, 40, 180, 80)
VIEW = (90, 20, 230, 160)


def figure(*, arms_up=False, hand_at_cheek=False, x=0, seed=1):
    """A grey picture of 320×240: a head at FACE and a dark trunk before a patterned wall, with bright arms or none."""
    picture = 100 + cv2.resize(texture(60, 80), (320, 240)) // 2
    picture[80:, 110 + x : 210 + x] = 20
    picture[30:80, 140 + x : 180 + x] = cv2.resize(texture(16, 16, seed), (40, 50))
    if arms_up:
        picture[100:170, 100 + x : 220 + x] = 240
    if hand_at_cheek:
        picture[40:90, 130 + x : 156 + x] = 250
    return picture


def frames_of(path):
    return [frame.rgb() for frame in VideoReader(str(path)).read()]


BLACK = np.zeros((240, 320), np.uint8)
SOUND = {
    "arms that drop": [figure(arms_up=True)] * 6 + [figure()] * 6,
    "a hand that comes to the cheek": [figure()] * 6 + [figure(arms_up=True, hand_at_cheek=True)] * 6,
    "a black last frame": [figure()] * 11 + [BLACK],
    "a white first frame": [BLACK + 255] + [figure()] * 11,
    "a jerk of the camera": [figure()] * 6 + [shifted(figure(), 9, -6)] * 6,
    "a step in exposure": [figure()] * 6 + [figure() // 2] * 6,
    "a fade": [figure()] * 9 + [figure() // 2, figure() // 8, BLACK],
    "repeated frames": [figure(x=12 * (index // 6)) for index in range(30)],
    "two frames": [figure(), figure(x=15, arms_up=True)],
}
CUTS = {
    "to another signer": [figure()] * 6 + [figure(seed=2, x=8, arms_up=True)] * 6,
    "to another take": [figure()] * 6 + [figure(x=15, arms_up=True)] * 6,
    "across a black frame": [figure()] * 6 + [BLACK] + [figure(x=15, arms_up=True)] * 6,
    "to black for half the clip": [figure()] * 6 + [BLACK] * 6,
    "and back again": [figure()] * 5 + [figure(x=15, arms_up=True)] * 2 + [figure()] * 5,
}


@pytest.mark.parametrize("name", [*SOUND, *CUTS])
def test_a_cut_is_told_from_other_sudden_changes(name):
    rate = 60 if name == "repeated frames" else 10
    assert has_cut(motion_of((SOUND | CUTS)[name], rate=rate), FACE) == (name in CUTS)


@pytest.mark.parametrize("fps", [None, 10])
def test_a_cut_between_two_takes_of_one_signer_is_a_doubt(data, tmp_path, fps):
    first, second = (frames_of(data / f"signers/{name}.mkv") for name in ("school", "walk"))
    spliced = write_video(tmp_path / "a.mp4", first[12:30] + second[30:48], rate=30, options={"preset": "ultrafast"})
    assert "cut" in prepare_one(spliced, fps=fps).doubts


@pytest.mark.parametrize(("seed", "fps"), [(1, None), (12, None), (6, 10)])
def test_shake_with_roll_and_parallax_raises_no_doubt(data, tmp_path, seed, fps):
    face = np.array(json.loads((data / "fingertips.json").read_text())["milk.mkv"]["face"], float)
    scene = np.dstack([texture(200, 200)] * 3)
    frames = list(filmed_by_hand(frames_of(data / "signers/milk.mkv")[30], face, scene, seed))
    video = write_video(tmp_path / "a.mp4", frames, rate=30, options={"preset": "ultrafast"})
    assert prepare_one(video, fps=fps).doubts == []


@pytest.mark.parametrize(("has_gesture", "share"), [(False, 0), (True, 1)])
def test_a_gesture_outside_the_view_counts_and_shake_does_not(has_gesture, share):
    frames = []
    for index, (dx, dy) in enumerate(np.random.default_rng(0).normal(0, 0.5, (25, 2))):
        frame = shifted(figure(), dx, dy)
        frame[:, :30] = shifted(texture(240, 30, seed=3), 3 * dx, 3 * dy)  # near the camera
        if has_gesture:
            frame[10 + 8 * index :][:30, 260:290] = texture(30, 30, seed=4)
        frames.append(frame)
    assert share_outside(VIEW, motion_of(frames), FACE, whole_frame((320, 240))) == pytest.approx(share, abs=0.05)


def beside_a_moving_thing(frames):
    widened = [np.pad(frame, ((0, 0), (0, 240), (0, 0)), constant_values=90) for frame in frames]
    for index, frame in enumerate(widened):
        frame[10 + 8 * index :][:120, -180:-60] = texture(120, 120)[..., None]
    return widened


def test_other_motion_is_a_doubt_only_if_nobody_in_the_view_is_seen_to_sign(data, tmp_path):
    frames = frames_of(data / "signers/milk.mkv")
    signing = write_video(tmp_path / "signing.mp4", beside_a_moving_thing(frames[20:40]), rate=30)
    resting = write_video(tmp_path / "resting.mp4", beside_a_moving_thing(frames[:1] * 20), rate=30)
    assert prepare_one(signing).doubts == []
    assert "motion_outside" in prepare_one(resting).doubts


@pytest.mark.parametrize("fps", [None, 10])
def test_hands_that_sign_below_the_face_view_are_a_doubt(data, fps):
    assert prepare_one(data / "signers/walk.mkv", view="face", fps=fps).doubts == ["hand_outside", "motion_outside"]


def test_a_dropping_hand_is_not_raised_by_one_frame_with_a_low_waist():
    def body(shoulder_y, hand_y):
        points = np.tile([100.0, hand_y, 0, 0], (33, 1))
        points[SHOULDERS, :2] = (60, shoulder_y), (140, shoulder_y)
        points[WRISTS[0], 3] = 1
        return points

    signing = body(100, 120)
    dropping = body(130, waist(signing) + 15)
    assert len(raised_hands([SimpleNamespace(bodies=[dropping], face_side=40)])) == 1
    hands = raised_hands([SimpleNamespace(bodies=[signing, signing, dropping], face_side=40)])
    assert [centre(hand.box)[1] for hand in hands] == pytest.approx([120, 120])
