"""A model on landmarks has nothing to read in a clip in which no hand was found."""

import json

import numpy as np
import pytest
from builders import drawn, moving_patch, run_main, write_video
from landmark_sets import row_of, write_set

import signreel
from signreel.errors import Shortfall, UsageError

pytestmark = pytest.mark.stack

QUICK = {"preset": "landmarks", "epochs": 1, "batch_frames": 2000, "device": "cpu"}


def rows_with(part, size, ids, label):
    """Each id starts with its split, and each clip has points of one part only."""
    points = np.random.default_rng(0).uniform(0, 400, (4, size, 3))
    return [row_of(clip_id, clip_id.partition("-")[0], label, "amy", {part: points}) for clip_id in ids]


SOUND = rows_with("right_hand", 21, ["train-1", "dev-1", "test-1"], "a")
EMPTY = [
    *rows_with("face", 468, ["train-nobody", "dev-nobody", "test-nobody"], "a"),
    *rows_with("body", 33, ["train-still"], "z"),
]


@pytest.fixture(scope="module", params=["continuous", "fingerspelling"])
def trained(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("handless")
    return home, signreel.train(request.param, write_set(home / "set", EMPTY + SOUND), home / "run", **QUICK)


def test_train_leaves_them_out_and_counts_them(trained, tmp_path):
    home, result = trained
    signreel.train(result.record.task, write_set(tmp_path / "set", SOUND), tmp_path / "run", **QUICK)
    assert result.record.tokens == ["a"]
    assert (home / "run/round-0.safetensors").read_bytes() == (tmp_path / "run/round-0.safetensors").read_bytes()
    assert "2 training clips left out, in which nobody was found signing" in str(result)
    assert "1 dev clip left out, in which nobody was found signing" in str(result)


def test_evaluate_counts_them_as_wrong_and_says_why(trained):
    home, _ = trained
    figures = signreel.evaluate(home / "run", home / "set", json=True)
    (scored,) = json.loads(str(figures)).values()
    assert (scored["scored"], scored["nobody_found"], scored["N"], scored["D"]) == (2, 1, 2, 1)
    assert scored["notes"][0].endswith("nobody was found signing (no hand has landmarks): 'test-nobody'")


def test_transcribe_names_no_sign_for_them(trained, tmp_path):
    home, result = trained
    pattern = write_video(tmp_path / "pattern.mp4", moving_patch(4))
    signer = write_video(tmp_path / "signer.mp4", drawn().frames[::4])
    if result.record.task == "continuous":
        done = run_main("transcribe", home / "run", pattern, signer, "--workers", 1)
        assert (done.returncode, done.stdout) == (1, f"{signer}\ta\n")
        assert f"nobody was found signing in {str(pattern)!r}" in done.stderr.splitlines()[-1]
    else:
        with pytest.raises(Shortfall, match="nobody was found") as caught:
            signreel.transcribe(home / "run", [pattern, signer], show=tmp_path / "shown", workers=1)
        alone = signreel.transcribe(home / "run", signer, workers=1)
        assert (caught.value.summary, list(alone)) == (alone, [str(signer)])
        assert len(list((tmp_path / "shown").iterdir())) == 2


def test_a_set_of_nothing_else_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no labelled training clips, with 2 training clips left out"):
        signreel.train("continuous", write_set(tmp_path / "set", EMPTY), tmp_path / "run", **QUICK)
