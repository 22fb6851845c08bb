import json

import pytest
from builders import moving_patch, run_main, write_video
from corpora import write_text

import signreel
from signreel.errors import UsageError

pytestmark = pytest.mark.stack

QUICK = {"preset": "tiny", "backbone": "tiny", "epochs": 1, "workers": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """`mixed` has the clips of `complete` and those of `cut`, which are truncated and whose original is gone."""
    root = tmp_path_factory.mktemp("truncated")
    for step, name in enumerate(["train", "dev", "cut"], start=1):
        video = write_video(root / f"{name}.mkv", moving_patch(24, step=step), options={"g": "1"})
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 4 // 5])
    complete = ["a,train.mkv,a b,train", "b,dev.mkv,b a,dev"]
    cut = ["x,cut.mkv,x,train", "y,cut.mkv,y a,dev"]
    for name, rows in {"complete": complete, "cut": cut, "mixed": cut + complete}.items():
        signreel.prepare(write_text(root / f"{name}.csv", "id,path,label,split", *rows), root / name, workers=1)
    assert [clip.truncated for clip in signreel.load(root / "cut")] == [True, True]
    video.unlink()
    return root


@pytest.mark.parametrize("task", ["fingerspelling", "continuous"])
def test_truncated_clips_are_counted_and_change_nothing(sets, tmp_path, task):
    clean = signreel.train(task, sets / "complete", tmp_path / "clean", **QUICK).record
    trained = signreel.train(task, [sets / "cut", sets / "mixed"], tmp_path / "run", **QUICK)
    for field in ("tokens", "rounds", "language_model"):
        assert getattr(trained.record, field) == getattr(clean, field)
    for path in (tmp_path / "clean").glob("*.safetensors"):
        assert path.read_bytes() == (tmp_path / "run" / path.name).read_bytes()
    assert "2 truncated training clips left out: 'x'" in str(trained)
    assert "2 truncated dev clips left out: 'y'" in str(trained)


@pytest.mark.parametrize(("train", "dev", "role"), [("cut", "complete", "training"), ("complete", "cut", "dev")])
def test_truncated_clips_alone_are_refused(sets, tmp_path, train, dev, role):
    with pytest.raises(UsageError, match=f"no labelled {role} clips, with 1 truncated {role} clip left out"):
        signreel.train("continuous", sets / train, tmp_path, dev=sets / dev, **QUICK)


def test_evaluate_says_how_many_it_scored(sets, tmp_path):
    signreel.train("continuous", sets / "complete", tmp_path, **QUICK)
    figures = signreel.evaluate(tmp_path, [sets / "mixed", sets / "complete"], split="dev")
    assert [(each["scored"], each["truncated"]) for each in figures.values()] == [(2, 1), (1, 0)]
    assert "this scores 1 truncated clip against the whole label: 'y'" in str(figures)
    printed = run_main("evaluate", tmp_path, sets / "mixed", "--split", "dev", "--json").stdout
    assert json.loads(printed)[str(sets / "mixed")]["truncated"] == 1
