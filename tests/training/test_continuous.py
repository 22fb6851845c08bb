import json
import re

import pytest
from builders import run_main

import signreel
from signreel.errors import UsageError

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("glosses")
    signreel.demo(home / "demo", clips=6, task="continuous")
    signreel.prepare(home / "demo/corpus", home / "studio", view="native")
    signreel.scenes(home / "studio", home / "parks", backgrounds=home / "demo/scenes/park", variants=2)
    options = ["--preset", "tiny", "--epochs", 8, "--dae", "--backgrounds", home / "demo/scenes"]
    done = run_main("train", "continuous", home / "studio", home / "run", *options)
    assert done.returncode == 0, done.stderr
    return home


def test_training_lowers_the_loss(home, tmp_path):
    """Answering blank alone halves the loss, so the model must get well below that."""
    trained = signreel.train("continuous", home / "studio", tmp_path, preset="tiny", rate=0.01)
    epochs = trained.record.rounds[0].epochs
    assert epochs[-1].losses["CTC"] < 0.4 * epochs[0].losses["CTC"]


def test_the_loss_falls_with_backgrounds_and_the_auto_encoder_too(home):
    epochs = json.loads((home / "run/run.json").read_text())["rounds"][0]["epochs"]
    assert epochs[-1]["losses"]["CTC"] < 0.75 * epochs[0]["losses"]["CTC"]


def test_the_table_has_means_over_variants_and_says_that_scenes_were_seen(home):
    figures = signreel.evaluate(home / "run", [home / "studio", home / "parks"])
    studio, first, second = figures.values()
    assert first["variants"]["wer"] == pytest.approx((first["wer"] + second["wer"]) / 2)
    assert first["wer"] == pytest.approx(100 * (first["S"] + first["D"] + first["I"]) / first["N"])
    assert (studio["notes"], first["notes"]) == ([], ["the scene of 1 clip was also a training scene"])
    assert re.search(r"WER +95% interval +sub +del +ins.*mean of \S*parks/variant-\*", str(figures), re.DOTALL)
    page = (home / "run/report.html").read_text()
    assert page.count("signer features, and below that background features") == 3


def test_transcribe_reads_what_evaluate_does(home, tmp_path):
    clip = signreel.load(home / "studio", "test")[0]
    (text,) = signreel.transcribe(home / "run", home / "demo/corpus" / clip.source.path, show=tmp_path).values()
    (figures,) = signreel.evaluate(home / "run", home / "studio").values()
    assert len(text.split()) == figures["N"] - figures["D"] + figures["I"]
    assert len(list(tmp_path.glob("*.mp4"))) == 1


def test_the_oracle_trains_on_a_scenes_set_and_is_scored_in_the_studio(home, tmp_path):
    signreel.train(
        "continuous", home / "parks/variant-1", tmp_path, preset="tiny", epochs=1, model="baseline", precision="mixed"
    )
    studio, parks = signreel.evaluate(tmp_path, [home / "studio", home / "parks/variant-1"], split="train").values()
    assert (len(studio["notes"]), parks["notes"][0]) == (1, "the scene of 4 clips was also a training scene")


def test_the_paper_preset_takes_steps_at_full_size(home, tmp_path):
    signreel.prepare(home / "studio", tmp_path / "short", view="native", fps=12, limit=3)
    call = {"weights": "none", "epochs": 1, "dae": True, "backgrounds": home / "demo/scenes"}
    (epoch,) = signreel.train("continuous", tmp_path / "short", tmp_path / "run", **call).record.rounds[0].epochs
    assert list(epoch.losses) == ["CTC", "VE", "VA", "sim", "rec"]


def test_the_auto_encoder_needs_backgrounds(home, tmp_path):
    with pytest.raises(UsageError, match="--dae needs --backgrounds"):
        signreel.train("continuous", home / "studio", tmp_path, dae=True)
