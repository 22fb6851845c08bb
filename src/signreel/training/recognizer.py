"""What the training loop and the decoders need of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from signreel.scoring.metrics import letters, words
from signreel.training.decoding import BLANK, beam_search, greedy
from signreel.training.examples import InputSpec

Batch = dict[str, Any]


class Vocabulary:
    """Letters or glosses, numbered from 1."""

    def __init__(self, tokens: Sequence[str], *, is_letters: bool) -> None:
        self.tokens, self._split, self._glue = list(tokens), letters if is_letters else words, "" if is_letters else " "
        self._numbers = {token: number for number, token in enumerate(tokens, start=BLANK + 1)}

    @classmethod
    def of(cls, labels: Sequence[str], *, is_letters: bool) -> "Vocabulary":
        split = letters if is_letters else words
        return cls(sorted({token for label in labels for token in split(label)}), is_letters=is_letters)

    @property
    def classes(self) -> int:
        return len(self.tokens) + 1

    def numbers(self, label: str) -> list[int]:
        return [self._numbers[token] for token in self._split(label)]

    def text(self, numbers: Sequence[int]) -> str:
        return " ".join(self._glue.join(self.tokens[number - 1] for number in numbers).split())

    def steps_needed(self, label: str) -> int:
        """CTC needs a step for each token, and a blank between two that are the same."""
        tokens = self._split(label)
        return len(tokens) + sum(first == second for first, second in pairwise(tokens))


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
        """Those that inference needs."""
        return self.state_dict()

    def ctc(self, logits: torch.Tensor, steps: Sequence[int], labels: Sequence[str]) -> torch.Tensor:
        """Of (B, T, classes) `logits`, summed over the clips."""
        targets = [self.vocabulary.numbers(label) for label in labels]
        flat = torch.tensor([number for target in targets for number in target], dtype=torch.long, device=logits.device)
        log_probs = logits.float().log_softmax(-1).transpose(0, 1)
        return functional.ctc_loss(log_probs, flat, list(steps), list(map(len, targets)), BLANK, reduction="sum")


def unpadded_clips(batch: Batch) -> list[torch.Tensor]:
    """Each clip's (T, H, W, 3) frames. No padding reaches a model, so none can change a result."""
    shapes = zip(batch["frames"], batch["lengths"].tolist(), batch["sizes"].tolist(), strict=True)
    return [frames[:length, :height, :width] for frames, length, (height, width) in shapes]
