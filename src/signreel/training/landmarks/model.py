"""The landmark model runs two linear layers on each hand in each frame, then a few depthwise convolutions in time.

Its inputs are shape features, which describe a hand's pose, and place features, which describe where the hands are and
how they move. For signs it reads the face too. A step is one position in the output: one frame for letters, or two for
glosses (the names of signs).
"""

import torch
from torch import nn
from torch.nn import functional

from signreel.training.batching import copy_to
from signreel.training.context import PaddedBatch
from signreel.training.landmarks.augmentation import (
    retiming,
    varied_shapes,
    varied_signing,
    varied_spelling,
    with_fingers_dropped,
)
from signreel.training.landmarks.config import LandmarkConfig
from signreel.training.landmarks.features import (
    FACE_FEATURES,
    LETTER_PLACE_FEATURES,
    SHAPE_FEATURES,
    SIGN_PLACE_FEATURES,
    face_features,
    hand_shapes,
    letter_places,
    shape_features,
    sign_places,
)
from signreel.training.landmarks.points import LandmarkSpec, at_places
from signreel.training.landmarks.splicing import UNALIGNED, Splicer
from signreel.training.recognizer import MINUS_INFINITY, ModelOutput, Recognizer, unpadded_log_probs, without_blank
from signreel.training.vocabulary import Vocabulary, steps_for

_KERNEL = 9  # the kernel size of each convolution, in steps
_FRAMES_PER_GLOSS_STEP = 2
_LEAST_DEVIATION = 0.05  # the floor on a shape feature's standard deviation, in palm lengths
_MOST_DEVIATIONS = 8  # a standardised feature is clamped to this many standard deviations
_PLACE_NOISE = 0.06  # the standard deviation of the shift that training gives to each place feature of a sign
_ONSET_STEPS = 2
# These weigh one step's cross-entropy beside a whole clip's CTC.
_CLASS_WEIGHT = 0.2
_ONSET_WEIGHT = 0.5
_FACE_WIDTH = 32
# These two are in the unit of a face's features, which is the distance between the eyes' outer corners.
_FACE_DEVIATION = 0.08  # about how far a point moves with an expression
_FACE_NOISE = 0.02  # the standard deviation of the shift that training gives to each point, to imitate another face


def _standardised(features: torch.Tensor, mean: torch.Tensor, deviation: torch.Tensor | float) -> torch.Tensor:
    """Return `features` in deviations from their mean, and 0 where they are missing."""
    return ((features - mean) / deviation).nan_to_num().clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def _clip_noise(deviation: float, features: torch.Tensor) -> torch.Tensor:
    """Return a random shift for each of (B, T, N) `features`, which is the same throughout a clip."""
    return deviation * torch.randn_like(features[:, :1])


def _in_full_precision(points: torch.Tensor) -> torch.autocast:
    """Return a context manager that turns off mixed precision, which is too coarse for pixels."""
    return torch.autocast("cuda" if points.is_cuda else "cpu", enabled=False)


def _alignment_loss(logits: torch.Tensor, alignment: torch.Tensor) -> torch.Tensor:
    """Return the loss of (B, T, classes) `logits` against a (B, T) `alignment` of the steps that show each token.

    CTC alone learns a token from only a step or two, and may spread a long hold's chance so thinly that no step emits
    it. So every step of a token must know which it is, and the first few must emit it. The others are left to CTC,
    since a model that emits throughout a hold adds a letter whenever it wavers between two.
    """

    def cross_entropy(scores: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(
            scores.flatten(0, 1), classes.flatten(), ignore_index=UNALIGNED, reduction="sum"
        )

    earlier = functional.pad(alignment, (_ONSET_STEPS, 0), value=UNALIGNED)[:, :-_ONSET_STEPS]
    onsets = alignment.masked_fill(alignment == earlier, UNALIGNED)
    class_loss = cross_entropy(without_blank(logits), alignment)
    return _CLASS_WEIGHT * class_loss + _ONSET_WEIGHT * cross_entropy(logits, onsets)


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


class _FaceReader(nn.Module):
    """Two layers that read the lips, eyes and brows in each frame. A frame without a face gives zeros."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(FACE_FEATURES))
        self.layers = nn.Sequential(nn.Linear(FACE_FEATURES, _FACE_WIDTH), nn.GELU())
        self.output = nn.Linear(_FACE_WIDTH, width, bias=False)
        nn.init.zeros_(self.output.weight)  # so a model that was trained without faces ignores them

    def standardize_by(self, points: torch.Tensor) -> None:
        """Set the mean face to that of (N, P, 3) `points`."""
        self.mean = face_features(points).nanmean(0).nan_to_num()

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        """Turn (B, T, P, 3) `points` into (B, T, width) vectors."""
        features = face_features(points)
        if self.training:
            features = features + _clip_noise(_FACE_NOISE, features)
        is_seen = ~features[..., :1].isnan()
        return self.output(self.layers(_standardised(features, self.mean, _FACE_DEVIATION)) * is_seen)


class LandmarkModel(Recognizer):
    """A recogniser that reads letters or glosses from landmarks. If each clip is a single sign, it is a classifier."""

    def __init__(self, config: LandmarkConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._config = config
        self._frames_per_step = 1 if config.is_letters else _FRAMES_PER_GLOSS_STEP
        self.input_spec = LandmarkSpec(config.reads_face, config.reads_depth)
        self.splicer: Splicer | None = None  # adds spliced clips to each training batch
        self.register_buffer("mean", torch.zeros(SHAPE_FEATURES))
        self.register_buffer("deviation", torch.ones(SHAPE_FEATURES))
        width = config.width
        self.hand = nn.Sequential()
        for in_width in (SHAPE_FEATURES, width):
            self.hand.extend([nn.Linear(in_width, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(config.dropout)])
        self.other_hand = nn.Linear(width, width, bias=False)
        place_features = LETTER_PLACE_FEATURES if config.is_letters else SIGN_PLACE_FEATURES
        self.place = nn.Linear(place_features + 1 if config.reads_height else place_features, width)
        # These weights start at zero, so that an input that never occurs in training, such as a second hand near the
        # first, has no effect on a prediction.
        for layer in (self.other_hand, self.place):
            nn.init.zeros_(layer.weight)
        self.blocks = nn.ModuleList(_TimeBlock(width, dilation, config.dropout) for dilation in config.dilations)
        self.tokens = nn.Linear(2 * width if config.is_isolated else width, vocabulary.classes)
        self.face = _FaceReader(width) if config.reads_face else None

    def standardize_by(self, clips: list[torch.Tensor]) -> None:
        """Set the means and deviations that standardise features, from the faces and the signing hands of `clips`."""
        points = torch.cat(clips)
        shapes = varied_shapes(hand_shapes(points)[:, 0], torch.arange(len(points)), len(points))
        features = shape_features(shapes)
        seen = features[features.isfinite().all(1)]
        if len(seen) > 1:
            self.mean = seen.mean(0)
            self.deviation = seen.std(0).clamp(min=_LEAST_DEVIATION)
        if self.face:
            self.face.standardize_by(points)

    def steps(self, frames: int) -> int:
        """Return enough steps for CTC to fit any label that has no more tokens than the clip has `frames`.

        This is more than the model's usual output, because training slows a clip down as far as its label needs.
        """
        return 2 * frames

    def _places(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (B, T, N) place features, and a (B, T, 2) mask of the hands that take part."""
        if self._config.is_letters:
            return letter_places(points, has_height=self._config.reads_height)
        places, takes_part = sign_places(points)
        if self.training:
            places = places + _clip_noise(_PLACE_NOISE, places)
        return places, takes_part

    def _hand_vectors(self, points: torch.Tensor, takes_part: torch.Tensor) -> torch.Tensor:
        """Return the (B, T, 2, width) vectors of the hands' shapes, which are zero where a hand does not take part."""
        # Most of the hands are padding or at rest, so a CPU leaves them out. To count them, a GPU would have to stop.
        is_read = takes_part.flatten()
        rows = is_read.nonzero()[:, 0] if points.is_cpu else torch.arange(len(is_read), device=points.device)
        with _in_full_precision(points):
            shapes = hand_shapes(points).flatten(0, 2)[rows]
            if self.training:
                tracks = torch.arange(2 * len(points), device=points.device).view(-1, 1, 2).expand_as(takes_part)
                tracks = tracks.flatten()[rows]
                shapes = varied_shapes(shapes, tracks, 2 * len(points))
                shapes = with_fingers_dropped(shapes, tracks, 2 * len(points))
            features = _standardised(shape_features(shapes), self.mean, self.deviation)
        vectors = self.hand(features) * is_read[rows, None]
        all_vectors = vectors.new_zeros(len(is_read), self._config.width).index_copy(0, rows, vectors)
        return all_vectors.unflatten(0, takes_part.shape)

    def _pooled_into_steps(self, frames: torch.Tensor, is_real: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Average the real ones of (B, T, width) `frames` in each step. Return that and a mask of real steps."""
        if self._frames_per_step == 1:
            return frames, is_real

        def step_sums(values: torch.Tensor) -> torch.Tensor:
            padded = functional.pad(values, (0, 0, 0, -values.shape[1] % self._frames_per_step))
            return padded.unflatten(1, (-1, self._frames_per_step)).sum(2)

        counts = step_sums(is_real)
        return step_sums(frames * is_real) / counts.clamp(min=1), counts > 0

    def _isolated_logits(self, hidden: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
        """Pool (B, T, width) `hidden` into one step that cannot be CTC's blank."""
        mean = (hidden * is_real).sum(1) / is_real.sum(1)
        maximum = hidden.masked_fill(~is_real, MINUS_INFINITY).amax(1)
        pooled = functional.dropout(torch.cat([mean, maximum], dim=1), self._config.dropout, self.training)
        logits = self.tokens(pooled)[:, None]
        return without_blank(logits)

    def _logits(self, points: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
        """Return the padded (B, steps, classes) logits, and the number of steps in each clip.

        `points` are (B, T, P, 3), and their (B,) `lengths` are on the CPU.
        """
        device_lengths = copy_to(points.device, lengths)
        is_real = (torch.arange(points.shape[1], device=points.device) < device_lengths[:, None])[..., None]
        with _in_full_precision(points):
            if self.training:
                vary = varied_spelling if self._config.is_letters else varied_signing
                points = vary(points, device_lengths)
            points = points.masked_fill(~is_real[..., None], torch.nan)
            places, takes_part = self._places(points)
        signing_hand, other_hand = self._hand_vectors(points, takes_part).unbind(2)
        frames = signing_hand + self.other_hand(other_hand) + self.place(places)
        if self.face:
            frames = frames + self.face(points)
        hidden, is_real = self._pooled_into_steps(frames, is_real)
        for block in self.blocks:
            hidden = block(hidden, is_real)
        if self._config.is_isolated:
            return self._isolated_logits(hidden, is_real), [1] * len(lengths)
        return self.tokens(hidden), [-(-length // self._frames_per_step) for length in lengths.tolist()]

    def _retimed_losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        """Return the losses of `batch` at random speeds. It has its labels as `numbers`, and perhaps an `alignment`."""
        points, targets = batch["points"], batch["numbers"]
        least_frames = self._frames_per_step * torch.tensor([steps_for(numbers) for numbers in targets])
        places, lengths = retiming(batch["lengths"], least_frames, points.device)
        logits, steps = self._logits(at_places(points, places), lengths)
        losses = {"CTC": self.ctc_of_numbers(logits, steps, targets)}
        if "alignment" in batch:
            alignment = batch["alignment"].gather(1, places[:, :: self._frames_per_step].round().long())
            is_padding = torch.arange(logits.shape[1]) >= torch.tensor(steps)[:, None]
            alignment = alignment.masked_fill(copy_to(points.device, is_padding), UNALIGNED)
            losses["alignment"] = _alignment_loss(logits, alignment)
        return losses

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        numbers = [self.vocabulary.numbers(label) for label in batch["label"]]
        batch = {**batch, "numbers": numbers}
        if self.splicer:
            batch = self.splicer.added_to(batch)
        # The trainer divides by the number of real clips, and this makes the result a mean over all of them.
        real_share = len(numbers) / len(batch["numbers"])
        return {name: real_share * loss for name, loss in self._retimed_losses(batch).items()}

    def infer(self, batch: PaddedBatch) -> list[ModelOutput]:
        logits, steps = self._logits(batch["points"], batch["lengths"])
        return [ModelOutput(log_probs) for log_probs in unpadded_log_probs(logits, steps)]
