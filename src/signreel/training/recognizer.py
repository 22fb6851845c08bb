"""What the trainer and the decoders need of a model, and inference over clips, shared out between the processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from signreel.training.context import DistributedContext
from signreel.training.decoding import BLANK, Vocabulary, beam_search, greedy
from signreel.training.loader import ExampleDataset, InputSpec
from signreel.training.splits import Example
from signreel.vision.boxes import Box

Batch = dict[str, Any]
T = TypeVar("T")

_BATCH_FRAMES = 400


@dataclass(frozen=True)
class ModelOutput:
    """What a model makes of one clip."""

    log_probs: np.ndarray  # (steps, classes)
    attention: np.ndarray | None = None  # (T, h, w)


class Recognizer(nn.Module):
    input_spec: InputSpec
    backbone: nn.Module
    beam = 1  # for `decode`
    progress = 1.0  # the share of its training that is done; the loop sets it

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def dataset(self, examples: Sequence[Example], *, is_reused: bool = False) -> ExampleDataset:
        return ExampleDataset(examples, self.input_spec, is_reused=is_reused)

    def steps(self, frames: int) -> int:
        """How many outputs a training clip gives."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        """By name, each summed over the batch's clips. Their total is what training lowers."""
        raise NotImplementedError

    def infer(self, batch: Batch) -> list[ModelOutput]:
        raise NotImplementedError

    def decode(self, output: ModelOutput) -> str:
        """Without a language model."""
        found = greedy(output.log_probs) if self.beam == 1 else beam_search(output.log_probs, self.beam)
        return self.vocabulary.text(found)

    def after_step(self) -> None:
        """Called once the optimiser has moved the weights."""

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        """Without the tensors that only training needs."""
        return self.state_dict()

    def ctc(self, logits: torch.Tensor, steps: Sequence[int], labels: Sequence[str]) -> torch.Tensor:
        """Of (B, T, classes) `logits`, summed over the clips."""
        targets = [self.vocabulary.numbers(label) for label in labels]
        flat = torch.tensor([number for target in targets for number in target], dtype=torch.long, device=logits.device)
        log_probs = logits.float().log_softmax(-1).transpose(0, 1)
        return functional.ctc_loss(log_probs, flat, list(steps), list(map(len, targets)), BLANK, reduction="sum")


def chance(probability: float) -> bool:
    """Augmentation draws from PyTorch's generator, which the trainer seeds at every step."""
    return bool(torch.rand(()) < probability)


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def unpadded_clips(batch: Batch) -> list[torch.Tensor]:
    """Each clip's (T, H, W, 3) frames. No padding reaches a model, so none can change a result."""
    shapes = zip(batch["frames"], batch["lengths"].tolist(), batch["sizes"].tolist(), strict=True)
    return [frames[:length, :height, :width] for frames, length, (height, width) in shapes]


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
