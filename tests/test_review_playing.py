"""Every kind of set plays in `review`, with its overlays and its original."""

import shutil
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from builders import difference, made_once, moving_patch, write_video
from column_sets import short_signing
from review_server import copy_of_lab, reviewing

import signreel
from signreel import storage

RELEASED = Path(__file__).with_name("released_sets")


@pytest.fixture
def made(tmp_path_factory, tmp_path):
    return copy_of_lab(tmp_path_factory, tmp_path)


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A set of one clip in H.264, with every column and an odd size."""
    source = short_signing(tmp_path_factory)
    options = {"keep": "frames,motion,landmarks,crops", "image_format": "h264", "size": 97, "split": "train"}
    return made_once(tmp_path_factory, "review-rich", lambda out: signreel.prepare(source, out, workers=1, **options))


def test_stored_jpegs_are_passed_on_and_a_long_clip_comes_in_parts(made):
    clip = signreel.load(made)["=sum"]
    with reviewing(made) as client:
        preview = client.play("preview", id=clip.id)
        assert (preview["files"], preview["times"]) == (clip.encoded_frames[:300:2], clip.times[:300:2].tolist())
        assert (preview["seconds"], preview["is_partial"]) == (pytest.approx(16), True)
        assert client.play("frames", id=clip.id, start=384)["files"] == clip.encoded_frames[384:]
        client.ask("frames", answer=400, id=clip.id, start=400)


def test_h264_plays_frame_by_frame_with_its_motion_and_crops(rich, tmp_path):
    (clip,) = signreel.load(rich)
    with reviewing(rich, tmp_path / "t.csv") as client:
        details = client.ask("clip", id=clip.id)
        assert details["series"] == ["frames", "motion", "left_hand", "right_hand", "face"]
        assert (details["size"], details["times"]) == ([97, 97], clip.times.tolist())
        for series, stored in (("frames", clip.frames), ("right_hand", clip.crops["right_hand"].frames)):
            pictures = client.play("frames", id=clip.id, series=series, start=3)["pictures"]
            nearest = [np.argmin([difference(picture, frame) for frame in stored]) for picture in pictures[-3:]]
            assert (nearest, difference(pictures, stored[3:]) < 4) == ([11, 12, 13], True)
        assert client.play("preview", id=clip.id, side=32)["pictures"][0].shape == (32, 32, 3)
        motion = client.play("frames", id=clip.id, series="motion")["pictures"][-2][..., 0]
        assert np.corrcoef(motion.ravel(), clip.prior[-2].ravel())[0, 1] > 0.95


def test_overlays_lie_on_the_shown_picture(rich, tmp_path):
    (clip,) = signreel.load(rich)
    corner, far_corner = np.reshape(clip.view_box, (2, 2))

    def in_original(fractions):
        return np.reshape(fractions, (-1, 2)) * (far_corner - corner) + corner

    with reviewing(rich, tmp_path / "t.csv") as client:
        overlay = client.ask("overlay", id=clip.id, start=13)
        limbs = client.ask("set")["limbs"]
        view_box = client.ask("clip", id=clip.id)["original"]["view_box"]
    skeleton = {part: frames[0] for part, frames in overlay["skeleton"].items()}
    assert in_original(skeleton["right_hand"]) == pytest.approx(clip.landmarks.right_hand[13, :, :2], abs=0.1)
    lips = in_original(skeleton["face"])[limbs["face"][0]]
    assert lips == pytest.approx(clip.landmarks.face[13, [61, 146], :2], abs=0.1)
    boxes = {track["kind"]: track["frames"][0] for track in overlay["boxes"]}
    assert in_original(boxes["signer"]).ravel() == pytest.approx(clip.tubes[0].box_at(13), abs=0.1)
    assert in_original(boxes["face"]).ravel() == pytest.approx(clip.crops["face"].boxes[13], abs=0.1)
    assert np.multiply(view_box, [clip.width, clip.height] * 2) == pytest.approx(clip.view_box, abs=0.1)


def test_the_command_spares_a_set_with_fewer_parts_of_the_landmarks(rich, tmp_path):
    signreel.curate(rich, tmp_path / "set", keep="landmarks")
    signreel.curate(tmp_path / "set", tmp_path / "set-reviewed", landmark_parts="hands")
    with reviewing(tmp_path / "set") as client:
        assert f" {tmp_path}/set-reviewed-2 " in client.ask("state")["command"]


@pytest.mark.parametrize("keep", ["landmarks", "motion", "crops"])
def test_a_set_without_frames_plays_what_it_has(rich, tmp_path, keep):
    signreel.curate(rich, tmp_path / "set", keep=keep)
    with reviewing(tmp_path / "set") as client:
        (clip_id,) = client.ids()
        preview = client.play("preview", id=clip_id)
        assert len(client.play("frames", id=clip_id)["times"]) == len(client.ask("clip", id=clip_id)["times"]) == 14
    if keep != "landmarks":
        assert len(preview["pictures"]) == len(preview["times"]) > 4
        return
    assert (preview["files"], len(preview["skeleton"]["body"])) == ([], len(preview["times"]))
    points = [point for part in ("face", "right_hand") for point in preview["skeleton"][part][-1]]
    assert 0 < min(points) < max(points) - 0.3 < 0.7


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "format-3", "spans-0.3.0", "own-names-0.4.0"])
def test_every_released_format_plays(tmp_path, name):
    with reviewing(RELEASED / name, tmp_path / "t.csv") as client:
        for sort in client.ask("set")["sorts"]:
            client.ask("clips", sort=sort)
        for clip in signreel.load(RELEASED / name):
            details = client.ask("clip", id=clip.id)
            assert difference(client.play("frames", id=clip.id)["pictures"], clip.frames) < 12
            assert client.play("preview", id=clip.id)["size"] == details["size"] == clip.view_size.tolist()
            for series in details["series"]:
                assert len(client.play("frames", id=clip.id, series=series)["pictures"]) == clip.num_frames
            client.ask("overlay", id=clip.id)


def test_a_set_in_an_object_store_plays_and_has_its_table_on_this_machine(made, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_data_dir", lambda name: tmp_path / "data")
    url = f"memory://{tmp_path.name}/set"
    for path in made.rglob("*.*"):
        if path.is_file():
            storage.write_bytes(f"{url}/{path.relative_to(made)}", path.read_bytes())
    with reviewing(url) as client:
        assert client.play("frames", id="007")["files"] == signreel.load(made)["007"].encoded_frames
        client.decide("007", drop="no")
    (table,) = (tmp_path / "data").glob("set-*.corrections.csv")
    assert "007,,,,no" in table.read_text()


def test_a_damaged_clip_fails_alone(made):
    clips = signreel.load(made)
    shard = made / clips.shards[0].file
    content = shard.read_bytes()
    frame = clips["007"].encoded_frames[0]
    shard.write_bytes(content.replace(frame, bytes(len(frame))))
    with reviewing(made) as client:
        assert "cannot be read" in client.ask("preview", answer=422, id="007")["error"]
        assert client.play("preview", id="go 2")["pictures"]


def test_the_original_shows_around_the_clip_while_it_is_the_same_file(tmp_path):
    frames = (
        moving_patch(150, size=(96, 64), start=(2, 20), step=0) // 4
        + np.arange(150, dtype=np.uint8)[:, None, None, None]
    )
    video = write_video(tmp_path / "corpus/a.mp4", frames)
    (tmp_path / "corpus/clips.csv").write_text("id,path,start,end\nspan,a.mp4,3,5\n")
    options = {"view": "whole", "size": 32, "keep": "frames", "image_format": "png", "workers": 1}
    signreel.prepare(tmp_path / "corpus/clips.csv", tmp_path / "set", **options)
    with reviewing(tmp_path / "set") as client:
        assert difference(client.play("frames", id="span")["pictures"], signreel.load(tmp_path / "set")[0].frames) < 4
        original = client.play("original", id="span")
        assert original["times"] == pytest.approx(np.arange(25, 150) / 25)
        assert (difference(original["pictures"], frames[25:]) < 4, original["is_partial"]) == (True, False)
        assert client.play("original", id="span", start=4)["times"][0] == 4

        write_video(video, frames[::-1])
        assert "no longer the one" in client.ask("original", answer=422, id="span")["error"]
        video.unlink()
        details = client.ask("clip", id="span")
        assert (details["original"], "no longer at" in details["no_original"]) == (None, True)


def test_a_swapped_background_never_shows_the_old_one(tmp_path):
    variant = shutil.copytree(RELEASED / "format-2", tmp_path / "scenes") / "variant-1"
    with reviewing(variant) as client:
        (clip_id,) = client.ids()
        assert "swapped" in client.ask("original", answer=422, id=clip_id)["error"]
        assert f" {tmp_path}/scenes-variant-1-reviewed " in client.ask("state")["command"]
