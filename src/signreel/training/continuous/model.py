"""VAC's network (a CNN for each frame, two temporal convolutions and a BiLSTM), the auto-encoder, and their losses.

The auto-encoder's losses are as the poster gives them.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.optim.swa_utils import get_ema_multi_avg_fn

from signreel.training.backbones import make_backbone
from signreel.training.continuous.augmentation import BackgroundMixer, centre_crop, random_crop, retimed
from signreel.training.continuous.config import ContinuousConfig
from signreel.training.loader import InputSpec
from signreel.training.recognizer import Batch, ModelOutput, Recognizer, Vocabulary, unpadded_clips

TEMPERATURE = 8
_KERNEL, _STRIDE, _REPEATED_ENDS = 5, 4, 6


def alignment_loss(teacher: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """L_VA for each step of (..., classes) logits: KL(teacher ‖ student) × T², without the blank, which comes first."""
    target, guess = ((logits[..., 1:].float() / TEMPERATURE).log_softmax(-1) for logits in (teacher.detach(), student))
    return TEMPERATURE**2 * functional.kl_div(guess, target, reduction="none", log_target=True).sum(-1)


def similarity_loss(query: torch.Tensor, key: torch.Tensor, margin: float) -> torch.Tensor:
    """L_sim for each of N frames. Each (N, 2D) code is its signer half and then its background half."""
    signer, background = functional.cosine_similarity(*(h.float().unflatten(1, (2, -1)) for h in (query, key)), -1).T
    return 1 - signer + (background - margin).clamp(min=0)


def centred(query: torch.Tensor, key: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Without what all frames of a batch have in common, which would decide both cosines.

    Signer halves lose one mean, so that a shift between the branches still counts against them. Background halves lose
    their own, so that such a shift, which the momentum's lag gives for free, earns them nothing.
    """
    is_signer = torch.arange(query.shape[1], device=query.device) < query.shape[1] // 2
    shared = (query.mean(0) + key.mean(0)) / 2
    first, second = (codes - torch.where(is_signer, shared, codes.mean(0)) for codes in (query, key))
    return first, second


def leak_loss(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """How far a batch's background halves follow its signer halves, from 0 to 1: linear CKA (Kornblith et al., 2019).

    L_sim alone is met just as well by a background half that holds the sign, and points the other way in a mixed frame.
    """
    halves = query.float().chunk(2, 1)[1], key.float().chunk(2, 1)[0]
    with torch.autocast(query.device.type, enabled=False):
        background, signer = (((half := each - each.mean(0)) @ half.T).flatten() for each in halves)
    return functional.cosine_similarity(background, signer, 0)


def swapped(query: torch.Tensor, key: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each code with its own background, and the other's signer."""
    (query_signer, query_background), (key_signer, key_background) = query.chunk(2, 1), key.chunk(2, 1)
    return torch.cat([key_signer, query_background], 1), torch.cat([query_signer, key_background], 1)


def reconstruction_loss(rebuilt: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """One term of L_rec for each of N frames. The features are a fixed target, or they could shrink to meet it."""
    return (rebuilt.float() - features.detach().float()).abs().mean(1)


def two_layers(before: int, between: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(before, between), nn.ReLU(), nn.Linear(between, after))


class KeyBranch(nn.Module):
    """What only training needs of the disentangling auto-encoder: the momentum branch and the decoder."""

    def __init__(self, backbone: nn.Module, encoder: nn.Module, features: int, config: ContinuousConfig) -> None:
        super().__init__()
        self._config = config
        self.copies = copy.deepcopy(nn.ModuleList([backbone, encoder])).requires_grad_(False)
        self.decoder = two_layers(config.dae_width, config.dae_width, features)

    @torch.no_grad()
    def momentum_update(self, backbone: nn.Module, encoder: nn.Module) -> None:
        leaders = [*backbone.parameters(), *encoder.parameters()]
        get_ema_multi_avg_fn(self._config.momentum)(list(self.copies.parameters()), leaders, None)

    def losses(self, originals: torch.Tensor, features: torch.Tensor, codes: torch.Tensor) -> dict[str, torch.Tensor]:
        """For each frame, given the query branch's `features` and `codes` of the mixed ones."""
        with torch.no_grad():
            key_features = self.copies[0](originals).flatten(1)
            key_codes = self.copies[1](key_features)
        rebuilt, key_rebuilt = map(self.decoder, swapped(codes, key_codes))
        config = self._config
        compared = centred(codes, key_codes) if config.centres_codes else (codes, key_codes)
        leak = leak_loss(codes, key_codes) if config.decorrelates_halves else 0
        unlikeness = reconstruction_loss(rebuilt, features) + reconstruction_loss(key_rebuilt, key_features)
        return {
            "sim": similarity_loss(*compared, config.margin) + leak,
            "rec": config.reconstruction_weight * unlikeness,
        }


class _TemporalBlock(nn.Module):
    """Clips are laid end to end, so there is no padding to enter the batch norm's statistics."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.convolution, self.norm = nn.Conv1d(before, after, _KERNEL), nn.BatchNorm1d(after)

    def forward(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        """Each (T, C) to ((T - 4) / 2, C'), for an even T."""
        convolved = self.convolution(torch.cat(clips).T[None])[0].T
        lengths = [len(clip) - _KERNEL + 1 for clip in clips]
        parts = convolved.split([part for length in lengths for part in (length, _KERNEL - 1)][:-1])[::2]
        pooled = self.norm(torch.cat(parts)).relu().unflatten(0, (-1, 2)).amax(1)
        return list(pooled.split([length // 2 for length in lengths]))


class ContinuousModel(Recognizer):
    def __init__(self, config: ContinuousConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.config, self.beam, self.input_spec = config, config.beam, InputSpec(config.side, is_square=True)
        self.backbone = make_backbone(config.backbone, is_fine=False)
        with torch.no_grad():
            self._map_values = self.backbone.eval()(torch.zeros(1, config.crop, config.crop, 3)).numel()
        self.encoder = two_layers(self._map_values, config.dae_width, config.dae_width) if config.has_dae else None
        width = config.dae_width // 2 if config.has_dae else self.backbone.channels
        self.temporal = nn.Sequential(_TemporalBlock(width, config.channels), _TemporalBlock(*[config.channels] * 2))
        self.lstm = nn.LSTM(config.channels, config.hidden, config.layers, dropout=config.dropout, bidirectional=True)
        self.glosses = nn.Linear(2 * config.hidden, vocabulary.classes)
        self.visual_glosses = nn.Linear(config.channels, vocabulary.classes) if config.is_vac else None
        self._mixer: BackgroundMixer | None = None
        self.key_branch: KeyBranch | None = None

    def prepare_for_training(self, backgrounds: BackgroundMixer | None) -> None:
        """Add what only training needs, once the backbone has its starting weights."""
        self._mixer = backgrounds
        if self.encoder:
            self.key_branch = KeyBranch(self.backbone, self.encoder, self._map_values, self.config)

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("key_branch.")}

    def after_step(self) -> None:
        if self.key_branch and self.encoder:
            self.key_branch.momentum_update(self.backbone, self.encoder)

    def steps(self, frames: int) -> int:
        return -(-frames // _STRIDE)

    def codes(self, maps: torch.Tensor) -> torch.Tensor:
        """Each frame's vector. The auto-encoder's first half is the signer's, and its second the background's."""
        return self.encoder(maps.flatten(1)) if self.encoder else maps.mean((2, 3))

    def sequence(self, codes: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """The temporal convolutions' (B, steps, C) output, and the BiLSTM's (B, steps, classes) logits."""
        clips = []
        for clip in (codes.chunk(2, 1)[0] if self.encoder else codes).split(lengths):
            if self.config.centres_clips:
                clip = (clip - clip.mean(0)) / (clip.var(0, correction=0).mean() + 1e-5).sqrt()
            # Repeating a frame's vector is repeating the frame, without its cost.
            indices = torch.arange(
                -_REPEATED_ENDS, _STRIDE * self.steps(len(clip)) + _REPEATED_ENDS, device=clip.device
            )
            clips.append(clip[indices.clamp(0, len(clip) - 1)])
        visual = pad_sequence(self.temporal(clips), batch_first=True)
        packed = pack_padded_sequence(visual.float(), list(map(self.steps, lengths)), True, enforce_sorted=False)
        with torch.autocast(visual.device.type, enabled=False):
            context = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]
        return visual, self.glosses(context)

    def _augmented(self, batch: Batch) -> list[torch.Tensor]:
        clips = []
        for frames, label in zip(unpadded_clips(batch), batch["label"], strict=True):
            least = _STRIDE * (self.vocabulary.steps_needed(label) - 1) + 1
            clips.append(random_crop(frames, self.config.crop)[retimed(len(frames), least, self.config)])
        return clips

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        clips, labels = self._augmented(batch), batch["label"]
        lengths, steps = list(map(len, clips)), [self.steps(len(clip)) for clip in clips]
        maps = self.backbone(torch.cat(self._mixer.mixed(clips, self.progress) if self._mixer else clips))
        visual, logits = self.sequence(codes := self.codes(maps), lengths)
        losses = {"CTC": self.ctc(logits, steps, labels)}
        if self.visual_glosses:
            visual_logits = self.visual_glosses(visual)
            by_step = alignment_loss(logits, visual_logits)
            losses["VE"] = self.ctc(visual_logits, steps, labels)
            losses["VA"] = self.config.alpha * sum(
                its[:count].mean() for its, count in zip(by_step, steps, strict=True)
            )
        if self.key_branch:
            for name, by_frame in self.key_branch.losses(torch.cat(clips), maps.flatten(1), codes).items():
                losses[name] = sum(its.mean() for its in by_frame.split(lengths))
        return losses

    def infer(self, batch: Batch) -> list[ModelOutput]:
        clips = [centre_crop(frames, self.config.crop) for frames in unpadded_clips(batch)]
        _, logits = self.sequence(self.codes(self.backbone(torch.cat(clips))), list(map(len, clips)))
        log_probs = logits.float().log_softmax(-1).cpu().numpy()
        return [ModelOutput(its[: self.steps(len(clip))]) for its, clip in zip(log_probs, clips, strict=True)]


def grad_cams(model: ContinuousModel, frames: torch.Tensor) -> dict[str, np.ndarray]:
    """Grad-CAM (Selvaraju et al., 2017): where the signer's and the background's features come from.

    (T, h, w) maps over the centre crop of a clip's (T, H, W, 3) frames. Each explains the length of its vector.
    """
    with torch.no_grad():
        maps = torch.cat([model.backbone(part) for part in centre_crop(frames, model.config.crop).split(64)])
    codes, cams = model.codes(maps.requires_grad_()), {}
    for name, part in zip(("signer", "background"), codes.chunk(2 if model.encoder else 1, 1), strict=False):
        # A model that centres its clips reads only how each frame's signer vector differs from their mean.
        is_centred = model.config.centres_clips and name == "signer"
        vectors, sources = (each - each.mean(0).detach() if is_centred else each for each in (part, maps))
        (gradient,) = torch.autograd.grad(vectors.norm(dim=1).sum(), maps, retain_graph=True)
        # An encoder weighs each place differently, so the gradient is not averaged over the map as it is for a pool.
        cams[f"{name} features"] = (gradient * sources).sum(1).relu().detach().cpu().numpy()
    return cams
