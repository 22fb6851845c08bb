"""What the training benchmarks share. Each step is skipped or taken up again if WORK has it."""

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
from signreel.training.config import Schedule
from signreel.training.context import local_context
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import Recognizer, run_inference
from signreel.training.splits import examples_in
from signreel.training.trainer import Trainer, TrainerArgs


def arguments(description: str, parts: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the corpora and the runs")
    parser.add_argument("--seed", type=int, default=0, help="of the demo")
    parser.add_argument("--test-scenes", type=Path, help="pictures that no training or tuning has seen")
    parser.add_argument("--signs", type=Path, help="isolated signs: a folder for each, with numbered takes")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def timed_training(task: str, sets: Any, run: Path, **options: Any) -> float:
    """Its minutes, added up over every time that it was started."""
    note, started = run.with_suffix(".minutes.json"), time.monotonic()
    minutes = json.loads(note.read_text()) if note.exists() else 0
    if not (run / "run.json").exists():
        try:
            signreel.train(task, sets, run, **{"preset": "tiny", "progress": True, **options})
        finally:
            note.write_text(json.dumps(minutes := minutes + (time.monotonic() - started) / 60))
    return minutes


def step_speeds(model: Recognizer, schedule: Schedule, clips: Path) -> str:
    """A table row, from real steps through the real loader, on a GPU if there is one."""
    context = local_context(DeviceOptions())
    is_gpu = context.device.type == "cuda"
    listed = examples_in([signreel.load(clips, "train")])
    if is_gpu:
        copies = -(-15000 // sum(each.frames for each in listed))
        listed = [replace(each, id=f"{each.id} {copy}") for copy in range(copies) for each in listed]
    examples = ExampleDataset(listed if is_gpu else listed[:6], model.input_spec)
    trainer = Trainer(model, schedule, "", TrainerArgs(context, METRICS["wer"], 0, False))
    sampler = examples.sampler(context, schedule.batch_frames, max_clips=schedule.batch_clips)
    before = [each.detach().clone() for each in model.backbone.parameters()]
    steps, ended = [], time.perf_counter()
    for batch in examples.loader(context, sampler):
        started = time.perf_counter()
        trainer.step(batch)
        if is_gpu:
            torch.cuda.synchronize()
        steps.append((int(batch["lengths"].sum()), started - ended, (ended := time.perf_counter()) - started))
    assert all(
        each.isfinite().all() and not each.equal(old)
        for each, old in zip(model.backbone.parameters(), before, strict=True)
    )
    frames, waiting, working = map(sum, zip(*steps[max(len(steps) // 10, 1) :], strict=True))
    held_out, started = ExampleDataset(listed if is_gpu else listed[:4], model.input_spec), time.perf_counter()
    run_inference(model, held_out, context, lambda output, _: model.decode(output))
    inference_ms = 1000 * (time.perf_counter() - started) / sum(each.frames for each in held_out.listed)
    device = torch.cuda.get_device_name() if is_gpu else "CPU"
    return (
        f"{device} | {frames / (waiting + working):,.0f} | {working / (waiting + working):.0%} | {inference_ms:.1f} |"
    )


SPEED_HEADER = (
    "| Model | Device | Training frames a second | Time in steps, not waiting for clips | Inference, ms a frame |\n"
    "|---|---|--:|--:|--:|"
)
