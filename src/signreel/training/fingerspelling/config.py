"""Configure the fingerspelling attention model. docs/fingerspelling.md compares its presets in a table.

The model is trained in rounds. Between two rounds comes a zoom, which crops each clip closer to where the model looked.
The prior is a map of the motion in each frame, and guides the attention. A flat start is a first training on single
frames, labelled as if a word's letters were evenly spaced in time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel.errors import UsageError
from signreel.tasks.fingerspelling import MOST_ZOOMS, FingerspellingOptions
from signreel.training.config import Schedule, TrainingConfig
from signreel.training.fingerspelling.search import most_trainings
from signreel.training.weights import can_fetch, default_source

SEARCHED_RATIOS = (0.9, 0.81, 0.729, 0.6561)

_LEAST_RATIO = 0.1
# Up to this many clips, `tiny` uses a larger, pretrained backbone. With more clips, its own backbone can learn from
# random weights, and the larger one would take too long on a CPU.
_SMALL_CORPUS_CLIPS = 200
_SMALL_EPOCH_CLIPS = 400  # a small corpus is repeated within each epoch, to make about this many clips
_MOST_REPEATS = 4
_SMALL_CORPUS_BACKBONE = "resnet18-half"


@dataclass(frozen=True)
class FingerspellingConfig(TrainingConfig):
    """The attention model's settings, whose defaults follow the paper by Shi et al."""

    side: int | None = None  # the frames' long side in pixels; None keeps the size at which they are stored
    hidden: int = 512  # the LSTM's width
    attention_width: int = 512
    dropouts: tuple[float, ...] = (0.2, 0.2, 0)  # after each of AlexNet's last three layers
    has_attention: bool = True
    has_prior: bool = True
    alpha: float = 1  # the power to which the prior is raised
    prior_floor: float = 0  # a constant added to the prior, so that attention can reach what does not move
    flat_start: Schedule | None = None  # the schedule of the flat start that begins each round, if there is one
    longest_clip: int | None = 200  # in frames; training sees only every second frame of a longer clip
    augments: bool = False
    ratios: tuple[float, ...] | None = None  # each zoom's side as a share of the one before; None searches for them
    most_zooms: int = 8  # the most zooms that a search for ratios may chain
    continues: bool = False  # whether a round starts from the weights of the round before
    last_scales: tuple[float, ...] = ()  # the last round also trains on its boxes scaled by each of these factors
    last_epochs: int | None = None  # the last round's epochs, if they are not the schedule's
    language_model: tuple[tuple[float, float], ...] = ((0.1, 0.3),)  # (weight, bonus) pairs; dev picks the best
    beam: int = 5
    zooms_on_hand: bool = False  # whether the first zoom follows the detected hand instead of the attention
    repeats: int = 1  # how many times an epoch goes through the clips

    @property
    def least_passes(self) -> int:
        passes_in_a_round = self.schedule.epochs * self.repeats
        if self.ratios is None:  # a search may end after its first zoom
            return most_trainings(len(SEARCHED_RATIOS), most_zooms=1) * passes_in_a_round
        return (len(self.ratios) + 1) * passes_in_a_round


_PAPER = FingerspellingConfig(
    preset="paper",
    backbone="alexnet",
    weights="",
    schedule=Schedule("sgd", rate=0.01, epochs=30, batch_frames=1, fast_share=20 / 30, clip_norm=5),
)
_RELEASED = replace(
    _PAPER,
    preset="released",
    schedule=replace(_PAPER.schedule, epochs=35, fast_share=30 / 35),
    dropouts=(0.3, 0.3, 0.3),
    ratios=(0.721, 0.721),
)
_RELEASED_WHOLE = replace(_RELEASED, ratios=(0.6581, 0.6581, 0.8), last_scales=(0.8, 1.2), last_epochs=40)
_TINY = FingerspellingConfig(
    preset="tiny",
    backbone="tiny",
    weights="",
    schedule=Schedule("adam", rate=0.003, epochs=3, batch_frames=130, warm_up_share=0.05, clip_norm=5),
    side=112,
    hidden=96,
    attention_width=32,
    alpha=0.5,
    prior_floor=0.05,
    flat_start=Schedule("adam", rate=0.005, epochs=24, batch_frames=2000, batch_clips=12, warm_up_share=0.1),
    longest_clip=None,
    augments=True,
    ratios=(0.55,),
    continues=True,
    language_model=((0.1, 0.3), (0.3, 0.6), (0.6, 1.0), (1.0, 1.5)),
)


def preset_config(preset: str, view: str) -> FingerspellingConfig:
    """Return the configuration of `preset` for sets that store the region `view`, such as "face" or "whole"."""
    released = _RELEASED_WHOLE if view == "whole" else _RELEASED
    return {"paper": _PAPER, "released": released, "tiny": _TINY}[preset]


def _parse_ratios(given: str | Sequence[float]) -> tuple[float, ...] | None:
    """Return the zooms' ratios that --ratios gives, or None if it asks for a search."""
    if given == "search":
        return None
    if given == "none":
        return ()
    usage = f"--ratios takes search, none, or up to {MOST_ZOOMS} numbers from {_LEAST_RATIO} to below 1, as 0.7,0.7"
    parts = given.split(",") if isinstance(given, str) else given
    try:
        ratios = tuple(float(part) for part in parts)
    except (ValueError, TypeError):
        raise UsageError(usage) from None
    if len(ratios) > MOST_ZOOMS or not all(_LEAST_RATIO <= ratio < 1 for ratio in ratios):
        raise UsageError(usage)
    return ratios


def _with_zooms(config: FingerspellingConfig, options: FingerspellingOptions) -> FingerspellingConfig:
    """Return `config` with the zooms that `options` ask for."""
    ratios = config.ratios if options.ratios is None else _parse_ratios(options.ratios)
    if not options.attention:
        if options.ratios is not None and ratios != ():
            raise UsageError("a zoom follows the attention, so --ratios cannot go with --no-attention")
        ratios = ()
    if ratios != config.ratios:
        config = replace(config, ratios=ratios, last_scales=(), last_epochs=None)
    if options.max_zooms is not None:
        if ratios is not None:
            raise UsageError("--max-zooms bounds a search, so it goes with --ratios search")
        config = replace(config, most_zooms=options.max_zooms)
    return config


def configure(preset: FingerspellingConfig, options: FingerspellingOptions) -> FingerspellingConfig:
    """Return `preset` as the user's `options` change it."""
    config = _with_zooms(preset, options)
    if not options.attention:
        config = replace(config, has_attention=False, has_prior=False)
    if not options.prior:
        config = replace(config, has_prior=False)
    if not options.language_model:
        config = replace(config, language_model=())
    if options.epochs:
        config = replace(config, last_epochs=None)
    if options.epochs and config.flat_start:  # the flat start keeps its share of the epochs
        scale = options.epochs / config.schedule.epochs
        flat_start = replace(config.flat_start, epochs=round(scale * config.flat_start.epochs))
        config = replace(config, flat_start=flat_start)
    return config.with_options(options)


def for_corpus(
    config: FingerspellingConfig, options: FingerspellingOptions, clip_count: int, *, has_crops: bool
) -> tuple[FingerspellingConfig, list[str]]:
    """Adapt the `tiny` preset to a corpus of `clip_count` training clips, and return it with any notes for the user.

    Other presets are returned unchanged. `has_crops` says whether every set stores crops of the hands.
    """
    if config.preset != "tiny":
        return config, []
    config = replace(config, zooms_on_hand=has_crops and options.hand_zoom and bool(config.ratios))
    if clip_count > _SMALL_CORPUS_CLIPS:
        return config, []
    if not options.epochs:
        config = replace(config, repeats=min(_SMALL_EPOCH_CLIPS // clip_count, _MOST_REPEATS))
    if options.backbone or options.weights:
        return config, []
    source = default_source(_SMALL_CORPUS_BACKBONE)
    if not can_fetch(source):
        return config, [f"it starts from random weights, since {source} could not be fetched"]
    return replace(config, backbone=_SMALL_CORPUS_BACKBONE, weights=source), []
