"""Measure how well the continuous model survives a change of background, and time the `paper` preset.

DATA holds scenes/, which training mixes in. Run it again to go on after an interruption.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest import mock

from runs import SPEED_HEADER, arguments, step_speeds, timed_training, vocabulary_of, with_interval

import signreel
from signreel.tasks.continuous import GLOSSES
from signreel.training.continuous.augmentation import BackgroundMixer
from signreel.training.continuous.config import CONTINUOUS_PRESETS
from signreel.training.continuous.model import ContinuousModel

DEMO_CLIPS = 240
PAPER = CONTINUOUS_PRESETS["paper"]
TINY = CONTINUOUS_PRESETS["tiny"]
# This is the tiny network, with nothing in its method that Jang et al. do not have.
TINY_AS_PUBLISHED = replace(
    TINY,
    recolours=False,
    centres_clips=False,
    centres_codes=False,
    decorrelates_halves=False,
    reconstruction_weight=1,
    least_frame_weight=PAPER.least_frame_weight,
    most_frame_weight=PAPER.most_frame_weight,
)


def studio_set(call: argparse.Namespace) -> Path:
    """Draw the continuous demo, and return the folder of its set in the native view."""
    home = call.work / f"glosses-{call.seed}"
    signreel.demo(home / "demo", clips=DEMO_CLIPS, seed=call.seed, task="continuous", progress=True)
    signreel.prepare(home / "demo/corpus", home / "studio", view="native", keep="frames", progress=True)
    return home / "studio"


def across_backgrounds(call: argparse.Namespace) -> None:
    """Train each method in the studio, and score it there and on scenes that it never saw."""
    if not call.test_scenes:
        raise SystemExit("give --test-scenes a folder of pictures that no tuning has seen")
    studio = studio_set(call)
    unseen = studio.with_name("unseen")
    signreel.scenes(studio, unseen, backgrounds=call.test_scenes, split="test", seed=call.seed)
    mixing = {"backgrounds": call.data / "scenes"}
    print("| Run | WER in the studio | WER on unseen scenes | Minutes |\n|---|--:|--:|--:|")
    for name, config, options in (
        ("VAC", TINY_AS_PUBLISHED, {}),
        ("VAC + BR", TINY_AS_PUBLISHED, mixing),
        ("VAC + BR + DAE", TINY_AS_PUBLISHED, {**mixing, "dae": True}),
        ("tiny's own BR + DAE", TINY, {**mixing, "dae": True}),
    ):
        run = studio.with_name(name)
        with mock.patch.dict(CONTINUOUS_PRESETS, tiny=config):
            minutes = timed_training("continuous", studio, run, seed=call.seed, **options)
        figures_by_set = signreel.evaluate(run, [studio, unseen])
        cells = [with_interval(figures["wer"], figures["interval"]) for figures in figures_by_set.values()]
        print(f"| {name} | {' | '.join(cells)} | {minutes:.1f} |", flush=True)


def at_full_size(call: argparse.Namespace) -> None:
    """Time the `paper` preset from random weights, which take as long as any."""
    prepared = studio_set(call)
    vocabulary = vocabulary_of(prepared, GLOSSES)
    print(f"\n{SPEED_HEADER}")
    for name, has_dae in (("VAC", False), ("VAC + BR + DAE", True)):
        config = replace(PAPER, has_dae=has_dae)
        model = ContinuousModel(config, vocabulary)
        model.add_training_parts(BackgroundMixer(call.data / "scenes", config) if has_dae else None)
        print(f"| `paper`, {name} | {step_speeds(model, config.schedule, prepared)}")


if __name__ == "__main__":
    parts = {"backgrounds": across_backgrounds, "speed": at_full_size}
    call = arguments(__doc__, list(parts))
    for part in call.parts:
        parts[part](call)
