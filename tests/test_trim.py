"""`curate` drops clips and trims them, and a trimmed set is as good as any other."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import (
    TINY,
    column_of,
    difference,
    moving_patch,
    run_main,
    shards_of,
    write_corpus,
    write_frames,
    write_video,
)
from column_sets import annotated_set
from corpora import write_text

import signreel
from signreel.errors import UsageError
from signreel.media.pictures import Coding
from signreel.sets.columns import COLUMNS
from signreel.sets.fates import read_lost
from signreel.sets.kinds.base import Cut
from signreel.synthetic.figure import Canvas, draw_figure
from signreel.synthetic.people import Character, Outfit
from signreel.synthetic.poses import spell, stand
from signreel.transforms.pool import ChildProcess
from signreel.vision.framing.rest import signing_frames
from signreel.vision.landmarks.points import HANDS, INDEX_KNUCKLES, NOSE, RIGHT, SHOULDERS, WRISTS, Landmarks

RELEASED = Path(__file__).with_name("released_sets")
ROWS = [
    {"id": name, "path": f"{name}.mp4", "label": "word", "signer": name, "split": split, "frames": 12}
    for name, split in (("amy", "train"), ("bo", "train"), ("cy", "test"))
]
KEPT = slice(3, 9)  # of a clip at 25 frames a second, by the times in `trimming`


def trimming(folder, clip_id="amy", start=0.12, end=0.36):
    return write_text(folder / "trim.csv", "id,trim_start,trim_end", f"{clip_id},{start},{end}")


def rest_sign_rest():
    """Return the frames of a drawn signer whose arms hang for 10 frames, who spells for 8, and rests for 10 more."""
    rng = np.random.default_rng(5)
    signer = Character.random(rng)
    outfit = Outfit.random(rng)
    frames = []
    for pose in [*stand(10, signer, rng), *spell("cup", signer, rng)[5:13], *stand(10, signer, rng)]:
        canvas = Canvas((240, 240), (120, 50), 40)
        draw_figure(canvas, signer, outfit, pose)
        frames.append(canvas.over(np.full((240, 240, 3), 200, np.uint8)))
    return frames


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A set of whole frames, with one rejected clip."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "broken.mp4").write_bytes(b"no video")
    table = write_corpus(folder, [*ROWS, {"id": "broken", "path": "broken.mp4", "label": "lost", "split": "test"}])
    out = tmp_path_factory.mktemp("sets") / "plain"
    signreel.prepare(table, out, view="native", keep="frames", workers=1, max_rejects=1)
    return out


@pytest.fixture(scope="module", params=["jpeg", "h264"])
def signing(request, tmp_path_factory):
    """A set with every built-in part, of one drawn signer who rests before and after. Its source is gone."""
    folder = tmp_path_factory.mktemp("signing")
    write_video(folder / "source/amy.mp4", rest_sign_rest())
    parts = "frames,motion,landmarks,crops"
    options = {"size": 64, "crop_size": 32, "image_format": request.param, "workers": 1}
    signreel.prepare(folder / "source", folder / "set", keep=parts, **options)
    shutil.rmtree(folder / "source")
    return folder / "set"


def test_dropped_clips_are_counted_and_are_no_rejects(plain, tmp_path):
    table = write_text(tmp_path / "t.csv", "id,drop,Checked By,note", "amy,TRUE,,x", "bo,no,Di,secret", "broken,yes,,")
    out = tmp_path / "out"
    summary = signreel.curate(plain, out, table=table)
    clips = signreel.load(out)
    assert (clips.ids, clips["bo"].extra, read_lost(str(out), clips.manifest)) == (["bo", "cy"], {"frames": "12"}, [])
    assert (clips.manifest.counts.rejected, clips.manifest.filtered_from("train")) == (0, 1)
    assert "--table dropped 1 clip" in summary.findings.notes
    assert "1 column that curate does not know, and ignores: 'checked by'" in str(summary)
    assert "A table dropped 1 clip." in (out / "README.md").read_text()


@pytest.mark.parametrize("lines", [["id,finding,suggested", "amy,a copy,go"], ["id,label,drop"]])
def test_a_table_without_decisions_changes_nothing(plain, tmp_path, lines):
    summary = signreel.curate(plain, tmp_path / "out", table=write_text(tmp_path / "t.csv", *lines))
    assert "--table changed 0 clips" in summary.findings.notes
    assert column_of(tmp_path / "out", "label") == column_of(plain, "label")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["id,trim_start", "bo,", "amy,5"], "line 3: the trim leaves no frame of the clip, whose frames are from 0 s"),
        (["id,drop", "amy,x", "bo,x", "cy,x"], "drops every clip"),
        (["id,delete", "amy,x"], "must have a column label or .* it has 'delete'"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(plain, tmp_path, lines, message):
    with pytest.raises(UsageError, match=message):
        signreel.curate(plain, tmp_path / "out", table=write_text(tmp_path / "t.csv", *lines))


def test_every_part_is_cut_alike(signing, tmp_path, monkeypatch):
    monkeypatch.setattr(ChildProcess, "start", lambda _: pytest.fail("a child was started"))
    before = signreel.load(signing)[0]
    kept = slice(12, 20)
    out = tmp_path / "out"
    summary = signreel.curate(signing, out, table=trimming(tmp_path, "amy", 0.48, 0.8))
    after = signreel.load(out)[0]

    assert (after.num_frames, after.times.tolist(), after.source) == (8, before.times[kept].tolist(), before.source)
    np.testing.assert_array_equal(after.landmarks.face, before.landmarks.face[kept])
    np.testing.assert_array_equal(after.landmarks.confidence["body"], before.landmarks.confidence["body"][kept])
    np.testing.assert_array_equal(after.crops["face"].boxes, before.crops["face"].boxes[kept])
    assert after.hands_found.tolist() == [after.landmarks.found(hand).sum() for hand in ("left_hand", "right_hand")]
    assert after.tubes[0].frames.max() < 8
    if signreel.load(out).manifest.settings.image_format == "h264":
        assert "their frames and motion and crops are H.264, and are encoded again" in str(summary)
        assert difference(after.frames, before.frames[kept]) < 1.5
        assert difference(after.motion, before.motion[kept]) < 0.1 * before.motion[kept].mean()
    else:
        assert "H.264" not in str(summary)
        assert after.encoded_frames == before.encoded_frames[kept]
        assert after.crops["face"].encoded_frames == before.crops["face"].encoded_frames[kept]
        np.testing.assert_array_equal(after.motion, before.motion[kept])
    signreel.export(out, tmp_path / "export", format="webdataset")
    assert signreel.verify(out).clips == signreel.verify(tmp_path / "export").clips == 1


def test_trim_cuts_the_rest_unless_a_person_gave_the_time(signing, tmp_path):
    before = signreel.load(signing)[0]
    assert run_main("curate", signing, tmp_path / "out", "--trim", "--keep", "frames").returncode == 0
    after = signreel.load(tmp_path / "out")[0]
    assert set(before.times[10:18]) <= set(after.times) <= set(before.times[5:23])
    assert after.landmarks is None

    signreel.curate(signing, tmp_path / "both", trim=True, table=trimming(tmp_path, "amy", 0, ""))
    assert signreel.load(tmp_path / "both")[0].times[[0, -1]].tolist() == [0, after.times[-1]]


def test_trim_needs_landmarks(plain, tmp_path):
    with pytest.raises(UsageError, match=r"--trim goes by landmarks, and .* has none; prepare it again"):
        signreel.curate(plain, tmp_path / "out", trim=True)


def test_a_rerun_redoes_only_a_changed_trim(plain, tmp_path):
    out = tmp_path / "out"
    signreel.curate(plain, out, table=trimming(tmp_path))
    shards = shards_of(out)
    semicolons = write_text(tmp_path / "t.csv", "id;trim_start;trim_end", "amy;0,11;0,35")
    assert (signreel.curate(plain, out, table=semicolons).kept_clips, shards_of(out)) == (3, shards)
    assert signreel.curate(plain, out, table=trimming(tmp_path, end="")).kept_clips == 2
    assert column_of(out, "num_frames") == {"amy": 9, "bo": 12, "cy": 12}
    signreel.curate(plain, out)
    assert column_of(out, "num_frames")["amy"] == 12


def test_a_condition_and_a_second_trim_see_the_trimmed_clip(plain, tmp_path):
    signreel.curate(plain, tmp_path / "short", table=trimming(tmp_path), where="num_frames < 12")
    signreel.curate(tmp_path / "short", tmp_path / "shorter", table=trimming(tmp_path, start=0.2, end=9))
    (clip,) = signreel.load(tmp_path / "shorter")
    assert clip.encoded_frames == signreel.load(plain)["amy"].encoded_frames[5:9]


class Length(signreel.Stage):
    reads = ("frames",)
    writes = (signreel.Column("length", "int32"),)

    def process(self, clip):
        return {"length": len(clip.frames)}


def test_a_column_that_sums_up_the_frames_is_computed_again_or_refused(plain, tmp_path):
    signreel.curate(plain, tmp_path / "counted", stages=[Length()], workers=1)
    with pytest.raises(UsageError, match=r"'length' is not per_frame.*--keep frames$"):
        signreel.curate(tmp_path / "counted", tmp_path / "out", table=trimming(tmp_path))
    signreel.curate(tmp_path / "counted", tmp_path / "out", table=trimming(tmp_path), stages=[Length()], workers=1)
    assert column_of(tmp_path / "out", "length") == {"amy": 6, "bo": 12, "cy": 12}


def test_per_frame_columns_of_your_own_are_cut(tmp_path_factory, tmp_path):
    annotated = annotated_set(tmp_path_factory)
    table = trimming(tmp_path, "long", 0.08, 0.16)
    with pytest.raises(UsageError, match=r"'whole' is not per_frame.*--keep frames,places,names,blinks$"):
        signreel.curate(annotated, tmp_path / "out", table=table)
    signreel.curate(annotated, tmp_path / "out", table=table, keep="places,names,blinks")
    clip = signreel.load(tmp_path / "out")["long"]
    assert (clip.places.tolist(), clip.names) == ([[2, 1], [3, 1]], ["frame 2", "frame 3"])
    assert clip.blinks == [{"frame": 2}, {"frame": 3}]


def test_tubes_keep_the_signer_first_and_lose_those_who_are_gone():
    def tube(*frames):
        return {"score": 1.0, "frames": list(frames), "boxes": [[frame, 0, 20, 20] for frame in frames]}

    cut = Cut(slice(4, 8), [0.4, 0.5, 0.6, 0.7], Coding())
    tubes = COLUMNS["tubes"].trim([tube(0, 2), tube(9), tube(2, 10), tube(3, 5, 7, 8)], cut)
    assert [tube["frames"] for tube in tubes] == [[0], [0], [1, 3]]
    assert [tube["boxes"][0][0] for tube in tubes] == [2, 4, 5]


@pytest.mark.parametrize("fps", [None, 10])
def test_a_trimmed_set_is_cropped_again_from_the_same_frames(tmp_path, fps):
    table = write_corpus(tmp_path / "source", [ROWS[0] | {"frames": 20, "start": 0.04, "end": 0.7}])
    signreel.prepare(table, tmp_path / "set", fps=fps, **TINY)
    signreel.curate(tmp_path / "set", tmp_path / "trimmed", table=trimming(tmp_path))
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "amy,0,0,16,16")
    for name in ("set", "trimmed"):
        signreel.recrop(tmp_path / name, boxes, tmp_path / f"{name}-cropped", workers=1)
    whole, trimmed = (signreel.load(tmp_path / f"{name}-cropped")[0] for name in ("set", "trimmed"))
    kept = np.flatnonzero(np.isin(whole.times, trimmed.times))
    assert len(kept) == (3 if fps else 6)
    assert trimmed.encoded_frames == [whole.encoded_frames[index] for index in kept]


def test_a_trimmed_native_set_is_a_source(plain, tmp_path):
    signreel.curate(plain, tmp_path / "trimmed", table=trimming(tmp_path))
    signreel.prepare(tmp_path / "trimmed", tmp_path / "out", **TINY)
    assert signreel.load(tmp_path / "out")["amy"].times.tolist() == signreel.load(plain)["amy"].times[KEPT].tolist()


def test_removing_a_trimmed_clip_keeps_out_the_frames_that_it_had_lost(tmp_path):
    start = ROWS[0] | {"id": "start", "signer": "", "end": 0.1}
    for name, rows in {"set": ROWS[:2], "other": [start, ROWS[2]]}.items():
        signreel.prepare(write_corpus(tmp_path / "source", rows), tmp_path / name, **TINY)
    signreel.curate(tmp_path / "set", tmp_path / "trimmed", table=trimming(tmp_path))
    signreel.remove(tmp_path / "trimmed", signer="amy")
    signreel.curate([tmp_path / "trimmed", tmp_path / "other"], tmp_path / "merged")
    assert signreel.load(tmp_path / "merged").ids == ["bo", "cy"]


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "spans-0.3.0", "format-3"])
def test_a_set_of_any_format_is_trimmed(tmp_path, name):
    before = signreel.load(RELEASED / name)[0]
    table = trimming(tmp_path, before.id, before.times[1], "")
    signreel.curate(RELEASED / name, tmp_path / "out", table=table, keep="frames" if name == "format-3" else ())
    after = signreel.load(tmp_path / "out")[before.id]
    assert (after.encoded_frames, after.encoded_masks) == (before.encoded_frames[1:], before.encoded_masks[1:])
    assert not signreel.verify(tmp_path / "out").damage
    if before.pixels_sha256:
        is_lossless = signreel.load(RELEASED / name).manifest.settings.image_format == "png"
        assert after.pixels_sha256 == (hashlib.sha256(after.frames).hexdigest() if is_lossless else None)
    if name == "spans-0.3.0":
        boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "span,0,0,64,64")
        signreel.recrop(tmp_path / "out", boxes, tmp_path / "cropped", source_root=RELEASED / name, workers=1)
        assert len(signreel.load(tmp_path / "cropped")[0].frames) == after.num_frames


def test_hands_are_counted_from_the_crops_of_a_set_without_landmarks(signing, tmp_path):
    signreel.curate(signing, tmp_path / "crops", keep="crops")
    signreel.curate(tmp_path / "crops", tmp_path / "out", table=trimming(tmp_path))
    landmarks = signreel.load(signing)[0].landmarks
    assert column_of(tmp_path / "out", "hands_found") == {"amy": [landmarks.found(hand)[KEPT].sum() for hand in HANDS]}


def test_scenes_are_trimmed_with_their_masks_and_take_a_trimmed_set(plain, tmp_path):
    signreel.curate(plain, tmp_path / "trimmed", table=trimming(tmp_path), where="id = 'amy'")
    write_frames(tmp_path / "scenes/any", moving_patch(1))
    write_frames(tmp_path / "masks/amy", moving_patch(6))
    options = {"backgrounds": tmp_path / "scenes", "masks": tmp_path / "masks", "image_format": "png", "workers": 1}
    signreel.scenes(tmp_path / "trimmed", tmp_path / "swapped", **options)
    before = signreel.load(tmp_path / "swapped/variant-1")[0]
    assert before.pixels_sha256 == hashlib.sha256(before.frames).hexdigest()
    signreel.curate(tmp_path / "swapped/variant-1", tmp_path / "out", table=trimming(tmp_path, start=0.2))
    after = signreel.load(tmp_path / "out")[0]
    assert (after.num_frames, after.encoded_masks) == (4, before.encoded_masks[2:])
    assert after.pixels_sha256 == hashlib.sha256(before.frames[2:]).hexdigest()


def test_beam_trims_as_a_plain_run_does(plain, tmp_path):
    signreel.curate(plain, tmp_path / "plain", table=trimming(tmp_path))
    signreel.curate(plain, tmp_path / "beam", table=trimming(tmp_path), beam_args=["--direct_num_workers=1"])
    assert signreel.load(tmp_path / "beam").manifest.shards == signreel.load(tmp_path / "plain").manifest.shards


# Each letter is one frame, and gives the y of the right wrist. The shoulders are at 100 and the waist is at 190.
WRIST_HEIGHTS = {
    ".": 260,  # hanging
    "f": 205,  # just below the waist, as when the hands are folded
    "R": 120,  # raised
    "b": 120,  # raised, but so blurred that the wrist is not seen
    "h": 200,  # the wrist is low, and the hand is found above the waist
    "?": np.nan,  # no body
}


def landmarks_of(story):
    body = np.zeros((len(story), 33, 3), np.float32)
    body[:] = (150, 260, 0)
    body[:, NOSE, 1] = 50
    body[:, SHOULDERS, :2] = [(200, 100), (100, 100)]
    visibility = np.ones((len(story), 33), np.float32)
    hand = np.full((len(story), 21, 3), np.nan, np.float32)
    no_hand = hand.copy()
    for frame, letter in enumerate(story):
        body[frame, [WRISTS[RIGHT], INDEX_KNUCKLES[RIGHT]], 1] = WRIST_HEIGHTS[letter]
        if letter == "?":
            body[frame] = np.nan
        if letter in "b?":
            visibility[frame] = 0
        if letter == "h":
            hand[frame] = 170
    return Landmarks(body, no_hand, hand, no_hand, body, visibility, {})


@pytest.mark.parametrize(
    ("story", "rate", "kept"),
    [
        (".....RRRRRRRRRRRRRRR.....", 25, "..RRRRRRRRRRRRRRR.."),
        ("...R........R...", 5, ".R........R."),
        ("......R......", 50, "....R...."),
        ("fffffffffRRfffffffff", 10, "fRRf"),
        ("....ffRRfffffff....", 10, "fRRfffffff."),
        ("....bbRR???....???", 10, ".bbRR???."),
        ("....hhh....", 10, ".hhh."),
        ("RRR....", 10, "RRR."),
        ("....fff....", 10, "....fff...."),
        ("????", 10, "????"),
    ],
)
def test_the_signing_stays_with_a_margin(story, rate, kept):
    frames = signing_frames(landmarks_of(story), np.arange(len(story)) / rate, (300, 300))
    assert story[frames.start : frames.stop] == kept


def test_a_wrist_that_is_guessed_below_a_close_up_is_not_raised():
    landmarks = landmarks_of("....RR....")
    landmarks.body[:, :, 1] = np.minimum(landmarks.body[:, :, 1], 180)
    assert signing_frames(landmarks, np.arange(10) / 10, (300, 160)) == range(3, 7)
