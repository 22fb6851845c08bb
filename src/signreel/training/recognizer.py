"""A recogniser is a network that reads tokens from clips. It has all that training and inference need of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from signreel.training.batching import copy_to
from signreel.training.context import DistributedContext, PaddedBatch
from signreel.training.decoding import beam_search, greedy
from signreel.training.loader import ArraySpec, ExampleDataset
from signreel.training.splits import Example
from signreel.training.vocabulary import BLANK, Vocabulary
from signreel.vision.boxes import Box

T = TypeVar("T")

MINUS_INFINITY = -1e4  # a finite stand-in that fits in float16
_INFERENCE_BATCH_FRAMES = 400


@dataclass(frozen=True)
class ModelOutput:
    """A recogniser's output for one clip, before it is decoded."""

    log_probs: np.ndarray  # (steps, classes)
    attention: np.ndarray | None = None  # (T, h, w), if the model has attention


class Recognizer(nn.Module):
    """A subclass gives its `input_spec`, and implements `steps`, `losses` and `infer`."""

    input_spec: ArraySpec
    backbone: nn.Module  # only a model that reads pixels has a backbone
    beam = 1  # the width of the search without a language model; 1 is greedy
    progress = 1.0  # the share of the training that is done, which the trainer sets before each step

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary

    def steps(self, frames: int) -> int:
        """Return how many outputs a training clip of this many `frames` gives."""
        raise NotImplementedError

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        """Return the losses by name, each summed over the batch's clips. Training lowers their total."""
        raise NotImplementedError

    def infer(self, batch: PaddedBatch) -> list[ModelOutput]:
        """Return the output for each clip of `batch`."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Do whatever must follow the optimiser's change to the weights."""

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        """Return the state dict without the tensors that only training needs."""
        return self.state_dict()

    def dataset(self, examples: Sequence[Example], *, is_reused: bool = False) -> ExampleDataset:
        """Return `examples` as a dataset of the arrays that this model takes."""
        return ExampleDataset(examples, self.input_spec, is_reused=is_reused)

    def can_learn_from(self, example: Example) -> bool:
        """Say whether `example` has a label, and enough frames for CTC to emit that label."""
        return 0 < self.vocabulary.steps_needed(example.label) <= self.steps(example.frames)

    def search(self, output: ModelOutput) -> list[int]:
        """Return the numbers of the tokens in `output`, found without a language model."""
        return greedy(output.log_probs) if self.beam == 1 else beam_search(output.log_probs, self.beam)

    def decode(self, output: ModelOutput) -> str:
        """Return the text of `output`, found without a language model."""
        return self.vocabulary.text(self.search(output))

    def ctc(self, logits: torch.Tensor, steps: Sequence[int], labels: Sequence[str]) -> torch.Tensor:
        """Return the CTC loss of (B, T, classes) `logits`, summed over the clips. `steps` has each clip's length."""
        return self.ctc_of_numbers(logits, steps, [self.vocabulary.numbers(label) for label in labels])

    def ctc_of_numbers(self, logits: torch.Tensor, steps: Sequence[int], targets: Sequence[list[int]]) -> torch.Tensor:
        """Return the same loss as `ctc`, for labels that are given as the classes of their tokens."""
        target_lengths = [len(target) for target in targets]
        all_numbers = [number for target in targets for number in target]
        joined_targets = copy_to(logits.device, torch.tensor(all_numbers, dtype=torch.long))
        log_probs = logits.float().log_softmax(-1).transpose(0, 1)
        return functional.ctc_loss(log_probs, joined_targets, list(steps), target_lengths, BLANK, reduction="sum")


def without_blank(logits: torch.Tensor) -> torch.Tensor:
    """Return (..., classes) `logits` in which CTC's blank has no chance."""
    is_blank = torch.arange(logits.shape[-1], device=logits.device) == BLANK
    return logits.masked_fill(is_blank, MINUS_INFINITY)


def unpadded_clips(batch: PaddedBatch) -> list[torch.Tensor]:
    """Return each clip's (T, H, W, C) frames. The padding is cut off, so that it cannot affect a result."""
    clips = zip(batch["frames"], batch["lengths"].tolist(), batch["sizes"].tolist(), strict=True)
    return [frames[:length, :height, :width] for frames, length, (height, width) in clips]


def unpadded_log_probs(logits: torch.Tensor, steps: Sequence[int]) -> list[np.ndarray]:
    """Turn (B, T, classes) `logits` into the (steps, classes) log probabilities of each clip."""
    log_probs = logits.float().log_softmax(-1).cpu().numpy()
    return [padded[:count] for padded, count in zip(log_probs, steps, strict=True)]


def run_inference(
    model: Recognizer, dataset: ExampleDataset, context: DistributedContext, keep: Callable[[ModelOutput, Box], T]
) -> list[T]:
    """Run `model` on every example, and return `keep(output, view_box)` for each, in order.

    A view box is the region of the original picture that the clip's frames show.
    """
    model.eval()
    kept: dict[int, T] = {}
    for batch in dataset.loader(context, dataset.sampler(context, _INFERENCE_BATCH_FRAMES, shuffle=False)):
        if not batch["label"]:  # a process gets an empty batch where there are too few clips to go round
            continue
        with torch.inference_mode(), context.autocast(), context.explaining_out_of_memory():
            outputs = model.infer(context.to_device(batch))
        for index, output, view_box in zip(batch["index"], outputs, batch["view_box"], strict=True):
            kept[index] = keep(output, view_box)
    for others_kept in context.all_gather(kept):
        kept |= others_kept
    return [kept[index] for index in range(len(dataset))]
