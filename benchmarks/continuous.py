"""The continuous stage: does it survive a change of background? And the speed of the `paper` preset.

DATA holds scenes/, which training mixes in. Run it again to go on after an interruption.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest import mock

from runs import SPEED_HEADER, arguments, step_speeds, timed_training

import signreel
from signreel.training.continuous.augmentation import BackgroundMixer
from signreel.training.continuous.config import PRESETS
from signreel.training.continuous.model import ContinuousModel
from signreel.training.recognizer import Vocabulary

TINY = PRESETS["tiny"]
# The tiny network, with nothing in its method that Jang et al. do not have.
PUBLISHED = replace(
    TINY,
    recolours=False,
    centres_clips=False,
    centres_codes=False,
    decorrelates_halves=False,
    reconstruction_weight=1,
    least_frame_weight=PRESETS["paper"].least_frame_weight,
    most_frame_weight=PRESETS["paper"].most_frame_weight,
)


def studio(call: argparse.Namespace) -> Path:
    home = call.work / f"glosses-{call.seed}"
    signreel.demo(home / "demo", clips=240, seed=call.seed, task="continuous", progress=True)
    signreel.prepare(home / "demo/corpus", home / "studio", view="native", keep="frames", progress=True)
    return home


def across_backgrounds(call: argparse.Namespace) -> None:
    if not call.test_scenes:
        raise SystemExit("give --test-scenes a folder of pictures that no tuning has seen")
    home, mixing = studio(call), {"backgrounds": call.data / "scenes"}
    signreel.scenes(home / "studio", home / "unseen", backgrounds=call.test_scenes, split="test", seed=call.seed)
    print("| Run | WER in the studio | WER on unseen scenes | Minutes |\n|---|--:|--:|--:|")
    for name, config, options in (
        ("VAC", PUBLISHED, {}),
        ("VAC + BR", PUBLISHED, mixing),
        ("VAC + BR + DAE", PUBLISHED, {**mixing, "dae": True}),
        ("tiny's own BR + DAE", TINY, {**mixing, "dae": True}),
    ):
        with mock.patch.dict(PRESETS, tiny=config):
            minutes = timed_training("continuous", home / "studio", home / name, seed=call.seed, **options)
        figures = signreel.evaluate(home / name, [home / "studio", home / "unseen"]).values()
        cells = ("{:.1f} ({:.1f} to {:.1f})".format(its["wer"], *its["interval"]) for its in figures)
        print(f"| {name} | {' | '.join(cells)} | {minutes:.1f} |", flush=True)


def at_full_size(call: argparse.Namespace) -> None:
    """From random weights, which take as long as any."""
    prepared = studio(call) / "studio"
    vocabulary = Vocabulary.of([row["label"] for row in signreel.load(prepared).columns("label")], is_letters=False)
    print(f"\n{SPEED_HEADER}")
    for name, has_dae in (("VAC", False), ("VAC + BR + DAE", True)):
        model = ContinuousModel(config := replace(PRESETS["paper"], has_dae=has_dae), vocabulary)
        model.prepare_for_training(BackgroundMixer(call.data / "scenes", config) if has_dae else None)
        print(f"| `paper`, {name} | {step_speeds(model, config.schedule, prepared)}")


if __name__ == "__main__":
    parts = {"backgrounds": across_backgrounds, "speed": at_full_size}
    call = arguments(__doc__, list(parts))
    for part in call.parts:
        parts[part](call)
