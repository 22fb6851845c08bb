"""`train isolated`, the default presets, and what `train` says before it starts."""

import numpy as np
import pytest
from builders import run_main
from landmark_sets import row_of, write_set

import signreel
from signreel.errors import UsageError
from signreel.training import forecast, trainer
from signreel.training.continuous.config import CONTINUOUS_PRESETS
from signreel.training.fingerspelling.config import preset_config

pytestmark = pytest.mark.stack

CLASSES = ["thank you", "you", "what?, huh | 谢谢", "[EMPTY]"]


def set_of(folder, labels):
    """Write a set of landmarks alone, in which each label has a handshape of its own."""
    shapes = np.random.default_rng(0).uniform(0, 400, (len(labels), 1, 21, 3)).repeat(6, axis=1)
    rows = []
    for split in ("train", "dev", "test"):
        for number, (label, shape) in enumerate(zip(labels, shapes, strict=True)):
            rows.append(row_of(f"{split}{number}", split, label, split, {"right_hand": shape}))
    return write_set(folder, rows)


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    return set_of(tmp_path_factory.mktemp("signs"), CLASSES)


def stop(*_):
    raise KeyboardInterrupt


@pytest.fixture
def stopped_at_first_step(monkeypatch):
    monkeypatch.setattr(trainer.Trainer, "step", stop)


def test_each_label_is_one_class_whatever_it_holds(signs, tmp_path):
    result = signreel.train("isolated", signs, tmp_path, epochs=2)
    assert (result.record.config["preset"], result.record.tokens) == ("landmarks", sorted(CLASSES))
    assert "4 train, 4 dev; 4 classes" in str(result)
    assert "accuracy 100.0%: landmarks" in str(result)
    (figures,) = signreel.evaluate(tmp_path, signs).values()
    assert (figures["metric"], figures["accuracy"], figures["N"]) == ("accuracy", 100, 4)


def test_a_model_of_pixels_answers_with_one_class_even_untrained(demo, tmp_path):
    record = signreel.train("isolated", demo / "set", tmp_path, preset="tiny", epochs=1, rate=1e-9).record
    assert list(record.rounds[0].epochs[0].losses) == ["CTC"]
    assert record.tokens == sorted({clip.label for clip in signreel.load(demo / "set", "train")})
    (figures,) = signreel.evaluate(tmp_path, demo / "set", split="train").values()
    assert (figures["D"], figures["I"], figures["N"]) == (0, 0, figures["scored"])


def test_vacs_losses_work_on_a_classifier_too(demo, tmp_path):
    record = signreel.train("isolated", demo / "set", tmp_path, preset="tiny", epochs=1, model="vac").record
    losses = record.rounds[0].epochs[0].losses
    assert losses["VE"] == pytest.approx(np.log(len(record.tokens)), abs=1)  # the cross-entropy of a guess


def test_a_set_without_landmarks_gets_one_line_with_both_ways_out(demo, tmp_path):
    done = run_main("train", "isolated", demo / "set", tmp_path / "run")
    (line,) = done.stderr.splitlines()
    assert "landmarks in --keep, or train on its frames with --preset tiny" in line
    assert (done.returncode, (tmp_path / "run").exists()) == (2, False)


@pytest.mark.parametrize("task", ["fingerspelling", "continuous"])
def test_landmarks_is_the_default_without_frames_and_such_a_run_resumes(signs, tmp_path, monkeypatch, task):
    with monkeypatch.context() as patch:
        patch.setattr(trainer.Trainer, "step", stop)
        with pytest.raises(KeyboardInterrupt):
            signreel.train(task, signs, tmp_path, epochs=1, batch_frames=2000)
    record = signreel.train(task, signs, tmp_path, epochs=1, batch_frames=2000).record
    assert record.config["preset"] == "landmarks"
    assert signreel.train(task, signs, tmp_path, epochs=1, batch_frames=2000, preset="landmarks").record == record
    with pytest.raises(UsageError, match=r"has no frames.*or use --preset landmarks"):
        signreel.train(task, signs, tmp_path, preset="paper")


@pytest.mark.usefixtures("stopped_at_first_step")
@pytest.mark.parametrize(
    ("labels", "note"),
    [
        (["RAIN", "SUN", "WIND"], "this model answers with exactly one sign"),
        (["RAIN", "SUN", "THANK YOU"], "a space cuts 1 of 3 training labels into several: 'THANK YOU'"),
        (["Eine Katze schläft.", "Ich sehe eine Katze."], "look like spoken sentences"),
        (["IX-1 LIKE RAIN", "fs-JOHN LIKE SUN", "RAIN"], None),
    ],
)
def test_continuous_says_how_it_reads_the_labels_before_it_starts(tmp_path, capsys, labels, note):
    with pytest.raises(KeyboardInterrupt):
        signreel.train("continuous", set_of(tmp_path / "set", labels), tmp_path / "run", progress=True)
    notes = [line for line in capsys.readouterr().err.splitlines() if "training label" in line]
    assert [note in line for line in notes] == ([True] if note else [])


@pytest.mark.usefixtures("stopped_at_first_step")
@pytest.mark.parametrize("task", ["fingerspelling", "continuous"])
def test_a_training_of_days_says_so_before_it_starts(demo, tmp_path, capsys, task):
    with pytest.raises(KeyboardInterrupt):
        signreel.train(task, demo / "set", tmp_path, weights="none", epochs=10**7, device="cpu")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: on this CPU the paper preset needs about")
    assert " days " in line
    assert "--preset landmarks" in line


@pytest.mark.usefixtures("stopped_at_first_step")
def test_the_forecast_is_the_measured_speed_over_all_the_frames(signs, tmp_path, capsys, monkeypatch):
    timed = forecast._seconds_to_learn

    def one_second(model, batch, context):
        assert timed(model, batch, context) > 0
        return 1  # for the whole of this small set

    monkeypatch.setattr(forecast, "_seconds_to_learn", one_second)
    passes_per_epoch = 100  # an epoch goes through the four clips until it has seen 400
    with pytest.raises(KeyboardInterrupt):
        signreel.train("isolated", signs, tmp_path / "long", epochs=3 * 86400 // passes_per_epoch, device="cpu")
    expected = "needs about 3.0 days or more in all, at 24.0 frames a second; use a GPU, or fewer --epochs\n"
    assert capsys.readouterr().err.endswith(expected)
    with pytest.raises(KeyboardInterrupt):
        signreel.train("isolated", signs, tmp_path / "short", epochs=3500 // passes_per_epoch, device="cpu")
    assert capsys.readouterr().err == ""


def test_the_forecast_counts_every_training_of_a_run():
    assert CONTINUOUS_PRESETS["paper"].least_passes == 100
    assert preset_config("released", "face").least_passes == 3 * 35
    assert preset_config("paper", "face").least_passes == 5 * 30  # no zoom, and then each of four ratios
