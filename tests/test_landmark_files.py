"""Landmark files are a SOURCE like any other, in each of the formats that labs have them in."""

import csv
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from builders import column_of, moving_patch, rejects_of, run_main, write_video
from corpora import write_text
from elan_files import tier, write_eaf
from hypothesis import given
from hypothesis import strategies as st
from landmark_files import (
    COMPONENTS,
    asl_citizen_array,
    assert_has_points,
    holistic,
    save_array,
    sem_lex_array,
    write_kaggle_sequences,
    write_kaggle_sign,
    write_pose,
)
from pose_format import Pose
from review_server import reviewing

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.datasets.originals import open_original
from signreel.errors import ClipRejected, UsageError
from signreel.media.frames import Span
from signreel.media.landmark_files.base import Assumptions
from signreel.media.landmark_files.reader import landmarks_of
from signreel.options import SourceOptions

SIZE = (640, 360)


def prepare(source, out, **options):
    signreel.prepare(source, out, workers=1, **options)
    return signreel.load(out)


def read(path, start=None, end=None, **assumptions):
    reader = open_original(str(path.parent), path.name, Span(start, end), assumptions=Assumptions(**assumptions))
    return list(reader.read())


def rejection(path, **assumptions):
    with pytest.raises(ClipRejected) as caught:
        read(path, **assumptions)
    return caught.value


def test_a_folder_of_pose_files_gives_a_set_that_the_other_commands_take(tmp_path):
    for seed, name in enumerate(["rain_amy.pose", "sun_amy.pose", "rain_bo.mp4.pose"]):
        write_pose(tmp_path / "poses" / name, holistic(seed=seed))
    (tmp_path / "poses/sun_bo.pose").write_bytes(b"broken")
    clips = prepare(tmp_path / "poses", tmp_path / "set", pattern="{label}_{signer}")

    clip = clips["rain_bo"]
    assert (clip.label, clip.signer, clip.frames, clip.landmarks_origin) == ("rain", "bo", None, "a .pose file")
    assert_has_points(clip, holistic(seed=2), SIZE)
    assert clip.times == pytest.approx(np.arange(8) / 25)
    assert clip.hands_found.tolist() == [7, 8]
    assert np.isnan(clip.landmarks.world).all()
    assert "not a .pose file" in rejects_of(tmp_path / "set")["sun_bo"]["detail"]
    assert signreel.prepare(tmp_path / "poses", tmp_path / "set", pattern="{label}_{signer}").kept_clips == 3

    assert str(signreel.verify(tmp_path / "set")).startswith("intact")
    assert signreel.audit(tmp_path / "set", workers=1)["duplicates"] == []
    with reviewing(tmp_path / "set", tmp_path / "table.csv") as client:
        assert client.play("frames", id="rain_bo", count=3)["skeleton"]["right_hand"][0]
    signreel.remove(tmp_path / "set", signer="bo")
    assert prepare(tmp_path / "poses", tmp_path / "set", pattern="{label}_{signer}").ids == ["rain_amy", "sun_amy"]
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "sun_amy,0,0,9,9")
    with pytest.raises(UsageError, match="made of landmark files, so it has no pictures"):
        signreel.recrop(tmp_path / "set", boxes, tmp_path / "recropped")


def test_a_real_pose_file_has_the_points_that_its_library_reads(data):
    path = data / "annotations/holistic.pose"
    theirs = Pose.read(path.read_bytes()).body
    points = theirs.data[:, 0].filled(np.nan)
    ours = landmarks_of(read(path))
    places = {"body": slice(0, 33), "face": slice(33, 501), "left_hand": slice(511, 532), "right_hand": slice(532, 553)}
    for part, place in places.items():
        np.testing.assert_allclose(ours[part], points[:, place] * (1, 1, 640), rtol=1e-6)
    np.testing.assert_allclose(ours.world, points[:, 553:] / (640, 360, 1), rtol=1e-6)
    np.testing.assert_array_equal(ours.visibility, theirs.confidence[:, 0, :33])


def test_a_reduced_pose_file_has_nan_for_the_points_that_it_lacks(tmp_path):
    parts = holistic()
    body = [12, 11, 15, 16]
    components = {
        "right_hand": COMPONENTS["right_hand"],
        "body": ("POSE_LANDMARKS", np.take(COMPONENTS["body"][1], body)),
    }
    path = write_pose(tmp_path / "a.pose", parts | {"body": parts["body"][:, body]}, components=components)
    for first in range(4):  # the library's own reader goes wrong on a span that starts in a small file's first frames
        landmarks = landmarks_of(read(path, first / 25, 6 / 25))
        np.testing.assert_allclose(landmarks.body[:, body], parts["body"][first:6, body] * (640, 360, 640), rtol=1e-6)
    assert np.isnan(np.delete(landmarks.body, body, axis=1)).all()
    assert [landmarks.found(part).all() for part in parts] == [True, False, False, True]


def test_spans_windows_annotations_and_rates_work_as_for_video(tmp_path):
    parts = holistic(50)
    write_pose(tmp_path / "poses/talk.pose", parts)
    table = write_text(tmp_path / "poses/clips.csv", "id,path,start,end", "a,talk,0.4,0.8", "b,talk.pose,5,6")
    clips = prepare(table, tmp_path / "spans", fps=12.5)
    assert_has_points(clips["a"], parts, SIZE, slice(10, 20, 2))
    assert rejects_of(tmp_path / "spans")["b"]["reason"] == "empty_span"

    windows = read_corpus(tmp_path / "poses/talk.pose", SourceOptions(window=0.8)).clips
    assert [clip.id for clip in windows] == ["talk@0-0.8", "talk@0.8-1.6", "talk@1.6-2"]

    write_eaf(tmp_path / "elan/any.eaf", tier("gloss", ("a1", 1000, 1200, "RAIN")), videos=["file:///far/talk.mp4"])
    (clip,) = prepare(tmp_path / "poses", tmp_path / "annotated", annotations=tmp_path / "elan")
    assert (clip.label, clip.annotations[0].text) == ("RAIN", "RAIN")
    assert_has_points(clip, parts, SIZE, slice(25, 30))


def test_videos_come_first_unless_landmark_files_are_asked_for(tmp_path):
    write_video(tmp_path / "a.mp4", moving_patch(2))
    write_pose(tmp_path / "a.pose", holistic())
    corpus = read_corpus(tmp_path)
    assert ([clip.path for clip in corpus.clips], "--landmark-format pose" in corpus.notes[0]) == (["a.mp4"], True)
    table = write_text(tmp_path / "clips.csv", "path", "a.mp4")
    for source in (tmp_path, table):
        assert [clip.path for clip in read_corpus(source, SourceOptions(landmark_format="pose")).clips] == ["a.pose"]


def test_a_video_among_landmark_files_is_rejected(tmp_path):
    write_video(tmp_path / "c.mp4", moving_patch(2))
    for name in "ab":
        write_pose(tmp_path / f"{name}.pose", holistic())
    table = write_text(tmp_path / "clips.csv", "path", "a.pose", "b.pose", "c.mp4")
    assert prepare(table, tmp_path / "set").ids == ["a", "b"]
    assert "no landmark file" in rejects_of(tmp_path / "set")["c"]["detail"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prepare", "--keep", "frames,landmarks"], "no pictures, so there are no frames to keep"),
        (["prepare", "--view", "face"], "no pictures, so leave out --view"),
        (["prepare", "--assume-size", "640"], "a width and a height such as 640x480"),
        (["prepare", "--landmark-format", "sem-lex"], "holds no .npy files"),
        (["segment"], "segment needs the pictures"),
    ],
)
def test_what_landmark_files_cannot_give_is_refused_in_one_line(tmp_path, arguments, message):
    write_pose(tmp_path / "poses/a.pose", holistic())
    command, *options = arguments
    result = run_main(command, tmp_path / "poses", tmp_path / "out.csv", *options)
    assert (result.returncode, result.stderr.count("\n"), message in result.stderr) == (2, 1, True), result.stderr


def test_another_skeleton_is_refused_by_name(tmp_path):
    parts = holistic()
    openpose = {"body": ("pose_keypoints_2d", [str(number) for number in range(33)])}
    assert "but openpose" in rejection(write_pose(tmp_path / "a.pose", parts, components=openpose)).detail
    renamed = {"left_hand": ("LEFT_HAND_LANDMARKS", [f"joint{number}" for number in range(21)])}
    assert "has a point 'joint0'" in rejection(write_pose(tmp_path / "b.pose", parts, components=renamed)).detail
    assert "2 people" in rejection(write_pose(tmp_path / "c.pose", parts, people=2)).detail


def test_a_pose_file_with_no_size_or_rate_says_what_was_assumed(tmp_path):
    write_pose(tmp_path / "poses/a.pose", holistic(), size=(1, 1), fps=0)
    summary = signreel.prepare(tmp_path / "poses", tmp_path / "set", workers=1)
    assumed = "assuming 640×480 pixels, 30 frames a second"
    assert assumed in str(summary)
    assert assumed in (tmp_path / "set/README.md").read_text(encoding="utf-8")

    (clip,) = prepare(tmp_path / "poses", tmp_path / "set", assume_size="200x100", assume_fps=50)
    assert_has_points(clip, holistic(), (200, 100))
    assert (clip.times[1], clip.source.frame_rate) == (0.02, None)
    assert "200×100 pixels, 50 frames" in clip.landmarks_origin


def test_a_pose_export_reads_back_to_the_same_clips(tmp_path, demo):
    rows = (demo / "corpus/clips.csv").read_text().splitlines()
    path = next(csv.DictReader(rows))["path"]
    table = write_text(tmp_path / "clips.csv", "id,path,label,signer,split", f"a/b c,{demo}/corpus/{path},=1,amy,test")
    (before,) = prepare(table, tmp_path / "set", keep="landmarks", landmark_parts="body,hands,contours")
    signreel.export(tmp_path / "set", tmp_path / "export", format="pose")
    (after,) = prepare(tmp_path / "export", tmp_path / "back")
    assert (after.id, after.label, after.signer, after.split) == ("a/b c", "=1", "amy", "test")
    assert before.landmarks.found("face").any()
    for name in ("body", "face", "left_hand", "right_hand", "world", "visibility"):
        np.testing.assert_allclose(after.landmarks[name], before.landmarks[name], rtol=1e-6)
    assert after.times == pytest.approx(before.times)

    signreel.curate([tmp_path / "set", tmp_path / "back"], tmp_path / "both", prefix_ids=True, landmark_parts="hands")
    origins = column_of(tmp_path / "both", "landmarks_origin")
    assert origins == {"set/a/b c": "a video, in which signreel found them", "back/a/b c": "a .pose file"}
    assert str(signreel.verify(tmp_path / "both")).startswith("intact")


def test_asl_citizen_and_sem_lex_are_read_in_their_own_orders(tmp_path):
    parts = holistic()
    write_text(tmp_path / "citizen/splits/test.csv", "Participant ID,Video file,Gloss,ASL-LEX Code", "P1,1.5-A.mp4,A,c")
    save_array(tmp_path / "citizen/pose_files/1.5-A.npy", asl_citizen_array(parts))
    (clip,) = prepare(tmp_path / "citizen", tmp_path / "first")
    assert_has_points(clip, {part: points * (1, 1, 0) for part, points in parts.items()}, (640, 480))
    assert (clip.label, clip.signer, clip.split, "z = 0" in clip.landmarks_origin) == ("A", "P1", "test", True)

    write_text(tmp_path / "lex/semlex_metadata.csv", ",video_id,signer_id,split,label", "0,xy,7,val,na")
    save_array(tmp_path / "lex/val/xy.npy", sem_lex_array(parts))
    (clip,) = prepare(tmp_path / "lex", tmp_path / "second")
    assert_has_points(clip, parts, (640, 480))
    assert (clip.label, clip.split) == ("na", "dev")


def test_an_array_of_unknown_order_is_refused_with_the_choices(tmp_path):
    path = save_array(tmp_path / "arrays/a.npy", np.asfortranarray(sem_lex_array(holistic())))
    with pytest.raises(UsageError, match=r"--landmark-format: asl-citizen \(body, right_hand.*sem-lex \(face, body"):
        read_corpus(path.parent)
    assert (
        "(8, 553, 3), and the order asl-citizen has (frames, 543, 2)"
        in rejection(path, array_order="asl-citizen").detail
    )
    assert_has_points(prepare(path.parent, tmp_path / "set", landmark_format="sem-lex")[0], holistic(), (640, 480))


def test_an_array_in_pixels_needs_its_size(tmp_path):
    path = save_array(tmp_path / "a.npy", sem_lex_array(holistic()) * (800, 600, 1))
    assert "--assume-size" in rejection(path, array_order="sem-lex").detail
    landmarks = landmarks_of(read(path, array_order="sem-lex", frame_size=(800, 600)))
    np.testing.assert_allclose(landmarks.body, holistic()["body"] * (800, 600, 800), rtol=1e-6)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    save_array(tmp_path / "objects.npy", np.full((1, 553, 3), trap))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(trap))
    assert "pickled" in rejection(tmp_path / "objects.npy", array_order="sem-lex").detail
    assert "not an .npy array" in rejection(tmp_path / "pickle.npy", array_order="sem-lex").detail
    assert not trap.path.exists()


def test_kaggles_isolated_signs_are_read_and_written(tmp_path):
    rows = ["path,participant_id,sequence_id,sign"]
    for seed, (signer, sign) in enumerate([(26734, "blow"), (28656, "wait")]):
        path = f"train_landmark_files/{signer}/100{seed}.parquet"
        write_kaggle_sign(tmp_path / "download/asl-signs" / path, holistic(3, seed))
        rows.append(f"{path},{signer},100{seed},{sign}")
    write_text(tmp_path / "download/asl-signs/train.csv", *rows)
    clips = prepare(tmp_path / "download", tmp_path / "set", format="kaggle")
    assert (clips.manifest.corpus, clips["1001"].label, clips["1001"].signer) == ("kaggle-signs", "wait", "28656")
    assert_has_points(clips["1001"], holistic(3, 1), (1024, 1024))
    assert clips["1001"].times == pytest.approx([0, 1 / 30, 2 / 30])

    export = tmp_path / "set/kaggle"
    assert (export / "train.csv").read_text().splitlines() == rows
    assert json.loads((export / "sign_to_prediction_index_map.json").read_text()) == {"blow": 0, "wait": 1}
    ours = pq.read_table(export / path)
    theirs = pq.read_table(tmp_path / "download/asl-signs" / path)
    assert ours.column_names == ["frame", "row_id", "type", "landmark_index", "x", "y", "z"]
    assert ours["row_id"][543 + 489].as_py() == "1-pose-0"
    for name in ("type", "landmark_index", "x", "y", "z"):
        np.testing.assert_array_equal(ours[name], theirs[name])

    signreel.remove(tmp_path / "set", signer="28656")
    assert [file.name for file in export.rglob("*.parquet")] == ["1000.parquet"]
    assert (export / "train.csv").read_text().splitlines() == rows[:2]


def test_a_kaggle_export_numbers_its_clips_and_keeps_the_splits_apart(tmp_path):
    for split in ("train", "test"):
        write_pose(tmp_path / "poses" / split / "rain_amy.pose", holistic(2))
    prepare(tmp_path / "poses", tmp_path / "set", pattern="{label}_{signer}")
    signreel.export(tmp_path / "set", tmp_path / "export", format="kaggle")
    names = {row["id"]: row for row in csv.DictReader((tmp_path / "export/clips.csv").read_text().splitlines())}
    (row,) = csv.DictReader((tmp_path / "export/train.csv").read_text().splitlines())
    assert int(row["sequence_id"]) == int(names["train/rain_amy"]["sequence_id"])
    x = pq.read_table(tmp_path / "export" / row["path"])["x"].to_numpy().reshape(2, 543)
    np.testing.assert_allclose(x[:, 522:], holistic(2)["right_hand"][..., 0], rtol=1e-6)
    assert sorted(clip.split for clip in read_corpus(tmp_path / "export").clips) == ["test", "train"]


def test_kaggles_fingerspelling_has_a_clip_for_each_sequence(tmp_path):
    sequences = {30: holistic(3, 0), 10: holistic(5, 1), 20: holistic(2, 2)}
    write_kaggle_sequences(tmp_path / "source/train_landmarks/5.parquet", sequences)
    (tmp_path / "source/train_landmarks/6.parquet").write_bytes(b"PAR1 and no more")
    rows = [f"train_landmarks/5.parquet,5,{number},{number // 10},word {number}" for number in (10, 20, 30, 40)]
    header = "path,file_id,sequence_id,participant_id,phrase"
    write_text(tmp_path / "source/train.csv", header, *rows, "train_landmarks/6.parquet,6,50,1,x")
    summary = signreel.prepare(tmp_path / "source", tmp_path / "set", workers=1)
    assert "1 sequence with no frame in its file: '40'" in str(summary)
    assert "not a Parquet file" in rejects_of(tmp_path / "set")["50"]["detail"]
    clips = signreel.load(tmp_path / "set")
    for number, parts in sequences.items():
        assert clips[str(number)].label == f"word {number}"
        assert_has_points(clips[str(number)], parts, (1024, 1024))

    signreel.remove(tmp_path / "set", signer="1")
    assert prepare(tmp_path / "source", tmp_path / "set").ids == ["20", "30"]
    assert "several sequences" in rejection(tmp_path / "source/train_landmarks/5.parquet").detail
    with pytest.raises(UsageError, match="would reach into other sequences"):
        read_corpus(tmp_path / "source", SourceOptions(pad=1))


def test_a_file_that_claims_too_much_is_refused_without_being_read(tmp_path):
    content = write_pose(tmp_path / "a.pose", holistic(1)).read_bytes()
    counts = struct.pack("<fIH", 25, 1, 1)
    (tmp_path / "lying.pose").write_bytes(content.replace(counts, struct.pack("<fIH", 25, 2**32 - 1, 1)))
    assert "does not fit its 4,294,967,295 frames" in rejection(tmp_path / "lying.pose").detail

    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.float16, (20_001, 543, 2))
    assert rejection(tmp_path / "long.npy", array_order="asl-citizen").reason == "too_large"
    assert len(read(tmp_path / "long.npy", 600, 601, array_order="asl-citizen")) == 30

    rows = pa.nulls(543 * 20_001, pa.int16())
    pq.write_table(
        pa.table(dict.fromkeys(["frame", "type", "landmark_index", "x", "y", "z"], rows)), tmp_path / "a.parquet"
    )
    assert rejection(tmp_path / "a.parquet").reason == "too_large"


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    parts = holistic(2)
    write_pose(folder / "a.pose", parts)
    save_array(folder / "a.npy", sem_lex_array(parts))
    write_kaggle_sign(folder / "a.parquet", parts)
    return folder


@pytest.mark.parametrize("name", ["a.pose", "a.npy", "a.parquet"])
@given(share=st.floats(0, 1, exclude_max=True), damage=st.binary(max_size=8))
def test_a_damaged_file_is_rejected_or_read_and_never_crashes(samples, name, share, damage):
    content = (samples / name).read_bytes()
    place = int(share**4 * len(content))  # the header is small, and matters most
    if name.endswith(".parquet"):
        place = len(content) - 1 - place
    path = samples / f"damaged-{place}-{damage.hex()}-{name}"
    path.write_bytes(content[:place] + damage + content[place + len(damage) :] if damage else content[:place])
    try:
        frames = read(path, array_order="sem-lex")
    except ClipRejected as rejected:
        assert rejected.reason in ("unreadable", "too_large")  # noqa: PT017
    else:
        assert damage
        assert not np.isinf(landmarks_of(frames).body).any()
