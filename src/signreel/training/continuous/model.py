"""VAC's network is a CNN for each frame, two temporal convolutions and a BiLSTM, with an optional auto-encoder.

VAC (Visual Alignment Constraint) reads glosses, which are the written names of signs. Besides CTC on the BiLSTM, it has
two losses on a classifier that sees only the convolutions' output: VE is that classifier's own CTC loss, and VA aligns
its predictions with the BiLSTM's. A step is one position in the output sequence.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from signreel.training.backbones import make_backbone
from signreel.training.context import PaddedBatch
from signreel.training.continuous.augmentation import BackgroundMixer, centre_crop, random_crop, retimed
from signreel.training.continuous.auto_encoder import KeyBranch, halves, two_layers
from signreel.training.continuous.config import ContinuousConfig
from signreel.training.loader import InputSpec
from signreel.training.recognizer import ModelOutput, Recognizer, unpadded_clips, unpadded_log_probs, without_blank
from signreel.training.vocabulary import Vocabulary

_TEMPERATURE = 8  # the softmax temperature in the alignment loss
_KERNEL = 5  # the kernel size of each temporal convolution
_FRAMES_PER_STEP = 4
_REPEATED_END_FRAMES = 6  # the two convolutions use up this many frames at each end of a clip
_LEAST_VARIANCE = 1e-5
_GRAD_CAM_BATCH_FRAMES = 64


def alignment_loss(teacher: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """Return the VA loss of (..., classes) logits: KL(teacher ‖ student) × temperature², leaving out CTC's blank."""

    def softened(logits: torch.Tensor) -> torch.Tensor:
        return (logits[..., 1:].float() / _TEMPERATURE).log_softmax(-1)

    target = softened(teacher.detach())
    divergence = functional.kl_div(softened(student), target, reduction="none", log_target=True)
    return _TEMPERATURE**2 * divergence.sum(-1)


class _TemporalBlock(nn.Module):
    """A convolution in time, followed by a batch norm, a ReLU and a max pool.

    Clips are laid end to end, so that there is no padding to enter the batch norm's statistics.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(in_channels, out_channels, _KERNEL)
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, clips: list[torch.Tensor]) -> list[torch.Tensor]:
        """Turn each (T, in_channels) clip, whose T is even, into ((T - 4) / 2, out_channels)."""
        convolved = self.convolution(torch.cat(clips).T[None])[0].T
        # Where two clips meet, some outputs saw frames of both. Those outputs are dropped.
        lengths = [len(clip) - _KERNEL + 1 for clip in clips]
        lengths_with_gaps = [size for length in lengths for size in (length, _KERNEL - 1)][:-1]
        within_clips = torch.cat(convolved.split(lengths_with_gaps)[::2])
        pairs = self.norm(within_clips).relu().unflatten(0, (-1, 2))
        return list(pairs.amax(1).split([length // 2 for length in lengths]))


class ContinuousModel(Recognizer):
    """A recogniser that reads glosses from frames, and gives one output for every four frames.

    Where each label is one class, it averages those outputs over the clip, which makes it a classifier.
    """

    def __init__(self, config: ContinuousConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.config = config
        self.beam = config.beam
        self.input_spec = InputSpec(config.side, is_square=True)
        self.backbone = make_backbone(config.backbone, is_fine=False)
        with torch.no_grad():
            self._values_in_map = self.backbone.eval()(torch.zeros(1, config.crop, config.crop, 3)).numel()
        self.encoder = two_layers(self._values_in_map, config.dae_width, config.dae_width) if config.has_dae else None
        frame_width = config.dae_width // 2 if config.has_dae else self.backbone.channels
        self.temporal = nn.Sequential(
            _TemporalBlock(frame_width, config.channels), _TemporalBlock(config.channels, config.channels)
        )
        self.lstm = nn.LSTM(config.channels, config.hidden, config.layers, dropout=config.dropout, bidirectional=True)
        self.glosses = nn.Linear(2 * config.hidden, vocabulary.classes)
        self.visual_glosses = nn.Linear(config.channels, vocabulary.classes) if config.is_vac else None
        self.key_branch: KeyBranch | None = None
        self._mixer: BackgroundMixer | None = None

    def add_training_parts(self, mixer: BackgroundMixer | None) -> None:
        """Add the `mixer` of backgrounds, and the auto-encoder's key branch, which copies the backbone as it now is."""
        self._mixer = mixer
        if self.encoder:
            self.key_branch = KeyBranch(self.backbone, self.encoder, self._values_in_map, self.config)

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("key_branch.")}

    def after_step(self) -> None:
        if self.key_branch and self.encoder:
            self.key_branch.momentum_update(self.backbone, self.encoder)

    def steps(self, frames: int) -> int:
        return -(-frames // _FRAMES_PER_STEP)

    def codes(self, maps: torch.Tensor) -> torch.Tensor:
        """Turn (N, C, h, w) feature maps into a vector for each frame: the encoder's code, or else the map's mean."""
        return self.encoder(maps.flatten(1)) if self.encoder else maps.mean((2, 3))

    def _with_repeated_ends(self, clip: torch.Tensor) -> torch.Tensor:
        """Pad a clip's (T, C) vectors for the convolutions, by repeating the first and the last.

        This equals repeating the end frames themselves, but the backbone does not have to run on the copies.
        """
        stop = _FRAMES_PER_STEP * self.steps(len(clip)) + _REPEATED_END_FRAMES
        indices = torch.arange(-_REPEATED_END_FRAMES, stop, device=clip.device)
        return clip[indices.clamp(0, len(clip) - 1)]

    def _read_sequence(self, codes: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the convolutions' (B, steps, C) output and the BiLSTM's (B, steps, classes) logits.

        `codes` has the vectors of all the clips' frames, end to end, and `lengths` the number in each clip.
        """
        vectors = halves(codes)[0] if self.encoder else codes
        clips = []
        for clip in vectors.split(lengths):
            if self.config.centres_clips:
                clip = (clip - clip.mean(0)) / (clip.var(0, correction=0).mean() + _LEAST_VARIANCE).sqrt()
            clips.append(self._with_repeated_ends(clip))
        visual = pad_sequence(self.temporal(clips), batch_first=True)
        steps = [self.steps(length) for length in lengths]
        packed = pack_padded_sequence(visual.float(), steps, batch_first=True, enforce_sorted=False)
        with torch.autocast(visual.device.type, enabled=False):
            packed_context, _ = self.lstm(packed)
        context, _ = pad_packed_sequence(packed_context, batch_first=True)
        return visual, self.glosses(context)

    def _outputs(self, logits: torch.Tensor, steps: list[int]) -> tuple[torch.Tensor, list[int]]:
        """Return the (B, steps, classes) `logits` that CTC is to read, and the number of steps in each clip.

        A classifier has one step, which cannot be the blank, so that CTC becomes cross-entropy.
        """
        if not self.vocabulary.kind.is_whole_label:
            return logits, steps
        means = torch.stack([padded[:count].mean(0) for padded, count in zip(logits, steps, strict=True)])
        return without_blank(means)[:, None], [1 for _ in steps]

    def _augmented_clips(self, batch: PaddedBatch) -> list[torch.Tensor]:
        """Return each clip cropped at random and retimed, with enough frames left for its label."""
        clips = []
        for frames, label in zip(unpadded_clips(batch), batch["label"], strict=True):
            least_frames = _FRAMES_PER_STEP * (self.vocabulary.steps_needed(label) - 1) + 1
            cropped = random_crop(frames, self.config.crop)
            clips.append(cropped[retimed(len(frames), least_frames, self.config)])
        return clips

    def losses(self, batch: PaddedBatch) -> dict[str, torch.Tensor]:
        clips = self._augmented_clips(batch)
        lengths = [len(clip) for clip in clips]
        steps = [self.steps(length) for length in lengths]
        seen_clips = self._mixer.mixed(clips, self.progress) if self._mixer else clips
        maps = self.backbone(torch.cat(seen_clips))
        codes = self.codes(maps)
        visual, logits = self._read_sequence(codes, lengths)
        logits, output_steps = self._outputs(logits, steps)

        losses = {"CTC": self.ctc(logits, output_steps, batch["label"])}
        if self.visual_glosses:
            visual_logits, _ = self._outputs(self.visual_glosses(visual), steps)
            alignments = alignment_loss(logits, visual_logits)
            losses["VE"] = self.ctc(visual_logits, output_steps, batch["label"])
            clip_means = [padded[:count].mean() for padded, count in zip(alignments, output_steps, strict=True)]
            losses["VA"] = self.config.alpha * sum(clip_means)
        if self.key_branch:
            for name, frame_losses in self.key_branch.losses(torch.cat(clips), maps.flatten(1), codes).items():
                losses[name] = sum(clip_losses.mean() for clip_losses in frame_losses.split(lengths))
        return losses

    def infer(self, batch: PaddedBatch) -> list[ModelOutput]:
        clips = [centre_crop(frames, self.config.crop) for frames in unpadded_clips(batch)]
        lengths = [len(clip) for clip in clips]
        codes = self.codes(self.backbone(torch.cat(clips)))
        _, logits = self._read_sequence(codes, lengths)
        logits, steps = self._outputs(logits, [self.steps(length) for length in lengths])
        return [ModelOutput(log_probs) for log_probs in unpadded_log_probs(logits, steps)]


def _grad_cam(vectors: torch.Tensor, maps: torch.Tensor, *, is_centred: bool) -> np.ndarray:
    """Return (T, h, w) heat maps of how much each place in (T, C, h, w) `maps` adds to the norm of `vectors`."""
    sources = maps
    if is_centred:  # such a model reads only how each frame's vector differs from the clip's mean
        vectors = vectors - vectors.mean(0).detach()
        sources = maps - maps.mean(0).detach()
    (gradient,) = torch.autograd.grad(vectors.norm(dim=1).sum(), maps, retain_graph=True)
    # An encoder weighs each place differently, so the gradient is not averaged over the map as in plain Grad-CAM.
    return (gradient * sources).sum(1).relu().detach().cpu().numpy()


def grad_cams(model: ContinuousModel, frames: torch.Tensor) -> dict[str, np.ndarray]:
    """Return heat maps of where the signer features come from, and the background features if the model has them.

    The method is Grad-CAM (Selvaraju et al., 2017). A map is (T, h, w), over the centre crop of (T, H, W, 3) `frames`.
    """
    cropped = centre_crop(frames, model.config.crop)
    with torch.no_grad():
        maps = torch.cat([model.backbone(part) for part in cropped.split(_GRAD_CAM_BATCH_FRAMES)])
    codes = model.codes(maps.requires_grad_())
    if not model.encoder:
        return {"signer features": _grad_cam(codes, maps, is_centred=model.config.centres_clips)}
    signer, background = halves(codes)
    return {
        "signer features": _grad_cam(signer, maps, is_centred=model.config.centres_clips),
        "background features": _grad_cam(background, maps, is_centred=False),
    }
