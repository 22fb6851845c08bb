"""The landmark model runs two linear layers on each hand in each frame, then a few depthwise convolutions in time.

Its inputs are shape features, which describe a hand's pose, and place features, which describe where the hands are and
how they move. A step is one position in the output: one frame for letters, or two for glosses (the names of signs).
"""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel.training.context import PaddedBatch
from signreel.training.landmarks.augmentation import varied_shapes, varied_signing, varied_spelling
from signreel.training.landmarks.config import LandmarkConfig
from signreel.training.landmarks.features import (
    LETTER_PLACE_FEATURES,
    SHAPE_FEATURES,
    SIGN_PLACE_FEATURES,
    hand_shapes,
    letter_places,
    shape_features,
    sign_places,
)
from signreel.training.landmarks.points import LandmarkSpec
from signreel.training.recognizer import ModelOutput, Recognizer, unpadded_log_probs
from signreel.training.vocabulary import BLANK, Vocabulary

_KERNEL = 9  # the kernel size of each convolution, in steps
_FRAMES_PER_GLOSS_STEP = 2
_MINUS_INFINITY = -1e4  # a finite stand-in that fits in float16
_LEAST_DEVIATION = 0.05  # the floor on a shape feature's standard deviation, in palm lengths
_MOST_DEVIATIONS = 8  # a standardised feature is clamped to this many standard deviations
_PLACE_NOISE = 0.06  # the standard deviation of the shift that training gives to each place feature of a sign


class _TimeBlock(nn.Module):
    """A residual block that convolves each channel in time, and then mixes the channels."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolution = nn.Conv1d(width, width, _KERNEL, padding="same", dilation=dilation, groups=width)
        self.mix = nn.Sequential(nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, steps: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
        """Transform (B, T, C) `steps`. The (B, T, 1) mask `is_real` keeps the padding from affecting real steps."""
        normalised = self.norm(steps) * is_real
        convolved = self.convolution(normalised.transpose(1, 2)).transpose(1, 2)
        return steps + self.mix(convolved)


class LandmarkModel(Recognizer):
    """A recogniser that reads letters or glosses from landmarks. If each clip is a single sign, it is a classifier."""

    def __init__(self, config: LandmarkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._config = config
        self._frames_per_step = 1 if config.is_letters else _FRAMES_PER_GLOSS_STEP
        self.input_spec = LandmarkSpec()
        self.register_buffer("mean", torch.zeros(SHAPE_FEATURES))
        self.register_buffer("deviation", torch.ones(SHAPE_FEATURES))
        width = config.width
        self.hand = nn.Sequential()
        for in_width in (SHAPE_FEATURES, width):
            self.hand.extend([nn.Linear(in_width, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(config.dropout)])
        self.other_hand = nn.Linear(width, width, bias=False)
        self.place = nn.Linear(LETTER_PLACE_FEATURES if config.is_letters else SIGN_PLACE_FEATURES, width)
        # These weights start at zero, so that an input that never occurs in training, such as a second hand near the
        # first, has no effect on a prediction.
        for layer in (self.other_hand, self.place):
            nn.init.zeros_(layer.weight)
        self.blocks = nn.ModuleList(_TimeBlock(width, dilation, config.dropout) for dilation in config.dilations)
        self.tokens = nn.Linear(2 * width if config.is_isolated else width, vocabulary.classes)

    def standardize_by(self, clips: list[torch.Tensor]) -> None:
        """Set the mean and deviation that standardise shape features, from the augmented signing hands of `clips`."""
        points = torch.cat(clips)
        all_in_one_clip = torch.zeros(len(points), dtype=torch.long)
        shapes = varied_shapes(hand_shapes(points), all_in_one_clip, clip_count=1)
        signing_hand = shape_features(shapes)[:, 0]
        seen = signing_hand[~signing_hand[:, 0].isnan()]
        if len(seen) > 1:
            self.mean = seen.mean(0)
            self.deviation = seen.std(0).clamp(min=_LEAST_DEVIATION)

    def steps(self, frames: int) -> int:
        """Return enough steps for CTC to fit any label that has no more tokens than the clip has `frames`.

        This is more than the model's usual output, because training slows a clip down as far as its label needs.
        """
        return 2 * frames

    def _clips(self, batch: PaddedBatch) -> list[torch.Tensor]:
        """Return each clip's points without padding. In training they are augmented."""
        clips = [points[:length] for points, length in zip(batch["points"], batch["lengths"].tolist(), strict=True)]
        if not self.training:
            return clips
        vary = varied_spelling if self._config.is_letters else varied_signing
        least_frames = [self._frames_per_step * self.vocabulary.steps_needed(label) for label in batch["label"]]
        return [vary(points, least) for points, least in zip(clips, least_frames, strict=True)]

    def _features(self, clips: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the shape features, the place features and a mask of the hands to use, for every frame of `clips`."""
        find_places = letter_places if self._config.is_letters else sign_places
        clip_places, clip_takes_part = zip(*map(find_places, clips), strict=True)
        places = torch.cat(clip_places)
        shapes = hand_shapes(torch.cat(clips))
        if self.training:
            lengths = torch.tensor([len(points) for points in clips])
            clip_of_frame = torch.arange(len(clips)).repeat_interleave(lengths).to(places.device)
            shapes = varied_shapes(shapes, clip_of_frame, len(clips))
            if not self._config.is_letters:
                shifts = _PLACE_NOISE * torch.randn(len(clips), places.shape[1], device=places.device)
                places = places + shifts[clip_of_frame]
        return shape_features(shapes), places, torch.cat(clip_takes_part)

    def _step_vectors(self, batch: PaddedBatch) -> list[torch.Tensor]:
        """Return each clip's (steps, width) vectors, which have not yet been convolved in time."""
        with torch.autocast(batch["points"].device.type, enabled=False):  # half precision is too coarse for pixels
            clips = self._clips(batch)
            shapes, places, takes_part = self._features(clips)
        standardised = ((shapes - self.mean) / self.deviation).nan_to_num().clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        hands = self.hand(standardised) * takes_part[..., None]
        frame_vectors = hands[:, 0] + self.other_hand(hands[:, 1]) + self.place(places)
        by_clip = frame_vectors.split([len(points) for points in clips])
        return [functional.avg_pool1d(vectors.T, self._frames_per_step, ceil_mode=True).T for vectors in by_clip]

    def _isolated_logits(self, hidden: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
        """Pool (B, T, width) `hidden` into one step that cannot be CTC's blank, so that CTC becomes cross-entropy."""
        mean = (hidden * is_real).sum(1) / is_real.sum(1)
        maximum = hidden.masked_fill(~is_real, _MINUS_INFINITY).amax(1)
        pooled = functional.dropout(torch.cat([mean, maximum], dim=1), self._config.dropout, self.training)
        logits = self.tokens(pooled)[:, None]
        return logits.index_fill(2, torch.tensor([BLANK], device=logits.device), _MINUS_INFINITY)

    def _logits(self, batch: PaddedBatch) -> tuple[torch.Tensor, list[int]]:
        """Return the padded (B, steps, classes) logits, and the number of steps in each clip."""
        clip_vectors = self._step_vectors(batch)
        steps = [len(vectors) for vectors in clip_vectors]
        hidden = pad_sequence(clip_vectors, batch_first=True)
        is_real = (torch.arange(max(steps)) < torch.tensor(steps)[:, None])[..., None].to(hidden.device)
        for block in self.blocks:
            hidden = block(hidden, is_real)
        if self._config.is_isolated:
            return self._isolated_logits(hidden, is_real), [1 for _ in steps]
        return self.tokens(hidden), steps

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        logits, steps = self._logits(batch)
        return {"CTC": self.ctc(logits, steps, batch["label"])}

    def infer(self, batch: PaddedBatch) -> list[ModelOutput]:
        logits, steps = self._logits(batch)
        return [ModelOutput(log_probs) for log_probs in unpadded_log_probs(logits, steps)]
