"""The configuration and presets of continuous recognition. docs/continuous.md has them as a table."""

from dataclasses import dataclass, replace

from signreel.training.config import Schedule, TrainingConfig


@dataclass(frozen=True)
class ContinuousConfig(TrainingConfig):
    side: int = 256
    crop: int = 224
    channels: int = 1024
    hidden: int = 512  # each way
    layers: int = 2
    dropout: float = 0.3
    is_vac: bool = True  # else only the CTC loss on the BiLSTM
    alpha: float = 3
    repeated: float = 0.2  # the most of a clip's frames, as is the next
    deleted: float = 0.2
    retiming_chance: float = 1
    beam: int = 10
    randomizes: bool = False
    per_class: int = 1000
    least_frame_weight: float = 0.6
    most_frame_weight: float = 0.95
    # These five are for a backbone with no pretraining. docs/continuous.md says why.
    recolours: bool = False
    centres_clips: bool = False
    centres_codes: bool = False
    decorrelates_halves: bool = False
    reconstruction_weight: float = 1
    has_dae: bool = False
    # The paper gives none of these.
    dae_width: int = 1024
    margin: float = 0.2
    momentum: float = 0.999


_PAPER = ContinuousConfig("paper", "resnet18", "", Schedule("adam", 1e-4, 100, 1000, batch_clips=2, weight_decay=1e-4))
PRESETS = {
    "paper": _PAPER,
    "released": replace(_PAPER, preset="released", repeated=0.1, retiming_chance=0.8),
    "tiny": ContinuousConfig(
        "tiny",
        "tiny",
        "",
        # Studio dev clips are read perfectly long before randomization has done its work.
        Schedule("adam", 0.003, 40, 130, warm_up_share=0.05, weight_decay=1e-4, clip_norm=20, unsettled_share=0.75),
        side=72,
        crop=64,
        channels=96,
        hidden=64,
        layers=1,
        dropout=0,
        least_frame_weight=0.4,
        most_frame_weight=0.85,
        recolours=True,
        centres_clips=True,
        centres_codes=True,
        decorrelates_halves=True,
        reconstruction_weight=10,
        dae_width=128,
        momentum=0.8,
    ),
}
