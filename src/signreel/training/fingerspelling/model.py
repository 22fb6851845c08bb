"""The recurrent network with attention, which is the paper's equations 1 and 2, and its flat start."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel.training.backbones import make_backbone
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.loader import InputSpec
from signreel.training.recognizer import (
    BLANK,
    Batch,
    ModelOutput,
    Recognizer,
    Vocabulary,
    chance,
    uniform,
    unpadded_clips,
)

_WINDOW = 5
_CLEAR_LEVELS = 9
_MIDDLE, _RANGE = 120, 100  # so that a backbone's usual normalising suits them
_LEAST_DIVISOR = 1e-5  # so a zero prior gives a zero feature
_PRIOR_SIDE = 56
_BLANK_AT_FIRST = -2.5  # any higher, and CTC settles on blank for every frame


def _with_mean(frames: torch.Tensor, chosen: torch.Tensor | slice) -> torch.Tensor:
    """The `chosen` of a clip's frames, and last the mean of them all."""
    return torch.cat([frames[chosen].float(), frames.mean(0, keepdim=True, dtype=torch.float32)])


def _detail_planes(frames_and_mean: torch.Tensor) -> torch.Tensor:
    """From (T + 1, H, W, 1) grey, (T, H, W, 3): fine detail, how it differs from the clip's mean, and by how much.

    The tiny backbone is shown these. From plain colours it would need far longer than a CPU has to find fingers.
    """
    grey = frames_and_mean[..., 0]
    padded = functional.pad(grey[None], [_WINDOW // 2] * 4, mode="replicate")[0]
    across: torch.Tensor = sum(padded[:, :, at : at + grey.shape[2]] for at in range(_WINDOW))
    detail = (grey - sum(across[:, at : at + grey.shape[1]] for at in range(_WINDOW)) / _WINDOW**2) / _CLEAR_LEVELS
    own, change = detail[:-1].tanh(), (detail[:-1] - detail[-1]).tanh_()
    return torch.stack([own, change, 2 * change.abs() - 0.5], -1).mul_(_RANGE).add_(_MIDDLE)


def _jittered(frames: torch.Tensor, prior: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor | None]:
    """(T, H, W, C) frames and their (T, h, w) prior: shifted, scaled, perhaps mirrored, and with another contrast.

    One draw serves all of a clip's frames.
    """
    scale, mirror = uniform(0.85, 1.1), -1 if chance(0.5) else 1
    placing = torch.tensor([[[mirror * scale, 0, uniform(-0.1, 0.1)], [0, scale, uniform(-0.1, 0.1)]]])

    def moved(planes: torch.Tensor) -> torch.Tensor:
        grid = functional.affine_grid(placing.to(planes.device), [1, 1, *planes.shape[1:]], align_corners=False)
        return functional.grid_sample(planes[None], grid.float(), padding_mode="border", align_corners=False)[0]

    planes = moved(frames.permute(0, 3, 1, 2).flatten(0, 1).float()).unflatten(0, (len(frames), -1))
    return planes.permute(0, 2, 3, 1) * uniform(0.7, 1.3), None if prior is None else moved(prior)


def weighted(beta: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """The posterior attention of equation 1, over the last axis."""
    product = beta * prior
    return product / product.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)


class FingerspellingModel(Recognizer):
    input_spec: InputSpec

    def __init__(self, config: FingerspellingConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._config = config
        # After a flat start a letter's chance is spread thin over its frames, and greedy decoding would miss it.
        self.beam = config.beam if config.flat_start else 1
        prior_side = config.side // 4 if config.side else _PRIOR_SIDE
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

    def _stride(self, frames: int) -> int:
        return 2 if self._config.longest_clip and frames > self._config.longest_clip else 1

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

    def extract_features(
        self, batch: Batch, chosen: Sequence[torch.Tensor | slice]
    ) -> tuple[list[torch.Tensor], list[torch.Tensor | None]]:
        """The feature maps and the priors of each clip's `chosen` frames."""
        clips, priors = [], []
        for at, (frames, indices) in enumerate(zip(unpadded_clips(batch), chosen, strict=True)):
            prior = batch["prior"][at, : len(frames)][indices] if self._config.has_prior else None
            frames = _with_mean(frames, indices) if self.input_spec.is_grey else frames[indices]
            if self.training and self._config.augments:
                frames, prior = _jittered(frames, prior)
            clips.append(_detail_planes(frames) if self.input_spec.is_grey else frames)
            priors.append(prior)
        return self._maps(clips), priors

    def _prior_on(self, maps: torch.Tensor, prior: torch.Tensor | None) -> torch.Tensor:
        """(T, cells), with a maximum of 1 in each frame that has any motion."""
        if prior is None:
            return maps.new_ones(len(maps), maps[0, 0].numel(), dtype=torch.float32)
        cells = functional.interpolate(prior[:, None], maps.shape[2:], mode="bilinear", antialias=True).flatten(1)
        return (cells / cells.amax(1, keepdim=True).clamp(min=1e-12)) ** self._config.alpha + self._config.prior_floor

    def cells(self, maps: list[torch.Tensor], priors: list[torch.Tensor | None]) -> tuple[torch.Tensor, ...]:
        """(T, B, cells, C) features, their (T, B, cells) prior, and (B, cells): minus infinity on padding."""
        counts = [each[0, 0].numel() for each in maps]

        def padded(parts: list[torch.Tensor]) -> torch.Tensor:
            return pad_sequence([functional.pad(part, (0, 0, 0, max(counts) - part.shape[1])) for part in parts])

        features = padded([each.flatten(2).transpose(1, 2) for each in maps])
        weights = padded([self._prior_on(*pair)[..., None] for pair in zip(maps, priors, strict=True)])[..., 0]
        is_cell = (torch.arange(max(counts)) < torch.tensor(counts)[:, None]).to(features.device)
        return features, weights, torch.where(is_cell, 0.0, -torch.inf)

    def keys(self, features: torch.Tensor) -> torch.Tensor:
        """The part of each cell's score that does not wait for the LSTM."""
        return self.from_features(features) if self._config.has_attention else features[..., :0]

    def scores(self, keys: torch.Tensor, state: torch.Tensor | None, absent: torch.Tensor) -> torch.Tensor:
        if not self._config.has_attention:
            return absent.expand(keys.shape[:-1])
        return (
            absent + self.to_score((keys if state is None else keys + self.from_state(state)[:, None]).tanh())[..., 0]
        )

    def _attend(self, maps: list[torch.Tensor], priors: list[torch.Tensor | None]) -> tuple[torch.Tensor, torch.Tensor]:
        """(B, T, classes) logits, and (B, T, cells) attention that is not yet normalised."""
        features, weights, absent = self.cells(maps, priors)
        state = (features.new_zeros(len(maps), self._config.hidden),) * 2
        states, attended, attention = [], [], []
        for cells, keys, prior in zip(features.unbind(), self.keys(features).unbind(), weights.unbind(), strict=True):
            beta = self.scores(keys, state[0], absent).softmax(-1)
            attended.append((weighted(beta, prior).to(cells.dtype)[:, None] @ cells)[:, 0])
            state = self.cell(attended[-1], state)
            states.append(state[0])
            attention.append(beta.detach() * prior)
        logits = self.letters(torch.stack(states, 1))
        if self._config.flat_start:  # what the flat start learnt goes straight to the output, and the LSTM corrects it
            logits = logits + functional.pad(
                self.cell_letters(torch.stack(attended, 1)).log_softmax(-1), (1, 0), value=_BLANK_AT_FIRST
            )
        return logits, torch.stack(attention, 1)

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        lengths = batch["lengths"].tolist()
        logits, _ = self._attend(
            *self.extract_features(batch, [slice(None, None, self._stride(each)) for each in lengths])
        )
        return {"CTC": self.ctc(logits, list(map(self.steps, lengths)), batch["label"])}

    def infer(self, batch: Batch) -> list[ModelOutput]:
        maps, priors = self.extract_features(batch, [slice(None)] * len(batch["label"]))
        logits, attention = self._attend(maps, priors)
        if self._config.preset != "released":  # its zoom scores are not renormalised
            attention = attention / attention.sum(-1, keepdim=True).clamp(min=_LEAST_DIVISOR)
        log_probs, attention = logits.float().log_softmax(-1).cpu().numpy(), attention.float().cpu().numpy()
        shapes = [(len(each), *each.shape[2:]) for each in maps]
        return [
            ModelOutput(log_probs[at, :frames], attention[at, :frames, : height * width].reshape(frames, height, width))
            for at, (frames, height, width) in enumerate(shapes)
        ]


def _one_for_each_letter(frames: int, letters: int) -> torch.Tensor:
    """A clip may begin with its first letter, or with the hand's way up."""
    lead = 0.5 + 0.5 * torch.rand(letters)
    places = torch.arange(letters) + lead + 0.3 * (torch.rand(letters) - 0.5)
    return (places / (letters + 2 * lead - 1) * frames).long().clamp(0, frames - 1)


class FlatStart(Recognizer):
    """A start for a backbone with no pretraining: single frames, labelled as if a word's letters were evenly spaced.

    From random weights, CTC answers blank for many epochs and gives the backbone nothing to learn.
    """

    _PREFIX = "speller"  # of the model's tensors in a checkpoint; run format 1 fixes it

    def __init__(self, model: FingerspellingModel) -> None:
        super().__init__(model.vocabulary)
        self.input_spec = model.input_spec
        self.add_module(self._PREFIX, model)

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        model = self.get_submodule(self._PREFIX)
        words = [self.vocabulary.numbers(label) for label in batch["label"]]
        chosen = list(map(_one_for_each_letter, batch["lengths"].tolist(), map(len, words)))
        features, priors, absent = model.cells(*model.extract_features(batch, chosen))
        attention = (model.scores(model.keys(features), None, absent) + (priors + 1e-9).log()).log_softmax(-1)
        # Each cell names a letter, and attention mixes their answers: the few that are right are soon found out.
        log_probs = (attention[..., None] + model.cell_letters(features).float().log_softmax(-1)).logsumexp(2)
        targets = (
            nn.utils.rnn.pad_sequence(list(map(torch.tensor, words)), padding_value=BLANK).to(log_probs.device) - 1
        )
        return {
            "flat": functional.nll_loss(log_probs.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")
        }

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        return self.get_submodule(self._PREFIX).state_dict()
