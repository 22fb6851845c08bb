"""Two layers on each hand in each frame, and a few depthwise convolutions in time."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel.training.landmarks.config import LandmarkConfig
from signreel.training.landmarks.features import (
    HAND_FEATURES,
    PLACE_FEATURES,
    LandmarkSpec,
    at_places,
    hand_shapes,
    mirrored,
    placement,
)
from signreel.training.recognizer import BLANK, Batch, ModelOutput, Recognizer, Vocabulary, chance, uniform

_KERNEL = 9
_GLOSS_STRIDE = 2
_NEVER = -1e4


class _TimeBlock(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Conv1d(width, width, _KERNEL, padding="same", dilation=dilation, groups=width)
        self.mix = nn.Sequential(nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, steps: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
        """Of (B, T, C). Padding is zeroed first, so that it changes no result."""
        return steps + self.mix(self.convolution((self.norm(steps) * is_real).transpose(1, 2)).transpose(1, 2))


class LandmarkModel(Recognizer):
    def __init__(self, config: LandmarkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._config, self.input_spec, width = config, LandmarkSpec(), config.width
        self._stride = 1 if config.is_letters else _GLOSS_STRIDE
        self.register_buffer("mean", torch.zeros(HAND_FEATURES))
        self.register_buffer("deviation", torch.ones(HAND_FEATURES))
        layers = [
            (nn.Linear(size, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(config.dropout))
            for size in (HAND_FEATURES, width)
        ]
        self.hand = nn.Sequential(*layers[0], *layers[1])
        self.other_hand = nn.Linear(width, width, bias=False)
        self.place = nn.Linear(PLACE_FEATURES[config.is_letters], width)
        # What training never shows, such as a second hand near the first, must change nothing.
        for layer in (self.other_hand, self.place):
            nn.init.zeros_(layer.weight)
        self.blocks = nn.ModuleList(_TimeBlock(width, each, config.dropout) for each in config.dilations)
        self.tokens = nn.Linear(width * (2 if config.is_isolated else 1), vocabulary.classes)

    def standardize_by(self, clips: list[torch.Tensor]) -> None:
        """Before training: the hands' features are mostly what all hands have in common."""
        points = torch.cat(clips)
        shapes = hand_shapes(points, torch.zeros(len(points), dtype=torch.long), 1, augments=True)[:, 0]
        if len(shapes := shapes[~shapes[:, 0].isnan()]) > 1:
            self.mean, self.deviation = shapes.mean(0), shapes.std(0).clamp(min=0.05)

    def steps(self, frames: int) -> int:
        """A training clip is slowed as far as its label needs, so only one with more tokens than frames is unfit."""
        return 2 * frames

    def _varied(self, points: torch.Tensor, label: str) -> torch.Tensor:
        """At another and uneven speed, perhaps with a hand lost for a while, and for signs on another body."""
        count = max(round(len(points) * 1.5 ** uniform(-1, 1)), self._stride * self.vocabulary.steps_needed(label))
        speeds = functional.interpolate(0.5 + torch.rand(1, 1, 5), count, mode="linear", align_corners=True)[0, 0]
        places = (speeds.cumsum(0) - speeds / 2) / speeds.sum() * len(points) - 0.5
        points = at_places(points, places.clamp(0, len(points) - 1).to(points.device))
        for hand in (slice(0, 21), slice(21, 42)):
            if chance(0.3):
                start = int(uniform(0, count))
                points[start : start + 1 + int(uniform(0, 2 if self._config.is_letters else count / 4)), hand] = (
                    torch.nan
                )
        if self._config.is_letters:
            if chance(0.3):  # where the other hand rests is a signer's habit
                points[:, 21:42] = torch.nan
            return points
        # In a sign with two like hands, either may be taken for the signing one.
        points = mirrored(points) if chance(0.1) else points
        points[..., :2] @= (torch.eye(2) + 0.07 * torch.randn(2, 2)).to(points.device)
        return points

    def _logits(self, batch: Batch) -> tuple[torch.Tensor, list[int]]:
        """(B, steps, classes), and each clip's steps."""
        config, device = self._config, batch["points"].device
        clips = [points[:length] for points, length in zip(batch["points"], batch["lengths"].tolist(), strict=True)]
        with torch.autocast(device.type, enabled=False):  # half precision cannot hold a place in pixels
            clips = list(map(self._varied, clips, batch["label"])) if self.training else clips
            lengths = list(map(len, clips))
            placed = [placement(each, is_letters=config.is_letters) for each in clips]
            places, takes_part = (torch.cat(each) for each in zip(*placed, strict=True))
            of_frame = torch.arange(len(clips)).repeat_interleave(torch.tensor(lengths)).to(device)
            shapes = hand_shapes(torch.cat(clips), of_frame, len(clips), augments=self.training)
            if self.training and not config.is_letters:
                places = places + (0.06 * torch.randn(len(clips), places.shape[1], device=device))[of_frame]
        hands = self.hand(((shapes - self.mean) / self.deviation).nan_to_num().clamp(-8, 8)) * takes_part[..., None]
        frames = hands[:, 0] + self.other_hand(hands[:, 1]) + self.place(places)
        steps = [functional.avg_pool1d(each.T, self._stride, ceil_mode=True).T for each in frames.split(lengths)]
        counts, hidden = list(map(len, steps)), pad_sequence(steps, batch_first=True)
        is_real = (torch.arange(max(counts)) < torch.tensor(counts)[:, None])[..., None].to(device)
        for block in self.blocks:
            hidden = block(hidden, is_real)
        if not config.is_isolated:
            return self.tokens(hidden), counts
        # One step that is never blank, so CTC becomes a classifier's loss.
        pooled = torch.cat(
            [(hidden * is_real).sum(1) / is_real.sum(1), hidden.masked_fill(~is_real, _NEVER).amax(1)], 1
        )
        logits = self.tokens(functional.dropout(pooled, config.dropout, self.training))[:, None]
        return logits.index_fill(2, torch.tensor([BLANK], device=device), _NEVER), [1] * len(clips)

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        return {"CTC": self.ctc(*self._logits(batch), batch["label"])}

    def infer(self, batch: Batch) -> list[ModelOutput]:
        logits, counts = self._logits(batch)
        log_probs = logits.float().log_softmax(-1).cpu().numpy()
        return [ModelOutput(its[:count]) for its, count in zip(log_probs, counts, strict=True)]
