"""The recurrent network with attention: the paper's equations 1 and 2."""

from collections import defaultdict

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel.training.augmenting import jittered
from signreel.training.backbones import make_backbone
from signreel.training.examples import Intake
from signreel.training.fingerspelling.recipes import Recipe
from signreel.training.recognizer import Batch, Reading, Recognizer, Vocabulary, clips_of

_LEAST_DIVISOR = 1e-5  # so a zero prior gives a zero feature
_PRIOR_SIDE = 56


def weighted(beta: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """The posterior attention of equation 1, with the prior to the power of 1, over the last axis."""
    product = beta * prior
    return product / product.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)


class Speller(Recognizer):
    def __init__(self, recipe: Recipe, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._recipe = recipe
        prior_side = recipe.side // 4 if recipe.side else _PRIOR_SIDE
        self.intake = Intake(recipe.side, prior_side=prior_side if recipe.has_prior else None)
        self.backbone = make_backbone(recipe.backbone, is_fine=True, dropouts=recipe.dropouts)
        if recipe.has_attention:
            self.from_features = nn.Linear(self.backbone.channels, recipe.attention_width)
            self.from_state = nn.Linear(recipe.hidden, recipe.attention_width, bias=False)
            self.to_score = nn.Linear(recipe.attention_width, 1, bias=False)
        self.cell = nn.LSTMCell(self.backbone.channels, recipe.hidden)
        self.letters = nn.Linear(recipe.hidden, vocabulary.classes)

    def _stride(self, frames: int) -> int:
        return 2 if self._recipe.longest_clip and frames > self._recipe.longest_clip else 1

    def steps(self, frames: int) -> int:
        return -(-frames // self._stride(frames))

    def _maps(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        """Each clip's (T, C, h, w). Clips with frames of one size go through the backbone together."""
        by_size, maps = defaultdict(list), dict[int, torch.Tensor]()
        for index, frames in enumerate(clips):
            by_size[frames.shape[1:]].append(index)
        for indices in by_size.values():
            together = self.backbone(torch.cat([clips[index] for index in indices]))
            maps.update(zip(indices, together.split([len(clips[index]) for index in indices]), strict=True))
        return [maps[index] for index in range(len(clips))]

    def _prior_on(self, maps: torch.Tensor, prior: torch.Tensor | None) -> torch.Tensor:
        """(T, cells), with a maximum of 1 in each frame that has any motion."""
        if prior is None:
            return maps.new_ones(len(maps), maps[0, 0].numel(), dtype=torch.float32)
        cells = functional.interpolate(prior[:, None], maps.shape[2:], mode="bilinear", antialias=True).flatten(1)
        return cells / cells.amax(1, keepdim=True).clamp(min=1e-12) + self._recipe.prior_floor

    def _attend(self, maps: list[torch.Tensor], priors: list[torch.Tensor | None]) -> tuple[torch.Tensor, torch.Tensor]:
        """(B, T, classes) logits, and (B, T, cells) attention: β times the prior, not yet normalised."""
        counts = [each[0, 0].numel() for each in maps]

        def padded(parts: list[torch.Tensor]) -> torch.Tensor:
            return pad_sequence([functional.pad(part, (0, 0, 0, max(counts) - part.shape[1])) for part in parts])

        features = padded([each.flatten(2).transpose(1, 2) for each in maps])
        weights = padded([self._prior_on(*pair)[..., None] for pair in zip(maps, priors, strict=True)])[..., 0]
        is_cell = (torch.arange(max(counts)) < torch.tensor(counts)[:, None]).to(features.device)
        scores = absent = torch.where(is_cell, 0.0, -torch.inf)
        keys = self.from_features(features).unbind() if self._recipe.has_attention else [None] * len(features)
        state = (features.new_zeros(len(maps), self._recipe.hidden),) * 2
        states, attention = [], []
        for cells, key, prior in zip(features.unbind(), keys, weights.unbind(), strict=True):
            if key is not None:
                scores = absent + self.to_score((key + self.from_state(state[0])[:, None]).tanh_())[..., 0]
            beta = scores.softmax(-1)
            state = self.cell((weighted(beta, prior).to(cells.dtype)[:, None] @ cells)[:, 0], state)
            states.append(state[0])
            attention.append(beta.detach() * prior)
        return self.letters(torch.stack(states, 1)), torch.stack(attention, 1)

    def _inputs(self, batch: Batch) -> tuple[list[torch.Tensor], list[torch.Tensor | None]]:
        clips, has_prior = clips_of(batch), self._recipe.has_prior
        return clips, [batch["prior"][at, : len(frames)] if has_prior else None for at, frames in enumerate(clips)]

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        clips, priors = [], []
        for frames, prior in zip(*self._inputs(batch), strict=True):
            stride = self._stride(len(frames))
            frames, prior = frames[::stride], None if prior is None else prior[::stride]
            frames, prior = jittered(frames, prior) if self._recipe.augments else (frames, prior)
            clips.append(frames)
            priors.append(prior)
        logits, _ = self._attend(self._maps(clips), priors)
        return {"CTC": self.ctc(logits, list(map(len, clips)), batch["label"])}

    def read(self, batch: Batch) -> list[Reading]:
        clips, priors = self._inputs(batch)
        logits, attention = self._attend(maps := self._maps(clips), priors)
        if self._recipe.preset != "released":  # its zoom scores are not renormalised
            attention = attention / attention.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)
        log_probs, attention = logits.float().log_softmax(-1).cpu().numpy(), attention.float().cpu().numpy()
        shapes = [(len(each), *each.shape[2:]) for each in maps]
        return [
            Reading(log_probs[at, :frames], attention[at, :frames, : height * width].reshape(frames, height, width))
            for at, (frames, height, width) in enumerate(shapes)
        ]
