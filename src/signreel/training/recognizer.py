"""What the trainer needs of a model, the way from labels to CTC's classes and back, and inference over clips."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from signreel.scoring.metrics import letters, words
from signreel.training.context import DistributedContext
from signreel.training.loader import ExampleDataset, Spec
from signreel.training.splits import Example
from signreel.vision.boxes import Box

BLANK = 0

Prefix = tuple[int, ...]
# For a prefix, what each class adds to its score when it comes next. BLANK's entry is for the end of the sequence.
PrefixScorer = Callable[[Prefix], np.ndarray]

_MOST_CANDIDATES = 32  # of a thousand glosses, no others stand a chance at one step

Batch = dict[str, Any]
T = TypeVar("T")

_BATCH_FRAMES = 400


class Vocabulary:
    """Letters or glosses, numbered from 1."""

    def __init__(self, tokens: Sequence[str], *, is_letters: bool) -> None:
        self.tokens, self._split, self._glue = list(tokens), letters if is_letters else words, "" if is_letters else " "
        self.is_letters = is_letters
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


def greedy(log_probs: np.ndarray) -> list[int]:
    return [number for number, _ in groupby(log_probs.argmax(axis=1).tolist()) if number != BLANK]


def _add(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def beam_search(log_probs: np.ndarray, width: int, scorer: PrefixScorer | None = None) -> list[int]:
    """Prefix search: a hypothesis's score sums all its alignments."""
    beam: dict[Prefix, list[float]] = {(): [0.0, -math.inf]}  # ending in a blank, and in its last token
    for step in log_probs:
        chances, candidates = step.tolist(), np.argsort(-step, kind="stable")[:_MOST_CANDIDATES].tolist()
        grown: defaultdict[Prefix, list[float]] = defaultdict(lambda: [-math.inf, -math.inf])
        for prefix, (blank, token) in beam.items():
            total, same, bonuses = _add(blank, token), grown[prefix], scorer(prefix).tolist() if scorer else None
            same[0] = total + chances[BLANK]
            if prefix:
                same[1] = _add(same[1], token + chances[prefix[-1]])
            for number in candidates:
                if number != BLANK:
                    score = (blank if prefix[-1:] == (number,) else total) + chances[number]
                    longer = grown[*prefix, number]
                    longer[1] = _add(longer[1], score + (bonuses[number] if bonuses else 0))
        beam = dict(sorted(grown.items(), key=lambda entry: -_add(*entry[1]))[:width])
    return list(max(beam, key=lambda prefix: _add(*beam[prefix]) + (scorer(prefix)[BLANK] if scorer else 0)))


def token_places(log_probs: np.ndarray, numbers: Sequence[int]) -> list[float]:
    """Where each of `numbers` is likeliest, in order, as shares of the clip."""
    scores, totals, places = np.zeros(len(log_probs)), [], [len(log_probs)]
    for number in numbers:
        totals.append(scores + log_probs[:, number])
        scores = np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1])
    for total in reversed(totals):
        places.append(int(total[: max(places[-1], 1)].argmax()))
    return [place / len(log_probs) for place in places[:0:-1]]


@dataclass(frozen=True)
class ModelOutput:
    """What a model makes of one clip."""

    log_probs: np.ndarray  # (steps, classes)
    attention: np.ndarray | None = None  # (T, h, w)


class Recognizer(nn.Module):
    input_spec: Spec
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

    def search(self, output: ModelOutput) -> list[int]:
        """Without a language model."""
        return greedy(output.log_probs) if self.beam == 1 else beam_search(output.log_probs, self.beam)

    def decode(self, output: ModelOutput) -> str:
        return self.vocabulary.text(self.search(output))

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
