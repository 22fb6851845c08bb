"""Runs a model over clips, shared out between the processes."""

from collections.abc import Callable
from typing import TypeVar

import torch

from signreel.training.examples import Examples
from signreel.training.machine import Machine
from signreel.training.recognizer import Reading, Recognizer
from signreel.vision.boxes import Box

T = TypeVar("T")

_BATCH_FRAMES = 400


def read_all(model: Recognizer, examples: Examples, machine: Machine, keep: Callable[[Reading, Box], T]) -> list[T]:
    """For each example in order, what `keep` takes from its reading and its view box."""
    model.eval()
    kept: dict[int, T] = {}
    for batch in examples.loader(machine, examples.sampler(machine, _BATCH_FRAMES, shuffle=False)):
        if batch["label"]:
            with torch.inference_mode(), machine.autocast(), machine.minding_memory():
                readings = model.read(machine.put(batch))
            kept.update(zip(batch["index"], map(keep, readings, batch["view_box"]), strict=True))
    gathered = {index: value for part in machine.gather(kept) for index, value in part.items()}
    return [gathered[index] for index in range(len(examples))]


def read_texts(model: Recognizer, examples: Examples, machine: Machine) -> list[str]:
    return read_all(model, examples, machine, lambda reading, _: model.text(reading))
