"""Configure the landmark model to suit its corpus's size and labels. docs/landmark-recognizer.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel.arguments import declared
from signreel.errors import UsageError
from signreel.options import TrainOptions
from signreel.tasks.task import TokenKind
from signreel.training.batching import BUCKET_CLIPS
from signreel.training.config import Schedule, TrainingConfig
from signreel.training.weights import NO_WEIGHTS

LARGE_CORPUS_CLIPS = 3000

_LEAST_EPOCH_CLIPS = 400  # a smaller corpus is repeated within each epoch, and augmented afresh each time
# Sorting a whole epoch by length would put a repeated clip's copies together, so that a batch held one or two clips.
_REPEATED_BUCKET_CLIPS = 32
_LEAST_SINGLE_SHARE = 0.1  # if fewer of the clips have a single token, splicing would only repeat those few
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
    is_isolated: bool = False  # whether the model is a classifier, which gives each clip exactly one token
    width: int = 128
    dilations: tuple[int, ...] = (1,)  # one for each convolution in time
    dropout: float = 0.2
    repeats: int = 1  # how many times an epoch goes through the clips
    language_model: tuple[tuple[float, float], ...] = ()  # (weight, bonus) pairs; the dev split picks the best
    beam: int = 5
    # Runs of 0.4.0 lack the fields below, so each default must stay what those runs did.
    reads_face: bool = False
    reads_depth: bool = True  # False if some training clips have only x and y; then every clip's z is taken to be 0
    reads_height: bool = False  # whether a model of letters sees how far the hand has dropped, to know when it rests
    splices: float = 0  # how many spliced clips are added to a batch for each real one
    bucket_clips: int = BUCKET_CLIPS  # how many clips are sorted by length together, before they are cut into batches

    @property
    def least_passes(self) -> int:
        return self.schedule.epochs * self.repeats


def _check_no_pixel_options(options: TrainOptions) -> None:
    for field, option, _ in declared(options):
        if field.name in _PIXEL_OPTIONS and getattr(options, field.name) != field.default:
            raise UsageError(f"{option.flag_for(field)} does not go with --preset landmarks, which sees no pixels")


def configure(
    options: TrainOptions, kind: TokenKind, train_tokens: Sequence[int], dev_tokens: Sequence[int]
) -> LandmarkConfig:
    """Return the configuration for a corpus, as the user's `options` change it.

    `train_tokens` and `dev_tokens` say how many tokens of this `kind` each labelled clip has.
    """
    _check_no_pixel_options(options)
    is_letters = kind.is_handshape
    train_has_sequences = any(count > 1 for count in train_tokens)
    dev_has_sequences = any(count > 1 for count in dev_tokens)
    # Letters are there to be spelled, even if no label is a word. Glosses may be all that a corpus of signs has.
    is_isolated = kind.is_whole_label or not (is_letters or train_has_sequences or dev_has_sequences)
    single_share = train_tokens.count(1) / len(train_tokens)
    can_splice = not is_isolated and single_share >= _LEAST_SINGLE_SHARE
    # A language model that learnt or was weighed on single letters alone would end every word after one.
    has_language_model = is_letters and train_has_sequences and dev_has_sequences and options.language_model
    repeats = -(-_LEAST_EPOCH_CLIPS // len(train_tokens))
    config = LandmarkConfig(
        preset=options.preset,
        backbone="none",
        weights=NO_WEIGHTS,
        schedule=_SMALL_SCHEDULE,
        is_letters=is_letters,
        is_isolated=is_isolated,
        # With few words to learn from, a model that sees several letters at once learns the words by heart.
        dilations=(1,) if is_letters and not can_splice else (1, 2),
        repeats=repeats,
        language_model=_LANGUAGE_MODEL_CHOICES if has_language_model else (),
        reads_face=not is_letters,
        reads_height=is_letters,
        splices=round(single_share, 2) if can_splice else 0,
        bucket_clips=_REPEATED_BUCKET_CLIPS if repeats > 1 else BUCKET_CLIPS,
    )
    if len(train_tokens) >= LARGE_CORPUS_CLIPS:
        config = replace(config, schedule=_LARGE_SCHEDULE, width=256, dilations=(1, 2, 4, 1, 2, 4))
    return config.with_options(options)
