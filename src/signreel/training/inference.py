"""Runs a model over clips, shared out between the processes."""

from collections.abc import Callable
from typing import TypeVar

import torch

from signreel.training.examples import ExampleDataset
from signreel.training.machine import DistributedContext
from signreel.training.recognizer import ModelOutput, Recognizer
from signreel.vision.boxes import Box

T = TypeVar("T")

_BATCH_FRAMES = 400


def run_inference(
    model: Recognizer, examples: ExampleDataset, context: DistributedContext, keep: Callable[[ModelOutput, Box], T]
) -> list[T]:
    """For each example in order, what `keep` takes from its output and its view box."""
    model.eval()
    kept: dict[int, T] = {}
    for batch in examples.loader(context, examples.sampler(context, _BATCH_FRAMES, shuffle=False)):
        if batch["label"]:
            with torch.inference_mode(), context.autocast(), context.reporting_oom():
                outputs = model.infer(context.to_device(batch))
            kept.update(zip(batch["index"], map(keep, outputs, batch["view_box"]), strict=True))
    gathered = {index: value for part in context.all_gather(kept) for index, value in part.items()}
    return [gathered[index] for index in range(len(examples))]


def predict_texts(model: Recognizer, examples: ExampleDataset, context: DistributedContext) -> list[str]:
    return run_inference(model, examples, context, lambda output, _: model.decode(output))
