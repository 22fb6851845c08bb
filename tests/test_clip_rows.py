import cv2
import numpy as np
import pytest
from builders import difference, drawn, moving_patch, prepare_one, prepare_row, signer_frames, write_frames, write_video

from signreel.errors import ClipRejected
from signreel.media.video import VideoReader
from signreel.stages import frames as frames_stage
from signreel.stages.faces import NeedsFallback
from signreel.vision.boxes import overlaps
from signreel.vision.detect import BlazeFace


@pytest.fixture(scope="module")
def signer(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("signer"), signer_frames())


@pytest.fixture(scope="module")
def faceless(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("faceless"), moving_patch(10, (320, 240), start=(220, 150), step=3))


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"view": "signer", "size": 96}, (96, 96)),
        ({"view": "face"}, (224, 224)),
        ({"view": "face-scale"}, (193, 258)),
        ({"view": "whole"}, (168, 224)),
        ({"view": "native"}, (360, 480)),
        ({"view": "face", "preset": "paper"}, (224, 224)),
        ({"view": "face-scale", "preset": "released"}, (224, 288)),
        ({"view": "whole", "preset": "released"}, (224, 288)),
        ({"view": "signer", "preset": "released"}, (224, 224)),
    ],
)
def test_frames_are_the_view_box_of_the_original(signer, settings, shape):
    clip = prepare_one(signer, **settings)
    assert (clip.frames.shape, clip.frames.dtype) == ((12, *shape, 3), np.uint8)
    assert (clip.prior.shape, clip.prior.dtype) == ((12, round(shape[0] / 4), round(shape[1] / 4)), np.float32)
    assert overlaps(np.array(clip.face_box), drawn().face_boxes[0])[0, 0] > 0.6
    x0, y0, x1, y1 = np.add(clip.view_box, 500).astype(int)
    region = np.pad(signer_frames()[5], ((500, 500), (500, 500), (0, 0)))[y0:y1, x0:x1]
    assert difference(clip.frames[5], cv2.resize(region, shape[::-1], interpolation=cv2.INTER_AREA)) < 3


def test_png_frames_are_exact(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    clip = prepare_one(video, view="native", image_format="png")
    np.testing.assert_array_equal(clip.frames, [frame.rgb() for frame in VideoReader(str(video)).read()])


def test_with_no_face_the_signer_view_frames_the_motion_and_says_so(faceless):
    clip = prepare_one(faceless)
    assert (clip.face_origin, clip.face_box, clip.tubes, clip.doubts) == ("none", None, [], ["no_face"])
    x0, y0, x1, y1 = clip.view_box
    assert (x0 <= 220, y0 <= 150, x1 >= 271, y1 >= 174, x1 - x0 < 160) == (True,) * 5


def test_the_prior_lies_on_what_moves_in_the_frames(faceless):
    clip = prepare_one(faceless)
    x0, y0, x1, _ = clip.view_box
    rows, columns = np.nonzero(clip.prior[4] > 1.5)
    centre = (np.array([columns.mean(), rows.mean()]) + 0.5) * (x1 - x0) / 56 + (x0, y0)
    np.testing.assert_allclose(centre, (244, 162), atol=3)


def test_with_no_face_the_face_view_waits_for_the_fallback(faceless):
    with pytest.raises(NeedsFallback) as waiting:
        prepare_row(faceless, view="face")
    assert waiting.value.frame_size == (320, 240)
    clip = prepare_one(faceless, view="face", fallback_face=(40, 40, 80, 80))
    assert (clip.face_origin, clip.view_box) == ("fallback", (0, 0, 120, 120))
    assert clip.doubts == ["no_face", "motion_outside"]


def test_two_signers_are_rivals(tmp_path):
    frames = np.concatenate([signer_frames()[:, :, 100:380]] * 2, axis=2)
    assert "rival_tubes" in prepare_one(write_frames(tmp_path, frames)).doubts


def test_a_face_seen_seldom_is_doubtful(tmp_path):
    frames = [*signer_frames(), *signer_frames()[::-1], *np.zeros((64, 360, 480, 3), np.uint8)]
    assert "face_seldom" in prepare_one(write_video(tmp_path / "a.mp4", frames)).doubts


def test_one_frame_is_a_clip(tmp_path):
    clip = prepare_one(write_frames(tmp_path, signer_frames()[:1]))
    assert (clip.num_frames, clip.face_origin, clip.prior.max()) == (1, "detected", 0)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2)])
def test_absurdly_thin_frames_are_no_crash(tmp_path, shape):
    frames = np.random.default_rng(0).integers(0, 255, (3, *shape, 3), np.uint8)
    assert prepare_one(write_frames(tmp_path, frames)).frames.shape == (3, 224, 224, 3)


def test_a_clip_past_the_byte_limit_is_rejected(signer, monkeypatch):
    monkeypatch.setattr(frames_stage, "MAX_CLIP_BYTES", 20_000)
    with pytest.raises(ClipRejected, match="too_large"):
        prepare_row(signer)


@pytest.mark.parametrize(
    ("preset", "count", "searched"),
    [
        ("paper", 12, [0, 5, 10]),
        ("released", 12, [0, 3, 6, 9]),
        ("released", 5, [0, 2, 4]),
        (None, 38, [0, 12, 24, 36]),
        (None, 15, [0, 7, 14]),
        (None, 12, [0, 11]),
    ],
)
def test_which_frames_are_searched_for_faces(tmp_path, monkeypatch, preset, count, searched):
    monkeypatch.setattr(BlazeFace, "detect", lambda *_: np.array([[30.0, 20, 60, 50]]))
    assert prepare_one(write_frames(tmp_path, moving_patch(count)), preset=preset).tubes[0].frames.tolist() == searched


def test_a_brief_clip_that_starts_with_no_face_is_searched_in_its_middle_too(tmp_path, monkeypatch):
    frames = moving_patch(11).copy()
    frames[0] = frames[-1] = 0
    face = np.array([[30.0, 20, 60, 50]])
    monkeypatch.setattr(BlazeFace, "detect", lambda _, rgb: face if rgb.any() else face[:0])
    assert prepare_one(write_frames(tmp_path, frames)).tubes[0].frames.tolist() == [5]
