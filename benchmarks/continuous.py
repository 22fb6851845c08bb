"""The continuous stage: does it survive a change of background? And the speed of the `paper` preset.

DATA holds scenes/, in five classes. Run it again to go on after an interruption.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from runs import SPEED_HEADER, arguments, step_speeds, timed_training

import signreel
from signreel.training.continuous.augmentation import BackgroundMixer
from signreel.training.continuous.config import PRESETS
from signreel.training.continuous.model import ContinuousModel
from signreel.training.recognizer import Vocabulary

UNSEEN, SEEN = ("city", "indoor"), ("coast", "facade", "nature")
VARIANTS = 3


def classes(call: argparse.Namespace, names: tuple[str, ...]) -> list[Path]:
    return [call.data / "scenes" / name for name in names]


def studio(call: argparse.Namespace) -> Path:
    home = call.work / f"glosses-{call.seed}"
    signreel.demo(home / "demo", clips=400, seed=call.seed, task="continuous", progress=True)
    signreel.prepare(home / "demo/corpus", home / "studio", view="native", progress=True)
    return home


def across_backgrounds(call: argparse.Namespace) -> None:
    home, seen = studio(call), classes(call, SEEN)
    signreel.scenes(
        home / "studio", home / "unseen", backgrounds=classes(call, UNSEEN), split="test", variants=VARIANTS
    )
    signreel.scenes(home / "studio", home / "seen", backgrounds=seen, split=["train", "dev"], progress=True)
    print("| Run | WER in the studio | WER on unseen scenes | Minutes |\n|---|--:|--:|--:|")
    for name, trained_on, options in (
        ("VAC", "studio", {}),
        ("VAC + BR + DAE", "studio", {"backgrounds": seen, "dae": True}),
        ("VAC + BR", "studio", {"backgrounds": seen}),
        ("Oracle", "seen/variant-1", {}),
    ):
        minutes = timed_training("continuous", home / trained_on, home / name, **options)
        in_studio, on_scenes, *_ = signreel.evaluate(home / name, [home / "studio", home / "unseen"]).values()
        cells = (
            "{:.1f} ({:.1f} to {:.1f})".format(its["wer"], *its["interval"])
            for its in (in_studio, on_scenes["variants"])
        )
        print(f"| {name} | {' | '.join(cells)} | {minutes:.1f} |", flush=True)


def at_full_size(call: argparse.Namespace) -> None:
    """From random weights, which take as long as any."""
    prepared = studio(call) / "studio"
    vocabulary = Vocabulary.of([row["label"] for row in signreel.load(prepared).columns("label")], is_letters=False)
    print(f"\n{SPEED_HEADER}")
    for name, has_dae in (("VAC", False), ("VAC + BR + DAE", True)):
        model = ContinuousModel(config := replace(PRESETS["paper"], has_dae=has_dae), vocabulary)
        model.prepare_for_training(BackgroundMixer(classes(call, SEEN), config) if has_dae else None)
        print(f"| `paper`, {name} | {step_speeds(model, config.schedule, prepared)}")


if __name__ == "__main__":
    parts = {"backgrounds": across_backgrounds, "speed": at_full_size}
    call = arguments(__doc__, list(parts))
    for part in call.parts:
        parts[part](call)
