import json
import pickle
import shutil

import numpy as np
import pytest
from builders import moving_patch, run_python, write_video

import signreel
from signreel.errors import SignreelError, UsageError


def test_clips_by_split_position_and_id(demo):
    clips = signreel.load(demo / "set")
    dev = signreel.load(demo / "set", split="dev")
    assert (len(clips), len(dev)) == (12, 2)
    assert [clip.split for clip in clips] == ["train"] * 8 + ["dev"] * 2 + ["test"] * 2
    assert [clip.id for clip in clips[8:10]] == dev.ids
    assert clips[-1].id == clips[np.int64(11)].id == clips.ids[-1]
    np.testing.assert_array_equal(clips[dev.ids[1]].frames, dev[1].frames)
    assert dev.ids[0] in dev
    assert clips.ids[0] not in dev


def test_what_is_not_there_is_named(demo):
    clips = signreel.load(demo / "set")
    with pytest.raises(IndexError, match="position 12"):
        clips[12]
    with pytest.raises(KeyError, match="'nobody'"):
        clips["nobody"]
    with pytest.raises(UsageError, match="'hold-out'; it has train, dev, test"):
        signreel.load(demo / "set", split="hold-out")
    assert signreel.load(demo / "set", split="val").split == "dev"


def test_a_loaded_set_can_be_sent_to_a_worker(demo):
    clips = signreel.load(demo / "set")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(clips))[3].prior, clips[3].prior)


def test_loading_imports_nothing_heavy(demo):
    code = (
        "import sys, signreel; clip = signreel.load('set')[0]; clip.frames, clip.prior;"
        "print([name for name in ('apache_beam', 'torch', 'numba', 'av') if name in sys.modules])"
    )
    assert run_python(code, cwd=demo).strip() == "[]"


def test_a_forked_worker_may_set_the_threads_of_opencv(demo):
    code = """
import multiprocessing, cv2, numpy, signreel
clips = signreel.load("set")
cv2.setNumThreads(4)
cv2.resize(numpy.zeros((2000, 2000, 3), numpy.uint8), (3000, 3000))
clips[0].frames  # meanwhile the pool's threads go to sleep
with multiprocessing.get_context("fork").Pool(1, cv2.setNumThreads, (1,)) as workers:
    print(workers.apply_async(getattr, (clips[0], "prior")).get(timeout=30).ndim, cv2.getNumThreads())
"""
    assert run_python(code, cwd=demo) == "3 4\n"


@pytest.mark.parametrize("has_read", [False, True])
def test_a_set_that_is_made_again_while_it_is_open_is_said_to_have_changed(tmp_path, has_read):
    video = write_video(tmp_path / "a.mp4", moving_patch(2))
    out = tmp_path / "out"
    signreel.prepare(video, out, view="whole", size=32, workers=1)
    clips = signreel.load(out)
    (old,) = out.glob("data/*")
    if has_read:
        assert clips[0].frames.shape[2] == 32
    signreel.prepare(video, out, view="whole", size=64, workers=1, overwrite=True)
    for read in (lambda: clips[0], lambda: clips.ids):
        with pytest.raises(SignreelError, match="has changed since it was opened"):
            read()
    shutil.copy(next(out.glob("data/*")), old)  # a shard that is made again may keep its name
    with pytest.raises(SignreelError, match="has changed since it was opened"):
        clips[0]


def test_a_shard_that_the_set_still_names_is_missing(demo, tmp_path):
    out = shutil.copytree(demo / "set", tmp_path / "set")
    next(out.glob("data/dev-*")).unlink()
    with pytest.raises(SignreelError, match="is missing, though the set's manifest names it"):
        signreel.load(out, "dev")[0]


def test_a_flipped_bit_is_an_error_not_a_wrong_frame(demo, tmp_path):
    out = shutil.copytree(demo / "set", tmp_path / "set")
    shard = next(out.glob("data/dev-*"))
    content = bytearray(shard.read_bytes())
    content[50_000] ^= 1
    shard.write_bytes(content)
    with pytest.raises(SignreelError, match=f"{shard.name} cannot be read"):
        signreel.load(out, "dev")[0].read_frames([0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=4), "upgrade signreel"),
        (lambda manifest: manifest["shards"][0].update(file="../../secret"), "not the name of a shard"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(demo, tmp_path, change, message):
    manifest = json.loads((demo / "set/manifest.json").read_text())
    change(manifest)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(SignreelError, match=message):
        signreel.load(tmp_path)
