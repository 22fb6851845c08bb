"""Configure the landmark model to suit its corpus's size and labels. docs/landmark-recognizer.md gives the reasons."""

from dataclasses import dataclass, replace

from signreel.arguments import declared
from signreel.errors import UsageError
from signreel.options import TrainOptions
from signreel.training.config import Schedule, TrainingConfig
from signreel.training.weights import NO_WEIGHTS

LARGE_CORPUS_CLIPS = 3000

_LEAST_EPOCH_CLIPS = 400  # a smaller corpus is repeated within each epoch, and augmented afresh each time
_LANGUAGE_MODEL_CHOICES = ((0, 0), (0, 1), (0.3, 0.6), (0.6, 1), (1, 1.5))
_PIXEL_OPTIONS = "backbone weights ratios max_zooms hand_zoom attention prior model backgrounds".split()
_SMALL_SCHEDULE = Schedule(
    "adamw",
    rate=0.004,
    epochs=40,
    batch_frames=2000,
    batch_clips=8,
    warm_up_share=0.05,
    weight_decay=0.05,
    clip_norm=5,
    unsettled_share=0.75,
)
_LARGE_SCHEDULE = replace(_SMALL_SCHEDULE, rate=0.002, epochs=60, batch_frames=8000, batch_clips=64)


@dataclass(frozen=True)
class LandmarkConfig(TrainingConfig):
    """The landmark model's settings, whose defaults suit a small corpus of fingerspelled words."""

    is_letters: bool = True  # whether tokens are handshapes, as letters are; if so, the model ignores the body
    is_isolated: bool = False  # whether every training clip has one token; if so, the model predicts just one
    width: int = 128
    dilations: tuple[int, ...] = (1,)  # one for each convolution in time
    dropout: float = 0.2
    repeats: int = 1  # how many times an epoch goes through the clips
    language_model: tuple[tuple[float, float], ...] = ()  # (weight, bonus) pairs; the dev split picks the best
    beam: int = 5
    # Runs of 0.4.0 lack the fields below, so each default must stay what those runs did.
    reads_face: bool = False
    reads_height: bool = False  # whether a model of letters sees how far the hand has dropped, to know when it rests
    splices: float = 0  # how many spliced clips are added to a batch for each real one


def _check_no_pixel_options(options: TrainOptions) -> None:
    for field, option, _ in declared(options):
        if field.name in _PIXEL_OPTIONS and getattr(options, field.name) != field.default:
            raise UsageError(f"{option.flag_for(field)} does not go with --preset landmarks, which sees no pixels")


def configure(options: TrainOptions, clip_count: int, *, is_letters: bool, is_isolated: bool) -> LandmarkConfig:
    """Return the configuration for a corpus of `clip_count` training clips, as the user's `options` change it."""
    _check_no_pixel_options(options)
    spells_words = is_letters and not is_isolated
    config = LandmarkConfig(
        preset=options.preset,
        backbone="none",
        weights=NO_WEIGHTS,
        schedule=_SMALL_SCHEDULE,
        is_letters=is_letters,
        is_isolated=is_isolated,
        # With few words to learn from, a model that sees several letters at once learns the words by heart.
        dilations=(1,) if spells_words else (1, 2),
        repeats=-(-_LEAST_EPOCH_CLIPS // max(clip_count, 1)),
        language_model=_LANGUAGE_MODEL_CHOICES if spells_words and options.language_model else (),
    )
    if clip_count >= LARGE_CORPUS_CLIPS:
        config = replace(config, schedule=_LARGE_SCHEDULE, width=256, dilations=(1, 2, 4, 1, 2, 4))
    return config.with_options(options)
