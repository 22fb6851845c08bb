"""The signer is told from bystanders by their hands, and the choice and its doubts do not depend on what is kept."""

from functools import cache

import numpy as np
import people
import pytest
from builders import prepare_one, write_video
from corpora import write_text

import signreel
from signreel.vision.boxes import centre, contains
from signreel.vision.landmarks.points import HANDS, NOSE, PARTS, SHOULDERS

WAYS = {"defaults": {}, "fps 10": {"fps": 10}, "landmarks": {"keep": "landmarks"}}
WHO_DOUBTS = {"no_face", "face_seldom", "rival_tubes", "nobody_signs", "cut"}
INSET = (730, 300, 950, 530)
LEFT = (0, 0, 345, 480)


# The landmarks of these clips are tested at 10 frames a second too, so one run at that rate serves both tests.
TRACKED = {"inset", "waving-bystander", "blurred-face", "blurred-beside-bystander", "drifting"}


@cache
def prepared(data, name, way):
    settings = WAYS[way]
    if way == "fps 10" and name in TRACKED:
        settings = settings | {"keep": "frames,motion,landmarks"}
    return prepare_one(data / f"failing/people/{name}.mp4", **settings)


def lies_in(box, points):
    points = points[~np.isnan(points[..., 0])][:, :2]
    return bool(((points >= box[:2]) & (points <= box[2:])).all())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("name", "place", "doubts"),
    [
        ("inset", INSET, set()),
        ("waving-bystander", LEFT, {"rival_tubes"}),
        ("blurred-face", (260, 50, 360, 160), set()),
        ("blurred-beside-bystander", LEFT, set()),
        ("drifting", (200, 80, 400, 160), set()),
        ("handheld-still", (270, 320, 350, 400), set()),
    ],
)
def test_the_signer_is_chosen_with_only_the_doubts_that_are_due(data, name, place, doubts, way):
    clip = prepared(data, name, way)
    assert contains(place, centre(clip.face_box))
    assert WHO_DOUBTS.intersection(clip.doubts) == doubts


@pytest.mark.parametrize("way", WAYS)
def test_a_held_letter_on_a_handheld_camera_has_no_doubt(data, way):
    assert prepared(data, "handheld-still", way).doubts == []


@pytest.mark.parametrize("way", WAYS)
def test_people_who_only_move_their_heads_do_not_sign(data, way):
    assert "nobody_signs" in prepared(data, "nobody-signs", way).doubts


@pytest.mark.parametrize("way", ["landmarks", "fps 10"])
@pytest.mark.parametrize(
    ("name", "place"), [("inset", INSET), ("waving-bystander", LEFT), ("blurred-beside-bystander", LEFT)]
)
def test_every_part_is_the_signers_own(data, name, place, way):
    found = prepared(data, name, way).landmarks
    assert found.found("body").all()
    assert found.found("right_hand").mean() > 0.5
    assert lies_in(place, found.body[:, [NOSE, *SHOULDERS]])
    assert lies_in(place, found.face)
    for hand in HANDS:
        assert lies_in(place, found[hand][:, 0])


@pytest.mark.parametrize("way", ["landmarks", "fps 10"])
@pytest.mark.parametrize("name", ["blurred-face", "drifting"])
def test_the_body_is_in_every_frame_and_the_hands_in_most(data, name, way):
    found = prepared(data, name, way).landmarks
    assert found.found("body").all()
    assert min(found.found(hand).mean() for hand in HANDS) > 0.7


@pytest.fixture(scope="module")
def take(data):
    path = data / "signers/sister.mkv"
    return people.take_of(prepare_one(path, keep="landmarks", fps=12), path)


@pytest.mark.stack  # the clips above show the same troubles with one signer
@pytest.mark.parametrize("kind", people.HARDER)
def test_another_signer_is_followed_in_harder_footage(data, take, tmp_path, kind):
    harder = people.HARDER[kind](take, data, np.random.default_rng(0))
    video = write_video(tmp_path / "a.mp4", harder.frames, rate=12, options={"preset": "veryfast"})
    counts = people.tally(prepare_one(video, keep="landmarks"), harder)
    assert (counts["right"], counts["doubted"]) == (1, 0)
    assert counts["hands"] > 0.6 * counts["plain_hands"]


def test_someone_at_rest_does_not_sign_and_one_brief_sign_is_enough(data, tmp_path):
    frames = people.frames_of(data / "signers/no.mkv")[::3, ::2, ::2]
    resting = people.to_and_fro(frames[:2], 150)
    assert prepare_one(write_video(tmp_path / "rest.mp4", resting[:20], rate=10)).doubts == ["nobody_signs"]
    brief = np.concatenate([resting[:20], frames, resting])
    assert "nobody_signs" not in prepare_one(write_video(tmp_path / "brief.mp4", brief, rate=10)).doubts


def test_a_cut_is_doubted_with_landmarks_alone(data, tmp_path):
    shots = [people.frames_of(data / f"signers/{name}.mkv")[22:30] for name in ("book", "no")]
    assert "cut" in prepare_one(write_video(tmp_path / "a.mp4", np.concatenate(shots)), keep="landmarks").doubts


def test_reruns_other_views_and_recrop_give_the_same_signer_and_doubts(data, tmp_path):
    table = write_text(
        tmp_path / "clips.csv", "id,path,start,end", f"a,{data}/failing/people/waving-bystander.mp4,0.4,1"
    )
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "a,0,0,99,99")
    signreel.prepare(table, tmp_path / "fresh", keep="landmarks", fps=10)
    (fresh,) = signreel.load(tmp_path / "fresh")
    for name, view in (("from-tubes", "signer"), ("from-nothing", "whole")):
        signreel.prepare(table, tmp_path / name, keep="frames", view=view, fps=10)
        signreel.recrop(tmp_path / name, boxes, tmp_path / f"{name}-recropped", keep="frames,landmarks")
        signreel.prepare(table, tmp_path / name, keep="frames,landmarks", view=view, fps=10)
        for out in (name, f"{name}-recropped"):
            (clip,) = signreel.load(tmp_path / out)
            assert WHO_DOUBTS.intersection(clip.doubts) == {"rival_tubes"}
            for part in PARTS:
                np.testing.assert_array_equal(clip.landmarks[part], fresh.landmarks[part])
