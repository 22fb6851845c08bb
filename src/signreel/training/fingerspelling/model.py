"""The fingerspelling model is an LSTM that attends to part of each frame (Shi et al., 2019, equations 1 and 2).

A backbone turns each frame into a feature map, and a cell is one position in that map. The learnt attention over the
cells, `beta`, is multiplied by the prior, which is how much motion each cell has. `FlatStart` pretrains the model.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel.training.backbones import make_backbone
from signreel.training.context import PaddedBatch
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.fingerspelling.inputs import detail_planes, jittered, with_mean_frame
from signreel.training.loader import InputSpec
from signreel.training.recognizer import ModelOutput, Recognizer, unpadded_clips, unpadded_log_probs
from signreel.training.vocabulary import Vocabulary

_LEAST_DIVISOR = 1e-5  # a prior of all zeros then gives features of zero, and not NaN
_LEAST_MOTION = 1e-12
_PIXELS_PER_PRIOR_CELL = 4
_USUAL_PRIOR_SIDE = 56  # in pixels; used when frames keep the size at which they are stored
# After a flat start, this is added to the logit of CTC's blank. If it were higher, CTC would predict only blanks.
_BLANK_LOGIT_OFFSET = -2.5
_LEAST_PRIOR = 1e-9  # keeps a prior's logarithm finite


@dataclass(frozen=True)
class Cells:
    """The cells of a batch's feature maps, padded to the most frames and the most cells of any clip."""

    features: torch.Tensor  # (T, B, cells, C)
    prior: torch.Tensor  # (T, B, cells)
    padding: torch.Tensor  # (B, cells): minus infinity on a cell that is padding, and 0 on the others
    map_shapes: list[tuple[int, int, int]]  # each clip's own (T, h, w)


def weighted(beta: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """Return the posterior attention of equation 1, which sums to 1 over the last axis."""
    product = beta * prior
    return product / product.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)


def _padded_cells(clips: list[torch.Tensor]) -> torch.Tensor:
    """Stack each clip's (T, cells, C) values as (T, B, cells, C), with zeros for the frames and cells that it lacks."""
    most_cells = max(clip.shape[1] for clip in clips)
    return pad_sequence([functional.pad(clip, (0, 0, 0, most_cells - clip.shape[1])) for clip in clips])


class FingerspellingModel(Recognizer):
    """A recogniser that reads letters from frames, and gives one output and one attention map for each frame."""

    input_spec: InputSpec

    def __init__(self, config: FingerspellingConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._config = config
        # After a flat start a letter's probability is spread thin over its frames, and greedy decoding would miss it.
        self.beam = config.beam if config.flat_start else 1
        prior_side = config.side // _PIXELS_PER_PRIOR_CELL if config.side else _USUAL_PRIOR_SIDE
        self.input_spec = InputSpec(
            config.side, is_grey=config.backbone == "tiny", prior_side=prior_side if config.has_prior else None
        )
        self.backbone = make_backbone(config.backbone, is_fine=True, dropouts=config.dropouts)
        if config.has_attention:
            self.from_features = nn.Linear(self.backbone.channels, config.attention_width)
            self.from_state = nn.Linear(config.hidden, config.attention_width, bias=False)
            self.to_score = nn.Linear(config.attention_width, 1, bias=False)
        self.cell = nn.LSTMCell(self.backbone.channels, config.hidden)
        self.letters = nn.Linear(config.hidden, vocabulary.classes)
        if config.flat_start:
            self.cell_letters = nn.Linear(self.backbone.channels, len(vocabulary.tokens))

    def _training_stride(self, frames: int) -> int:
        """Return 2 if a clip of this many `frames` is so long that training skips every other frame, or else 1."""
        return 2 if self._config.longest_clip and frames > self._config.longest_clip else 1

    def steps(self, frames: int) -> int:
        return -(-frames // self._training_stride(frames))

    def _inputs(
        self, frames: torch.Tensor, prior: torch.Tensor | None, chosen: torch.Tensor | slice
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return a clip's `chosen` frames as the backbone should see them, and their prior."""
        is_grey = self.input_spec.is_grey
        frames = with_mean_frame(frames, chosen) if is_grey else frames[chosen]
        if prior is not None:
            prior = prior[chosen]
        if self.training and self._config.augments:
            frames, prior = jittered(frames, prior)
        if is_grey:
            frames = detail_planes(frames)
        return frames, prior

    def _feature_maps(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        """Return each clip's (T, C, h, w) maps. Clips of the same frame size go through the backbone together."""
        indices_by_size = defaultdict(list)
        for index, frames in enumerate(clips):
            indices_by_size[frames.shape[1:]].append(index)
        maps_by_index: dict[int, torch.Tensor] = {}
        for indices in indices_by_size.values():
            alike = [clips[index] for index in indices]
            maps = self.backbone(torch.cat(alike)).split([len(frames) for frames in alike])
            maps_by_index.update(zip(indices, maps, strict=True))
        return [maps_by_index[index] for index in range(len(clips))]

    def _prior_on_cells(self, maps: torch.Tensor, prior: torch.Tensor | None) -> torch.Tensor:
        """Resize a clip's prior to the cells of its feature `maps`, as (T, cells, 1) relative to each frame's peak."""
        frames, _, height, width = maps.shape
        if prior is None:
            return maps.new_ones(frames, height * width, 1, dtype=torch.float32)
        motion = functional.interpolate(prior[:, None], (height, width), mode="bilinear", antialias=True).flatten(1)
        relative = motion / motion.amax(1, keepdim=True).clamp(min=_LEAST_MOTION)
        return (relative**self._config.alpha + self._config.prior_floor)[..., None]

    def cells(self, batch: PaddedBatch, chosen: Sequence[torch.Tensor | slice]) -> Cells:
        """Run the backbone on the `chosen` frames of each clip of `batch`."""
        clips = []
        priors = []
        for index, frames in enumerate(unpadded_clips(batch)):
            whole_prior = batch["prior"][index, : len(frames)] if self._config.has_prior else None
            clip, prior = self._inputs(frames, whole_prior, chosen[index])
            clips.append(clip)
            priors.append(prior)
        clip_maps = self._feature_maps(clips)

        features = _padded_cells([maps.flatten(2).transpose(1, 2) for maps in clip_maps])
        cell_priors = [self._prior_on_cells(maps, prior) for maps, prior in zip(clip_maps, priors, strict=True)]
        map_shapes = [(len(maps), maps.shape[2], maps.shape[3]) for maps in clip_maps]
        cell_counts = torch.tensor([height * width for _, height, width in map_shapes])
        is_cell = (torch.arange(features.shape[2]) < cell_counts[:, None]).to(features.device)
        return Cells(features, _padded_cells(cell_priors)[..., 0], torch.where(is_cell, 0.0, -torch.inf), map_shapes)

    def keys(self, features: torch.Tensor) -> torch.Tensor:
        """Return the part of each cell's score that is independent of the LSTM. Without attention it is empty."""
        return self.from_features(features) if self._config.has_attention else features[..., :0]

    def scores(self, keys: torch.Tensor, state: torch.Tensor | None, padding: torch.Tensor) -> torch.Tensor:
        """Return the (..., B, cells) logits of the attention, given the LSTM's (B, hidden) `state` if there is one."""
        if not self._config.has_attention:
            return padding.expand(keys.shape[:-1])
        if state is not None:
            keys = keys + self.from_state(state)[:, None]
        return padding + self.to_score(keys.tanh())[..., 0]

    def _attend(self, cells: Cells) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the (B, T, classes) logits, and the (B, T, cells) attention, which is not yet normalised."""
        hidden = memory = cells.features.new_zeros(len(cells.map_shapes), self._config.hidden)
        hiddens = []
        attended_features = []
        attentions = []
        frames = zip(cells.features.unbind(), self.keys(cells.features).unbind(), cells.prior.unbind(), strict=True)
        for features, keys, prior in frames:
            beta = self.scores(keys, hidden, cells.padding).softmax(-1)
            posterior = weighted(beta, prior).to(features.dtype)
            attended = (posterior[:, None] @ features)[:, 0]
            hidden, memory = self.cell(attended, (hidden, memory))
            hiddens.append(hidden)
            attended_features.append(attended)
            attentions.append(beta.detach() * prior)
        logits = self.letters(torch.stack(hiddens, dim=1))
        if self._config.flat_start:  # what the flat start learnt goes straight to the output, and the LSTM corrects it
            letter_log_probs = self.cell_letters(torch.stack(attended_features, dim=1)).log_softmax(-1)
            logits = logits + functional.pad(letter_log_probs, (1, 0), value=_BLANK_LOGIT_OFFSET)
        return logits, torch.stack(attentions, dim=1)

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        lengths = batch["lengths"].tolist()
        chosen = [slice(None, None, self._training_stride(length)) for length in lengths]
        logits, _ = self._attend(self.cells(batch, chosen))
        return {"CTC": self.ctc(logits, [self.steps(length) for length in lengths], batch["label"])}

    def infer(self, batch: PaddedBatch) -> list[ModelOutput]:
        cells = self.cells(batch, [slice(None) for _ in batch["label"]])
        logits, attention = self._attend(cells)
        if self._config.preset != "released":  # the released program zooms by attention that is not normalised
            attention = attention / attention.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)
        padded_attention = attention.float().cpu().numpy()
        log_probs = unpadded_log_probs(logits, batch["lengths"].tolist())
        outputs = []
        for index, (frames, height, width) in enumerate(cells.map_shapes):
            clip_attention = padded_attention[index, :frames, : height * width].reshape(frames, height, width)
            outputs.append(ModelOutput(log_probs[index], clip_attention))
        return outputs


def _frame_for_each_letter(frames: int, letters: int) -> torch.Tensor:
    """Pick a random frame index for each letter, as if the letters were about evenly spaced over the clip."""
    lead = 0.5 + 0.5 * torch.rand(letters)  # a clip may begin with its first letter, or with the hand being raised
    places = torch.arange(letters) + lead + 0.3 * (torch.rand(letters) - 0.5)
    shares = places / (letters + 2 * lead - 1)
    return (shares * frames).long().clamp(0, frames - 1)


class FlatStart(Recognizer):
    """A flat start trains a model on single frames, labelled as if a word's letters were evenly spaced.

    A backbone with no pretraining needs this. From random weights, CTC predicts only blanks for many epochs, which
    gives the backbone nothing to learn from.
    """

    def __init__(self, model: FingerspellingModel) -> None:
        super().__init__(model.vocabulary)
        self.input_spec = model.input_spec
        self.speller = model  # keep this name: checkpoints in run format 1 store the model's tensors under it

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        model = self.speller
        words = [torch.tensor(self.vocabulary.numbers(label)) for label in batch["label"]]
        lengths = batch["lengths"].tolist()
        chosen = [_frame_for_each_letter(length, len(word)) for length, word in zip(lengths, words, strict=True)]
        cells = model.cells(batch, chosen)
        scores = model.scores(model.keys(cells.features), None, cells.padding)
        log_attention = (scores + (cells.prior + _LEAST_PRIOR).log()).log_softmax(-1)
        # Each cell predicts a letter and the attention mixes the predictions, so it soon learns which cells are right.
        cell_log_probs = model.cell_letters(cells.features).float().log_softmax(-1)
        log_probs = (log_attention[..., None] + cell_log_probs).logsumexp(2)
        targets = pad_sequence(words).to(log_probs.device) - 1  # the blank has no class here; padding becomes -1
        loss = functional.nll_loss(log_probs.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")
        return {"flat": loss}

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        return self.speller.state_dict()
