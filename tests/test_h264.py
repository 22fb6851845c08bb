"""Sets whose pictures are H.264, through everything that takes a set; and reading only some frames of either kind."""

import io
import pickle
import tarfile

import av
import numpy as np
import pytest
from builders import difference, drawn, moving_patch, prepare_one, rows_of, write_frames, write_video
from column_sets import short_signing
from corpora import write_text
from hypothesis import given
from hypothesis import strategies as st
from numbered import number_in, numbered

import signreel
from signreel import storage
from signreel.errors import UsageError
from signreel.media import pictures as pictures_module
from signreel.media.pictures import Coding, Pictures
from signreel.pipeline import forecast
from signreel.pipeline.verify import _row_damage
from signreel.sets.shards import read_row

ALL = "frames,motion,landmarks,crops"


def encoded(frames, image_format="h264", quality=95, rate=25):
    writer = Coding(image_format, quality).writer()
    for frame in frames:
        writer.add(frame)
    return Pictures(writer.finish(np.arange(len(frames)) / rate), is_grey=frames[0].ndim == 2)


@pytest.mark.parametrize("shape", [(1, 1, 1, 3), (1, 17, 33, 3), (3, 45, 31), (70, 2, 3, 3)])
def test_any_size_and_length(shape):
    frames = np.broadcast_to(np.array([200, 40, 90] if shape[3:] else 200, np.uint8), shape).copy()
    decoded = encoded(frames).read()
    assert decoded.shape == shape
    assert np.abs(decoded.astype(int) - frames).max() <= 3


def test_ffmpeg_shows_the_same_colours_at_the_clips_rate():
    bars = np.array([[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255], [224, 172, 140]], np.uint8)
    frames = np.broadcast_to(bars.repeat(16, axis=0), (5, 720, 96, 3)).copy()  # tall enough to be taken for HD
    with av.open(io.BytesIO(encoded(frames, rate=30000 / 1001).files[0])) as file:
        assert float(file.streams.video[0].average_rate) == pytest.approx(29.97, abs=0.001)
        shown = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode()])
    assert np.abs(shown[:, :, 8::16].astype(int) - frames[:, :, 8::16]).max() <= 3


STORED = {name: encoded(numbered(range(70)), name) for name in ("jpeg", "png", "h264")}


@pytest.mark.parametrize("name", STORED)
@given(st.lists(st.integers(-70, 69), max_size=12) | st.slices(70) | st.integers(0, 69))
def test_chosen_frames_equal_those_of_the_whole(name, indices):
    whole = STORED[name].read()
    assert list(map(number_in, whole)) == list(range(70))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(STORED[name])).read(indices), whole[indices], strict=True)


def test_only_what_is_needed_is_decoded(monkeypatch):
    calls = []
    decode = pictures_module.decode_into
    monkeypatch.setattr(pictures_module, "decode_into", lambda *args: calls.append(1) or decode(*args))
    assert (len(STORED["jpeg"].read([3, 60, 3])), len(calls)) == (3, 2)
    video = encoded(numbered(range(70)))
    for packet in video._video._packets[1:32]:
        packet.update(bytes(packet.size))
    assert list(map(number_in, video.read([0, 40, 69]))) == [0, 40, 69]
    with pytest.raises(IndexError):
        video.read([70])


@pytest.mark.parametrize("image_format", ["jpeg", "h264"])
def test_quality(tmp_path, image_format):
    folder = write_frames(tmp_path / "a", drawn().frames[:8])
    low, usual = (prepare_one(folder, view="native", image_format=image_format, quality=q) for q in (30, 94))
    assert 2 * sum(map(len, low.encoded_frames)) < sum(map(len, usual.encoded_frames))
    assert difference(usual.frames, drawn().frames[:8]) < difference(low.frames, drawn().frames[:8]) < 6
    with pytest.raises(UsageError, match="png loses nothing"):
        signreel.prepare(folder, tmp_path / "out", image_format="png", quality=80)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return short_signing(tmp_path_factory)


@pytest.fixture(scope="module")
def sets(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("h264")
    for name in ("jpeg", "h264"):
        signreel.prepare(table, folder / name, keep=ALL, image_format=name, workers=2)
    return folder


def test_it_holds_what_jpeg_does_in_far_less(sets):
    jpeg = signreel.load(sets / "jpeg")
    h264 = signreel.load(sets / "h264")
    for old, new in zip(jpeg, h264, strict=True):
        assert [file[4:8] for file in (*new.encoded_frames, *new.crops["face"].encoded_frames)] == [b"ftyp"] * 2
        assert difference(old.frames, new.frames) < 2.5
        assert difference(old.crops["face"].frames, new.crops["face"].frames) < 2.5
        assert difference(old.prior, new.prior) < 0.1 * old.prior.mean()
        np.testing.assert_array_equal(old.landmarks.body, new.landmarks.body)
        for clip in (old, new):
            np.testing.assert_array_equal(clip.read_frames([9, 0, 9]), clip.frames[[9, 0, 9]])
            np.testing.assert_array_equal(clip.read_prior([9, 0, 9]), clip.prior[[9, 0, 9]])
            np.testing.assert_array_equal(clip.motion_at(-1), clip.motion[-1])
    assert h264.manifest.size_bytes < 0.5 * jpeg.manifest.size_bytes
    signreel.verify(sets / "h264")
    assert (sets / "h264/report.html").read_text().count("data:image/jpeg") >= 3


def test_its_bytes_are_the_same_for_any_workers(sets, table, tmp_path):
    signreel.prepare(table, tmp_path, image_format="h264", workers=1)
    assert rows_of(tmp_path) == rows_of(sets / "h264")
    signreel.prepare(table, tmp_path, image_format="h264", keep=ALL)
    stored = next(signreel.load(tmp_path).columns("crops"))["crops"]["face"]["frames"]
    assert [stored["bytes"]] == signreel.load(sets / "h264")[0].crops["face"].encoded_frames
    with pytest.raises(UsageError, match="made with quality 95, not 80"):
        signreel.prepare(table, tmp_path, image_format="h264", quality=80, keep=ALL)


def test_verify_decodes_it(sets):
    clips = signreel.load(sets / "h264")
    row = read_row(clips.folder, clips.shards[0], 0)
    for content, fault in (
        (row["frames"]["bytes"][:-400], "does not decode"),
        (STORED["h264"].files[0], "frames in frames"),
    ):
        assert fault in _row_damage({**row, "frames": {"bytes": content}}, clips.shards[0], clips.manifest.columns)


def test_curate_and_exports_copy_it(sets, tmp_path):
    clip = signreel.load(sets / "h264")[0]
    signreel.curate(sets / "h264", tmp_path / "less", where="split = 'train'", keep="frames,motion")
    assert [each.encoded_frames for each in signreel.load(tmp_path / "less")] == [clip.encoded_frames]
    signreel.export(sets / "h264", tmp_path / "tars", format="webdataset")
    with tarfile.open(tmp_path / "tars/train-00000.tar") as tar:
        members = {each.name.partition(".")[2]: tar.extractfile(each).read() for each in tar}
    assert [members["frames.mp4"]] == clip.encoded_frames
    assert {"motion.mp4", "crops.face.mp4", "npz", "json"} < members.keys()
    with pytest.raises(UsageError, match="image_format jpeg, not h264"):
        signreel.curate([sets / "jpeg", sets / "h264"], tmp_path / "both", prefix_ids=True)


@pytest.mark.parametrize(("old", "new"), [("jpeg", "h264"), ("h264", "png"), ("h264", None)])
def test_recrop_gives_every_column_the_format(sets, tmp_path, old, new):
    boxes = write_text(tmp_path / "b.csv", "id,x0,y0,x1,y1", f"{signreel.load(sets / old).ids[0]},11,10,200,151")
    signreel.recrop(sets / old, boxes, tmp_path / "out", image_format=new, workers=1)
    clips = signreel.load(tmp_path / "out")
    (clip,) = clips
    is_video = new != "png"
    files = clip.encoded_frames, clip.crops["face"].encoded_frames
    assert [len(each) == 1 for each in files] == [is_video] * 2
    assert isinstance(next(clips.columns("motion"))["motion"]["maps"], bytes) == is_video
    assert (clip.frames.shape[1:], len(clip.prior)) == ((167, 224, 3), clip.num_frames)


def test_scenes_keeps_its_masks_lossless_and_is_a_source(demo, table, tmp_path):
    options = {"backgrounds": demo / "scenes", "limit": 1, "workers": 1, "keep": "frames,landmarks"}
    signreel.scenes(table, tmp_path / "s", image_format="h264", quality=90, **options)
    options["keep"] += ",crops"
    signreel.scenes(table, tmp_path / "s", image_format="h264", quality=90, **options)
    (swapped,) = signreel.load(tmp_path / "s/variant-1")
    assert (len(swapped.encoded_frames), swapped.encoded_masks[0][1:4]) == (1, b"PNG")
    assert len(swapped.crops["face"].frames) == len(swapped.mask) == swapped.num_frames
    signreel.scenes(table, tmp_path / "replay", list=tmp_path / "s/list.json", **options)
    assert signreel.load(tmp_path / "replay/variant-1")[0].encoded_frames == swapped.encoded_frames
    signreel.prepare(tmp_path / "s/variant-1", tmp_path / "again", view="native", image_format="png", keep="frames")
    np.testing.assert_array_equal(signreel.load(tmp_path / "again")[0].frames, swapped.frames)


def test_the_estimate_of_a_large_set_gives_the_h264_size_too(data, tmp_path):
    options = {"limit": 2, "workers": 1}
    real = signreel.prepare(data / "signers", tmp_path / "h264", image_format="h264", **options).size_bytes
    of_jpeg = signreel.prepare(data / "signers", tmp_path / "out", dry_run=True, **options).estimate
    of_h264 = signreel.prepare(
        data / "signers", tmp_path / "out", dry_run=True, image_format="h264", **options
    ).estimate
    assert (of_jpeg.h264_bytes, of_h264.size_bytes) == pytest.approx((real, real), rel=0.3)
    assert "h264" not in str(of_jpeg)
    assert str(forecast.Estimate(10, 8 * 10**9, 0, 2 * 10**9)).endswith("8.0 GB, or 2.0 GB with --image-format h264")


def test_labels_and_landmarks_are_read_without_pictures(sets, monkeypatch):
    sizes = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            content = super().read(size)
            sizes.append(len(content))
            return content

    clips = signreel.load(sets / "jpeg")
    whole = sum(map(len, clips[0].encoded_frames))
    monkeypatch.setattr(storage, "open_file", lambda location, **_: Counting(location))
    clip = clips[0]
    assert (bool(clip.label), len(clip.times), 0 < sum(sizes) < 10_000) == (True, clip.num_frames, True)
    assert (len(clip.landmarks.body), sum(sizes) < whole / 3) == (clip.num_frames, True)


def test_several_sets_load_as_one(sets, tmp_path):
    signreel.prepare(write_video(tmp_path / "other.mp4", moving_patch(2)), tmp_path / "out", keep="frames")
    clips = signreel.load([sets / "h264", tmp_path / "out", sets / "jpeg"], "train")
    assert (len(clips), clips.ids[1], clips["other"].num_frames, clips[-1].id) == (3, "other", 2, clips[0].id)
    assert ("frames" in clips.column_names, "crops" in clips.column_names, clips[1].crops) == (True, False, None)
    with pytest.raises(KeyError, match="several sets"):
        clips[clips.ids[0]]
    assert [clip.split for clip in signreel.load([tmp_path / "out", sets / "jpeg"], "val")] == ["dev"]
    with pytest.raises(UsageError, match="each once"):
        signreel.load([sets / "jpeg"] * 2)
