"""Configure VAC (Visual Alignment Constraint), the model that reads sequences of signs.

Training may blend each clip with a scene, which is a background picture. An optional auto-encoder gives each frame a
code, half for the signer and half for the background. docs/continuous.md compares the presets in a table.
"""

from dataclasses import dataclass, replace

from signreel.training.config import Schedule, TrainingConfig


@dataclass(frozen=True)
class ContinuousConfig(TrainingConfig):
    """The VAC model's settings, whose defaults follow the paper by Jang et al."""

    side: int = 256  # frames are stretched to a square of this side, in pixels
    crop: int = 224  # the model sees a square of this side, cut from each frame
    channels: int = 1024  # the width of the temporal convolutions
    hidden: int = 512  # the BiLSTM's width in each direction
    layers: int = 2  # the number of layers in the BiLSTM
    dropout: float = 0.3  # the dropout rate between the BiLSTM's layers
    is_vac: bool = True  # whether VAC's two auxiliary losses are added to the CTC loss on the BiLSTM's output
    alpha: float = 3  # the weight of the alignment loss
    repeated: float = 0.2  # the largest share of a clip's frames that augmentation repeats
    deleted: float = 0.2  # the largest share that it then deletes
    retiming_chance: float = 1  # the probability that frames are repeated, and separately that frames are deleted
    beam: int = 10
    randomizes: bool = False  # whether training mixes scenes into the clips
    per_class: int = 1000  # the most scenes that are taken from one class, such as "kitchen"
    # When a frame is blended with a scene, the frame's weight is chosen at random between these two.
    least_frame_weight: float = 0.6
    most_frame_weight: float = 0.95

    # These five are for a backbone with no pretraining. docs/continuous.md says why.
    recolours: bool = False  # whether frames and scenes get random colours before they are mixed
    centres_clips: bool = False  # whether each clip's mean is subtracted from its frames' vectors
    centres_codes: bool = False  # whether the auto-encoder subtracts the batch's mean before it compares codes
    decorrelates_halves: bool = False  # whether a loss keeps the signing out of a code's background half
    reconstruction_weight: float = 1

    has_dae: bool = False  # whether the model has the disentangling auto-encoder
    # The paper gives no values for these three.
    dae_width: int = 1024  # the length of a code, counting both halves
    margin: float = 0.2  # background halves are pushed apart until their cosine is below this
    momentum: float = 0.999  # the decay of the moving average that updates the auto-encoder's copy of the network


_PAPER = ContinuousConfig(
    preset="paper",
    backbone="resnet18",
    weights="",
    schedule=Schedule("adam", rate=1e-4, epochs=100, batch_frames=1000, batch_clips=2, weight_decay=1e-4),
)
_TINY = ContinuousConfig(
    preset="tiny",
    backbone="tiny",
    weights="",
    schedule=Schedule(
        "adam",
        rate=0.003,
        epochs=40,
        batch_frames=130,
        warm_up_share=0.05,
        weight_decay=1e-4,
        clip_norm=20,
        # Dev clips have the training clips' backdrop, so they score perfectly long before the model copes with others.
        unsettled_share=0.75,
    ),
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
)
CONTINUOUS_PRESETS = {
    "paper": _PAPER,
    "released": replace(_PAPER, preset="released", repeated=0.1, retiming_chance=0.8),
    "tiny": _TINY,
}
