"""Measure the fingerspelling model on the demo and on photos of real hands, and time the `paper` preset.

DATA holds signers/, fingertips.json and handshapes/. Run it again to go on after an interruption.
"""

import argparse
from dataclasses import replace

import digits
from runs import SPEED_HEADER, arguments, step_speeds, timed_training, vocabulary_of, with_interval

import signreel
from signreel.tasks.fingerspelling import LETTERS
from signreel.training.fingerspelling.config import preset_config
from signreel.training.fingerspelling.model import FingerspellingModel

DEMO_CLIPS = 600
DIGIT_CLIPS = 600
DIGIT_RATIOS = (0.6, 0.7)


def print_row(corpus: str, model: str, figures: dict, minutes: float) -> None:
    """Print one run's row of the table."""
    by_round = " → ".join(f"{figure:.1f}" for figure in figures["by_round"])
    final = with_interval(figures["letter_accuracy"], figures["interval"])
    box = f"{figures['hand_iou']:.2f} | {figures['hand_miss_rate']:.2f}"
    print(f"| {corpus} | {model} | {by_round} | {final} | {box} | {minutes:.1f} |", flush=True)


def on_the_demo(call: argparse.Namespace) -> None:
    """Train and score `tiny` on the drawn demo."""
    demo = call.work / f"spelling-{call.seed}"
    run = call.work / f"spelling-{call.seed}-run"
    signreel.demo(demo, clips=DEMO_CLIPS, seed=call.seed, progress=True)
    minutes = timed_training("fingerspelling", demo / "set", run)
    (figures,) = signreel.evaluate(run, demo / "set", hand_boxes=demo / "truth/hands.csv").values()
    print_row("Demo", "attention", figures, minutes)


def on_real_hands(call: argparse.Namespace) -> None:
    """Train and score `tiny` on photos of real hands, with attention and without."""
    corpus = call.work / "digits"
    prepared = call.work / "digits-set"
    if not (corpus / "clips.csv").exists():
        digits.build(call.data, corpus, DIGIT_CLIPS)
    signreel.prepare(corpus / "clips.csv", prepared, progress=True)
    for name, options in (("attention", {"ratios": DIGIT_RATIOS}), ("no attention", {"attention": False})):
        run = call.work / f"digits {name}"
        minutes = timed_training("fingerspelling", prepared, run, **options)
        (figures,) = signreel.evaluate(run, prepared, hand_boxes=corpus / "hands.csv").values()
        print_row("Real hands", name, figures, minutes)


def at_full_size(call: argparse.Namespace) -> None:
    """Time the `paper` preset from random weights, which take as long as any."""
    prepared = call.work / "faces"
    signreel.prepare(call.data / "signers", prepared, view="face")
    vocabulary = vocabulary_of(prepared, LETTERS)
    print(f"\n{SPEED_HEADER}")
    for backbone in ("alexnet", "resnet18"):
        config = replace(preset_config("paper", "face"), backbone=backbone)
        model = FingerspellingModel(config, vocabulary)
        print(f"| `paper`, {backbone} | {step_speeds(model, config.schedule, prepared)}")


if __name__ == "__main__":
    parts = {"demo": on_the_demo, "hands": on_real_hands, "speed": at_full_size}
    call = arguments(__doc__, list(parts))
    print("| Corpus | Model | Round by round | With the language model | Last box: IoU | Miss rate | Minutes |")
    print("|---|---|---|--:|--:|--:|--:|")
    for part in call.parts:
        parts[part](call)
