"""The fingerspelling stage: on the demo, on photos of real hands, and the speed of the `paper` preset.

DATA holds signers/, fingertips.json and handshapes/. Run it again to go on after an interruption.
"""

import argparse
from dataclasses import replace

import digits
from runs import SPEED_HEADER, arguments, step_speeds, timed_training

import signreel
from signreel.training.fingerspelling.config import preset_config
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.recognizer import Vocabulary

DIGIT_CLIPS = 600
DIGIT_RATIOS = (0.6, 0.7)


def show(name: str, run: str, figures: dict, minutes: float) -> None:
    ladder = " → ".join(f"{figure:.1f}" for figure in figures["by_round"])
    final = "{:.1f} ({:.1f} to {:.1f})".format(figures["letter_accuracy"], *figures["interval"])
    box = f"{figures['hand_iou']:.2f} | {figures['hand_miss_rate']:.2f}"
    print(f"| {name} | {run} | {ladder} | {final} | {box} | {minutes:.1f} |", flush=True)


def on_the_demo(call: argparse.Namespace) -> None:
    demo, run = call.work / f"spelling-{call.seed}", call.work / f"spelling-{call.seed}-run"
    signreel.demo(demo, clips=600, seed=call.seed, progress=True)
    minutes = timed_training("fingerspelling", demo / "set", run)
    (figures,) = signreel.evaluate(run, demo / "set", hand_boxes=demo / "truth/hands.csv").values()
    show("Demo", "attention", figures, minutes)


def on_real_hands(call: argparse.Namespace) -> None:
    corpus, prepared = call.work / "digits", call.work / "digits-set"
    if not (corpus / "clips.csv").exists():
        digits.build(call.data, corpus, DIGIT_CLIPS)
    signreel.prepare(corpus / "clips.csv", prepared, progress=True)
    for name, options in (("attention", {"ratios": DIGIT_RATIOS}), ("no attention", {"attention": False})):
        minutes = timed_training("fingerspelling", prepared, run := call.work / f"digits {name}", **options)
        (figures,) = signreel.evaluate(run, prepared, hand_boxes=corpus / "hands.csv").values()
        show("Real hands", name, figures, minutes)


def at_full_size(call: argparse.Namespace) -> None:
    """From random weights, which take as long as any."""
    signreel.prepare(call.data / "signers", prepared := call.work / "faces", view="face")
    vocabulary = Vocabulary.of([row["label"] for row in signreel.load(prepared).columns("label")], is_letters=True)
    print(f"\n{SPEED_HEADER}")
    for backbone in ("alexnet", "resnet18"):
        config = replace(preset_config("paper", "face"), backbone=backbone)
        print(
            f"| `paper`, {backbone} | {step_speeds(FingerspellingModel(config, vocabulary), config.schedule, prepared)}"
        )


if __name__ == "__main__":
    parts = {"demo": on_the_demo, "hands": on_real_hands, "speed": at_full_size}
    call = arguments(__doc__, list(parts))
    print("| Corpus | Model | Round by round | With the language model | Last box: IoU | Miss rate | Minutes |")
    print("|---|---|---|--:|--:|--:|--:|")
    for part in call.parts:
        parts[part](call)
