"""The training benchmarks share these steps. Each is skipped or taken up again if WORK already has it."""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import signreel
from signreel.options import DeviceOptions
from signreel.scoring.metrics import METRICS
from signreel.tasks.task import TokenKind
from signreel.training.config import Schedule
from signreel.training.context import DistributedContext, local_context
from signreel.training.recognizer import Recognizer, run_inference
from signreel.training.splits import Example, examples_in
from signreel.training.trainer import Trainer, TrainerArgs
from signreel.training.vocabulary import Vocabulary

SPEED_HEADER = (
    "| Model | Device | Training frames a second | Time in steps, not waiting for clips | Inference, ms a frame |\n"
    "|---|---|--:|--:|--:|"
)
GPU_FRAMES = 15_000  # too many to keep in memory, so that worker processes decode them as they would a real corpus
CPU_TRAINING_CLIPS = 6
CPU_INFERENCE_CLIPS = 4


def arguments(description: str, parts: list[str]) -> argparse.Namespace:
    """Parse the command line of a benchmark that has these `parts`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the corpora and the runs")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the demo")
    parser.add_argument("--test-scenes", type=Path, help="pictures that no training or tuning has seen")
    parser.add_argument("--signs", type=Path, help="isolated signs: a folder for each, with numbered takes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def timed_training(task: str, sets: Any, run: Path, **options: Any) -> float:
    """Finish a training, and return its minutes, added up over every time that it was started."""
    note = run.with_suffix(".minutes.json")
    minutes = json.loads(note.read_text()) if note.exists() else 0
    if not (run / "run.json").exists():
        started = time.monotonic()
        try:
            signreel.train(task, sets, run, **{"preset": "tiny", "progress": True, **options})
        finally:
            minutes += (time.monotonic() - started) / 60
            note.write_text(json.dumps(minutes))
    return minutes


def with_interval(figure: float, interval: list[float]) -> str:
    """Return a table's cell for a score and its 95% interval."""
    low, high = interval
    return f"{figure:.1f} ({low:.1f} to {high:.1f})"


def vocabulary_of(prepared: Path, kind: TokenKind) -> Vocabulary:
    """Return the vocabulary of all the labels in a set."""
    return Vocabulary.of([row["label"] for row in signreel.load(prepared).columns("label")], kind)


def _copied(examples: list[Example], least_frames: int) -> list[Example]:
    """Return copies of `examples` with at least so many frames in all. Each copy counts as a clip of its own."""
    copies = -(-least_frames // sum(example.frames for example in examples))
    return [replace(example, id=f"{example.id} {copy}") for copy in range(copies) for example in examples]


def _training_speed(
    model: Recognizer, schedule: Schedule, examples: list[Example], context: DistributedContext
) -> tuple[float, float]:
    """Train for an epoch, and return the frames a second and the share of the time in steps, after the first tenth."""
    dataset = model.dataset(examples)
    trainer = Trainer(model, schedule, "", TrainerArgs(context, METRICS["wer"], seed=0, progress=False))
    sampler = dataset.sampler(context, schedule.batch_frames, max_clips=schedule.batch_clips)
    first_weights = [weights.detach().clone() for weights in model.backbone.parameters()]
    steps = []
    last_ended = time.perf_counter()
    for batch in dataset.loader(context, sampler):
        started = time.perf_counter()
        trainer.step(batch)
        if context.device.type == "cuda":
            torch.cuda.synchronize()
        ended = time.perf_counter()
        steps.append((int(batch["lengths"].sum()), started - last_ended, ended - started))
        last_ended = ended
    for weights, first in zip(model.backbone.parameters(), first_weights, strict=True):
        assert weights.isfinite().all()
        assert not weights.equal(first)
    warm_steps = steps[max(len(steps) // 10, 1) :]
    frames, waiting_seconds, working_seconds = map(sum, zip(*warm_steps, strict=True))
    seconds = waiting_seconds + working_seconds
    return frames / seconds, working_seconds / seconds


def _inference_ms(model: Recognizer, examples: list[Example], context: DistributedContext) -> float:
    """Return the milliseconds for each frame that loading, reading and decoding `examples` takes."""
    started = time.perf_counter()
    run_inference(model, model.dataset(examples), context, lambda output, _: model.decode(output))
    return 1000 * (time.perf_counter() - started) / sum(example.frames for example in examples)


def step_speeds(model: Recognizer, schedule: Schedule, prepared: Path) -> str:
    """Return the cells of a table's row, from real steps through the real loader, on a GPU if there is one."""
    context = local_context(DeviceOptions())
    examples = examples_in([signreel.load(prepared, "train")])
    if context.device.type == "cuda":
        device = torch.cuda.get_device_name()
        trained_on = inferred = _copied(examples, GPU_FRAMES)
    else:
        device = "CPU"
        trained_on = examples[:CPU_TRAINING_CLIPS]
        inferred = examples[:CPU_INFERENCE_CLIPS]
    frames_a_second, working_share = _training_speed(model, schedule, trained_on, context)
    inference_ms = _inference_ms(model, inferred, context)
    return f"{device} | {frames_a_second:,.0f} | {working_share:.0%} | {inference_ms:.3g} |"
