import shutil

import numpy as np
import pytest
from builders import difference, moving_patch, run_python, signer_frames, write_video
from corpora import write_text

import signreel
from signreel.errors import UsageError
from signreel.pipeline.verify import VerificationFailed
from signreel.sets.shards import read_schema

pytestmark = pytest.mark.stack


def examples(folder, split, **options):
    import tensorflow_datasets as tfds

    dataset = tfds.builder_from_directory(str(folder)).as_dataset(split=split, **options)
    return {example["id"].numpy().decode(): example for example in dataset}


def or_nan(value, like=np.nan):
    return like if value is None else value


def assert_same(example, clip):
    for name in ("id", "split", "label", "face_origin"):
        assert example[name].numpy().decode() == getattr(clip, name)
    assert example["signer"].numpy().decode() == (clip.signer or "")
    for name in ("width", "height", "num_frames", "truncated", "times", "view_box", "content_box"):
        np.testing.assert_array_equal(example[name], getattr(clip, name))
    np.testing.assert_array_equal(example["face_box"], or_nan(clip.face_box, [np.nan] * 4))
    for name in ("start", "end", "frame_rate"):
        np.testing.assert_array_equal(example["source"][name], or_nan(getattr(clip.source, name)))
    for name in ("path", "sha256"):
        assert example["source"][name].numpy().decode() == getattr(clip.source, name)
    assert [doubt.decode() for doubt in example["doubts"].numpy()] == clip.doubts
    np.testing.assert_allclose(example["tubes"]["score"], [tube.score for tube in clip.tubes], rtol=1e-6)
    assert example["tubes"]["lengths"].numpy().tolist() == [len(tube.frames) for tube in clip.tubes]
    for name in ("frames", "boxes"):
        expected = [value for tube in clip.tubes for value in getattr(tube, name).ravel()]
        np.testing.assert_allclose(np.ravel(example["tubes"][name]), expected, rtol=1e-6)
    assert example["frames"].shape == clip.frames.shape
    assert difference(example["frames"], clip.frames) < 2  # TensorFlow decodes JPEG with a faster, rougher transform
    np.testing.assert_array_equal(example["prior"], clip.prior.astype(np.float16))
    assert example["motion"]["maps"].shape == (*clip.motion.shape, 1)


def test_every_field_equals_the_parquet_set(demo, tmp_path):
    import tensorflow_datasets as tfds

    code = f"import sys, signreel; print(signreel.export('{demo}/set', 'out').clips, 'tensorflow' in sys.modules)"
    assert run_python(code, cwd=tmp_path) == "12 False\n"
    skip = tfds.decode.SkipDecoding()
    for split in ("train", "dev", "test"):
        clips = signreel.load(demo / "set", split)
        decoded = examples(tmp_path / "out", split)
        raw = examples(tmp_path / "out", split, decoders={"frames": skip, "motion": {"maps": skip}})
        assert list(decoded) == clips.ids
        for clip, row in zip(clips, clips.columns("extra", "motion"), strict=True):
            assert set(decoded[clip.id]) == {*read_schema(clips.folder, clips.shards[0]).names, "prior"}
            assert_same(decoded[clip.id], clip)
            assert raw[clip.id]["extra"].numpy().decode() == row["extra"]
            assert raw[clip.id]["frames"].numpy().tolist() == clip.encoded_frames
            assert {name: value.numpy().tolist() for name, value in raw[clip.id]["motion"].items()} == row["motion"]


def test_prepare_keeps_its_tfrecords_in_step(tmp_path):
    write_video(tmp_path / "a.mp4", moving_patch(5))
    write_video(tmp_path / "b.mp4", signer_frames())
    table = write_text(tmp_path / "t.csv", "path,signer,start,split", "a.mp4,,,été 2", "b.mp4,zelda,0.1,été 2")
    out = tmp_path / "out"
    signreel.prepare(table, out, format="tfrecord", view="whole", image_format="png", shard_clips=1)
    for clip in signreel.load(out):
        assert_same(examples(out, "été_2")[clip.id], clip)
    signreel.remove(out, signer="zelda")
    assert list(examples(out, "été_2")) == ["a"]
    assert signreel.verify(out).clips == 1


def test_an_export_is_verified_and_goes_stale(demo, tmp_path):
    source = shutil.copytree(demo / "set", tmp_path / "set")
    out = tmp_path / "out"
    signreel.export(source, out)
    signreel.remove(source, signer="signer01")
    with pytest.raises(VerificationFailed, match="stale"):
        signreel.verify(out)
    with pytest.raises(UsageError, match="holds a set"):
        signreel.export(demo / "set", source)
    signreel.export(source, out)
    assert (signreel.verify(out).clips, list(out.glob("*-dev.*"))) == (10, [])
    next(out.glob("*-test.*")).write_bytes(b"")
    with pytest.raises(VerificationFailed, match="damaged: signreel-test"):
        signreel.verify(out)


def test_a_set_with_swapped_backgrounds_has_masks_and_no_prior(swapped_set, tmp_path):
    signreel.export(swapped_set, tmp_path / "records")
    (example,) = examples(tmp_path / "records", "train").values()
    clip = signreel.load(swapped_set)[0]
    np.testing.assert_array_equal(example["mask"][..., 0], clip.mask)
    assert (example["scene"]["name"].numpy().decode(), "prior" in example) == (clip.scene.name, False)
