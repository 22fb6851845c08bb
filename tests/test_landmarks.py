import json
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
import pytest
from builders import difference, moving_patch, prepare_one, run_python, write_video
from corpora import write_text

import signreel
from signreel.errors import UsageError
from signreel.media.images import encode_image
from signreel.media.video import VideoReader
from signreel.pipeline.verify import VerificationFailed
from signreel.stages.crops import crop_boxes
from signreel.vision.landmarks.points import HANDS, PARTS

EVERYTHING = "frames,motion,landmarks,crops"
CLIPS = ("eat", "student", "book")
SIGN = slice(15, 31)  # the frames of "eat" in which the hand is up


def frames_of(data, name):
    return np.stack([frame.rgb() for frame in VideoReader(str(data / f"signers/{name}.mkv")).read()])


@pytest.fixture(scope="module")
def table(data, tmp_path_factory):
    rows = (f"{name},{data}/signers/{name}.mkv,{name},{name[0]}" for name in CLIPS)
    return write_text(tmp_path_factory.mktemp("landmarks") / "t.csv", "id,path,label,signer", *rows)


@pytest.fixture(scope="module")
def clips(table):
    signreel.prepare(table, table.with_name("set"), keep=EVERYTHING, workers=1)
    return signreel.load(table.with_name("set"))


def prepared(frames, tmp_path, keep="landmarks"):
    video = write_video(tmp_path / "a.mp4", list(frames), rate=30, options={"crf": "16", "preset": "veryfast"})
    return prepare_one(video, keep=keep)


def gap(first, second):
    """The median distance between the points that both have, in pixels."""
    return np.nanmedian(np.linalg.norm(first[..., :2] - second[..., :2], axis=-1))


def test_the_points_are_on_the_signers_face_and_fingertips(data, clips):
    for clip in clips:
        found = clip.landmarks
        label = json.loads((data / "fingertips.json").read_text())[f"{clip.id}.mkv"]
        for part, point_count in PARTS.items():
            assert found[part].shape == (clip.num_frames, point_count, 3)
            assert found[part].dtype == np.float32
        for nose in (found.body[:, 0, :2], found.face[:, 1, :2]):
            assert ((nose > label["face"][:2]) & (nose < label["face"][2:])).all()
        assert (found.body[:, 11, 0] > found.body[:, 12, 0]).all()  # her left is on the picture's right
        tips = np.concatenate([found[hand][:, 4::4, :2] for hand in HANDS], axis=1)
        misses = []
        for frame, labelled_tips in label["fingertips"].items():
            misses += [np.nanmin([99, *np.hypot(*(tips[int(frame)] - tip).T)]) for tip in labelled_tips]
        assert np.median(misses) < 4
        for part in PARTS:
            assert np.array_equal(found.found(part), found.confidence[part] >= 0.5)
            assert np.array_equal(np.isnan(found[part]).all(axis=(1, 2)), ~found.found(part))


def test_each_hand_is_on_its_own_arm_and_never_on_the_other_hand(clips):
    for found in (clips[name].landmarks for name in ("student", "book")):
        for hand, own, other in ((found.left_hand, 15, 16), (found.right_hand, 16, 15)):
            assert gap(hand[:, 0], found.body[:, own]) < gap(hand[:, 0], found.body[:, other])
        assert np.nanmin([99, *np.linalg.norm((found.left_hand - found.right_hand)[..., :2], axis=-1).mean(axis=1)]) > 8


def test_a_hand_that_is_hidden_while_raised_is_a_doubt_and_the_report_counts_it(clips):
    assert [clip.doubts for clip in clips] == [[], [], ["hand_missing"]]
    found = sum(clip.landmarks.found("left_hand").sum() for clip in clips) / clips.manifest.counts.frames
    with open(f"{clips.folder}/report.html") as page:
        assert f'<td class="count">{found:.1%}</td>' in page.read().partition("Hand coverage")[2]


def test_landmarks_alone_are_small_have_no_pictures_and_are_the_same(data, clips, tmp_path):
    video = data / "signers/eat.mkv"
    out = tmp_path / "out"
    summary = signreel.prepare(video, out, keep="landmarks")
    assert summary.size_bytes < 3000 * summary.counts.frames
    (bare,) = signreel.load(out)
    assert (bare.frames, bare.motion, bare.crops) == (None, None, None)
    for part in PARTS:
        np.testing.assert_array_equal(bare.landmarks[part], clips["eat"].landmarks[part])
    signreel.prepare(video, out, keep="landmarks,crops,frames", crop_size=64, size=32)
    (grown,) = signreel.load(out)
    assert grown.crops["face"].frames.shape == (47, 64, 64, 3)
    np.testing.assert_array_equal(grown.crops["right_hand"].boxes, clips["eat"].crops["right_hand"].boxes)
    assert signreel.verify(out).clips == 1


def test_a_mirror_swaps_the_hands(data, clips, tmp_path):
    mirrored = prepared(frames_of(data, "eat")[SIGN, :, ::-1], tmp_path).landmarks
    assert gap(mirrored.left_hand * (-1, 1, 1) + (640, 0, 0), clips["eat"].landmarks.right_hand[SIGN]) < 4


@pytest.mark.parametrize("keep", ["landmarks", EVERYTHING])
@pytest.mark.parametrize("zoom", [1, 0.45])
def test_the_signer_is_followed_beside_a_larger_bystander(data, clips, tmp_path, zoom, keep):
    signer = np.stack([cv2.resize(frame, None, fx=zoom, fy=zoom) for frame in frames_of(data, "eat")[SIGN, :, 160:480]])
    count, height, width, _ = signer.shape
    bystander = cv2.resize(frames_of(data, "help")[0, :330], (1280, 660))
    frames = np.repeat(bystander[None], count, axis=0)
    frames[:, -height:, :width] = signer
    found = prepared(frames, tmp_path, keep).landmarks
    alone = clips["eat"].landmarks
    for part in ("body", "right_hand", "face"):
        moved = (alone[part][SIGN, :17] - (160, 0, 0)) * zoom + (0, 660 - height, 0)
        assert gap(found[part][:, :17], moved) < 6
        assert found.found(part).sum() > 0.8 * alone.found(part)[SIGN].sum()


def test_nothing_is_invented_while_nobody_is_there(data, tmp_path):
    signer = frames_of(data, "eat")[15:30]
    clip = prepared(chain(signer, np.full((40, 480, 640, 3), 120, np.uint8), signer), tmp_path, "landmarks,crops")
    for part in ("body", "right_hand", "face"):
        assert clip.landmarks.found(part).tolist() == [True] * 15 + [False] * 40 + [True] * 15
    assert ("no_body" in clip.doubts, clip.crops["face"].found.sum()) == (True, 30)


@pytest.mark.parametrize("shape", [(1, 120, 160), (4, 2, 300), (3, 2, 2)])
def test_a_clip_with_no_person_has_only_nan_and_black(tmp_path, shape):
    clip = prepared(moving_patch(shape[0], (300, 120))[:, : shape[1], : shape[2]], tmp_path, "landmarks,crops")
    assert all(np.isnan(clip.landmarks[part]).all() for part in PARTS)
    assert clip.doubts == ["no_face", "no_body"]
    assert clip.crops["left_hand"].frames.max() == 0
    assert not clip.crops["face"].found.any()
    assert np.isnan(signreel.normalize_landmarks(clip.landmarks).body).all()


def test_crops_are_the_originals_pixels_in_steady_boxes_that_hold_every_point(data, clips):
    clip = clips["student"]
    original = frames_of(data, "student")
    for part, crop in clip.crops.items():
        points = clip.landmarks[part][crop.found, :, :2]
        sides = crop.boxes[:, 2] - crop.boxes[:, 0]
        assert crop.frames.shape == (clip.num_frames, 112, 112, 3)
        assert crop.found.tolist() == clip.landmarks.found(part).tolist()
        assert ((points > crop.boxes[crop.found, None, :2] + 3) & (points < crop.boxes[crop.found, None, 2:] - 3)).all()
        assert sides.max() < 1.1 * sides.min()
        for frame in range(0, clip.num_frames, 9):
            padded = np.pad(original[frame], ((400, 400), (400, 400), (0, 0)))
            x0, y0, x1, y1 = crop.boxes[frame].astype(int) + 400
            assert difference(crop.frames[frame], cv2.resize(padded[y0:y1, x0:x1], (112, 112))) < 3
    lost = ~clips["book"].crops["right_hand"].found
    boxes = clips["book"].crops["right_hand"].boxes[lost]
    wrists = clips["book"].landmarks.body[lost, 16, :2]
    assert lost.sum() > 10
    assert ((wrists > boxes[:, :2]) & (wrists < boxes[:, 2:])).all()


def test_a_box_swells_smoothly_for_a_hand_that_nears_the_camera(clips):
    found = clips["student"].landmarks
    found.right_hand[30] = (found.right_hand[30] - found.right_hand[30, 0]) * 3 + found.right_hand[30, 0]
    boxes = crop_boxes(found, "right_hand", (640, 480))
    sides = boxes[:, 2] - boxes[:, 0]
    assert sides[30] > 1.15 * np.ptp(found.right_hand[30, :, :2], axis=0).max()
    assert np.abs(np.diff(sides) / sides[1:]).max() < 0.05


def test_scenes_cuts_its_crops_from_the_blended_frames(data, tmp_path):
    (tmp_path / "red.png").write_bytes(encode_image(np.full((30, 40, 3), (255, 0, 0), np.uint8), "png"))
    table = write_text(tmp_path / "t.csv", "path,end", f"{data}/signers/eat.mkv,0.3")
    signreel.scenes(
        table, tmp_path / "out", backgrounds=tmp_path / "red.png", keep="frames,landmarks,crops", crop_size=48
    )
    (clip,) = signreel.load(tmp_path / "out/variant-1")
    assert (clip.motion, clip.landmarks.found("face").all()) == (None, True)
    assert difference(clip.crops["face"].frames[:, 0, 0], (255, 0, 0)) < 40


def test_recrop_passes_them_on(clips, tmp_path):
    signreel.recrop(clips.folder, write_text(tmp_path / "b.csv", "id,x0,y0,x1,y1", "eat,0,0,99,99"), tmp_path / "out")
    (clip,) = signreel.load(tmp_path / "out")
    np.testing.assert_array_equal(clip.landmarks.right_hand, clips["eat"].landmarks.right_hand)
    assert clip.crops["face"].encoded_frames == clips["eat"].crops["face"].encoded_frames


def test_normalising_and_subsets(clips):
    found = signreel.normalize_landmarks(clips["eat"].landmarks)
    left, right = found.body[:, 11, :2], found.body[:, 12, :2]
    np.testing.assert_allclose([*(left + right).mean(axis=0), np.hypot(*(left - right).T).mean()], [0, 0, 1], atol=1e-4)
    sizes = {
        name: signreel.select_landmarks(found, name).shape[1]
        for name in ("all", "contours", "reduced", "hands", "arms")
    }
    assert sizes == {"all": 543, "contours": 203, "reduced": 178, "hands": 42, "arms": 7}


def test_a_pose_export_needs_landmarks_stays_in_out_and_follows_a_removal(data, demo, tmp_path):
    with pytest.raises(UsageError, match="needs landmarks"):
        signreel.export(demo / "set", tmp_path / "none", format="pose")
    rows = (
        f"{name},{data}/signers/eat.mkv,0.1,{signer}" for name, signer in (("../up", "a"), ("Ab", "a"), ("aB", "b"))
    )
    table = write_text(tmp_path / "t.csv", "id,path,end,signer", *rows)
    signreel.prepare(table, tmp_path / "set", keep="landmarks", format="pose", workers=1)
    signreel.export(tmp_path / "set", tmp_path / "apart", format="pose")
    assert len({path.name.lower() for path in tmp_path.glob("apart/*.pose")}) == 3
    assert len(list(tmp_path.rglob("*.pose"))) == 6
    signreel.remove(tmp_path / "set", signer="a")
    assert [path.name for path in tmp_path.glob("set/pose/*.pose")] == ["aB.pose"]
    assert signreel.verify(tmp_path / "set").clips == 1
    with pytest.raises(VerificationFailed, match="stale"):
        signreel.verify(tmp_path / "apart")


@pytest.mark.stack
def test_pose_format_reads_normalises_and_reduces_the_export(data, clips, tmp_path):
    from pose_format import Pose
    from pose_format.utils.generic import reduce_holistic

    signreel.export(clips.folder, tmp_path / "out", format="pose")
    pose, real = (
        Pose.read(path.read_bytes()) for path in (tmp_path / "out/eat.pose", data / "annotations/holistic.pose")
    )
    for ours, theirs in zip(pose.header.components, real.header.components, strict=True):
        assert (ours.name, ours.format, ours.points) == (theirs.name, theirs.format, theirs.points[:468])
        limbs = [set(map(frozenset, each.limbs)) for each in (ours, theirs)]
        assert limbs[0] == limbs[1] or ours.name == "FACE_LANDMARKS"
    found = clips["eat"].landmarks
    assert (pose.body.data.shape, pose.body.fps) == ((47, 1, 576, 3), pytest.approx(30, abs=0.1))
    points = pose.body.data[:, 0, :543].filled(np.nan) * (1, 1, 640)
    is_shown = pose.body.confidence[:, 0, :543] > 0
    np.testing.assert_allclose(points[is_shown], signreel.select_landmarks(found)[is_shown], atol=1e-3)
    assert np.array_equal(is_shown[:, 501], found.found("left_hand"))
    reduced = reduce_holistic(pose.normalize()).body.data[:, 0, :, :2].filled(np.nan)
    ours = signreel.select_landmarks(signreel.normalize_landmarks(found), "reduced")[..., :2]
    assert (reduced.shape, gap(reduced, ours) < 0.03) == ((47, 178, 2), True)


@pytest.mark.stack
def test_pytorch_hugging_face_and_tfds_carry_both(table, clips, tmp_path):
    import datasets
    import tensorflow_datasets as tfds

    from signreel.training import ClipDataset, collate

    out = tmp_path / "out"
    signreel.prepare(table, out, keep="landmarks,crops", limit=2, format="tfrecord")
    clip = clips["eat"]
    items = ClipDataset(out)
    row = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")["train"][0]
    example = next(iter(tfds.as_numpy(tfds.builder_from_directory(str(out)).as_dataset(split="train"))))
    for found in (items[0], row, example):
        np.testing.assert_array_equal(
            signreel.select_landmarks(found["landmarks"]), signreel.select_landmarks(clip.landmarks)
        )
        assert difference(np.asarray(found["crops"]["face"]["frames"][5]), clip.crops["face"].frames[5]) < 2
        np.testing.assert_array_equal(found["crops"]["left_hand"]["found"], clip.crops["left_hand"].found)
    batch = collate([items[0], items[1]])
    longest = clips["student"].num_frames
    assert (batch["lengths"].tolist(), batch["landmarks"]["face"].shape) == ([47, longest], (2, longest, 468, 3))
    assert batch["crops"]["right_hand"]["frames"].shape == (2, longest, 112, 112, 3)


def test_bottles_are_nobody(data, tmp_path):
    signreel.prepare(data / "no-face/bottle-detection.mp4", tmp_path / "out", keep="landmarks", fps=3)
    assert not any(signreel.load(tmp_path / "out")[0].landmarks.found(part).any() for part in PARTS)


PEAK_KILOBYTES = """
import builders, pathlib
builders.prepare_row(pathlib.Path({video!r}), keep="landmarks")
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.stack
def test_memory_does_not_grow_with_a_clips_length(data, tmp_path):
    frames = [cv2.resize(frame[60:420], (1920, 1080)) for frame in frames_of(data, "eat")[10:30]]
    video = write_video(tmp_path / "a.mp4", frames * 12, options={"preset": "ultrafast"})  # as RGB, they are 1.5 GB
    assert int(run_python(PEAK_KILOBYTES.format(video=str(video)), cwd=Path(__file__).parent)) < 1_100_000
