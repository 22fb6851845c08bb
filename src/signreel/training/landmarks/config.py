"""The configuration of `--preset landmarks`. docs/landmark-recognizer.md has the reasons."""

from dataclasses import dataclass, replace

from signreel.arguments import declared
from signreel.errors import UsageError
from signreel.options import LANDMARKS_PRESET, TrainOptions
from signreel.training.config import Schedule, TrainingConfig
from signreel.training.weights import NO_WEIGHTS

_FOR_PIXELS = ("backbone", "weights", "ratios", "max_zooms", "hand_zoom", "attention", "prior", "model", "backgrounds")
LARGE_CORPUS_CLIPS = 3000
_LEAST_EPOCH_CLIPS = 400  # a smaller corpus is gone through several times in an epoch, with new changes each time


@dataclass(frozen=True)
class LandmarkConfig(TrainingConfig):
    is_letters: bool = True
    is_isolated: bool = False  # whether every training clip has one token, so that it gives just one
    width: int = 128
    dilations: tuple[int, ...] = (1,)  # of its convolutions in time
    dropout: float = 0.2
    repeats: int = 1
    language_model: tuple[tuple[float, float], ...] = ()  # weights and bonuses to choose from on dev
    beam: int = 5


def configure(options: TrainOptions, clips: int, *, is_letters: bool, is_isolated: bool) -> LandmarkConfig:
    for field, option, _ in declared(options):
        if field.name in _FOR_PIXELS and getattr(options, field.name) != field.default:
            raise UsageError(
                f"{option.flag_for(field)} does not go with --preset {LANDMARKS_PRESET}, which sees no pixels"
            )
    is_large, spells = clips >= LARGE_CORPUS_CLIPS, is_letters and not is_isolated
    schedule = Schedule(
        "adamw", 0.004, 40, 2000, 8, warm_up_share=0.05, weight_decay=0.05, clip_norm=5, unsettled_share=0.75
    )
    config = LandmarkConfig(
        LANDMARKS_PRESET,
        "none",
        NO_WEIGHTS,
        replace(schedule, rate=0.002, epochs=60, batch_frames=8000, batch_clips=64) if is_large else schedule,
        is_letters=is_letters,
        is_isolated=is_isolated,
        width=256 if is_large else 128,
        # With few words to learn from, a model that sees several letters at once learns the words.
        dilations=(1, 2, 4, 1, 2, 4) if is_large else (1,) if spells else (1, 2),
        repeats=-(-_LEAST_EPOCH_CLIPS // max(clips, 1)),
        language_model=((0, 0), (0, 1), (0.3, 0.6), (0.6, 1), (1, 1.5))
        * (spells and getattr(options, "language_model", False)),
    )
    return config.with_options(options)
