"""The configuration and presets of fingerspelling. docs/fingerspelling.md has them as a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel.errors import UsageError
from signreel.options import MOST_ZOOMS, FingerspellingOptions
from signreel.training.config import Schedule, TrainingConfig
from signreel.training.weights import can_fetch, default_source

SEARCHED_RATIOS = (0.9, 0.81, 0.729, 0.6561)
_SMALL_CORPUS_CLIPS = 200  # with more, a backbone can learn from nothing, and a larger one would take a CPU too long
_MOST_REPEATS = 4
_PRETRAINED = "resnet18-half"


@dataclass(frozen=True)
class FingerspellingConfig(TrainingConfig):
    side: int | None = None  # None takes frames as the set has them
    hidden: int = 512
    attention_width: int = 512
    dropouts: tuple[float, ...] = (0.2, 0.2, 0)
    has_attention: bool = True
    has_prior: bool = True
    alpha: float = 1  # the prior's power
    prior_floor: float = 0
    flat_start: Schedule | None = None
    longest_clip: int | None = 200  # of a longer one, training sees every second frame
    augments: bool = False
    ratios: tuple[float, ...] | None = None  # None searches
    most_zooms: int = 8
    continues: bool = False  # whether a round starts from the weights of the one before
    last_scales: tuple[float, ...] = ()  # further sizes of its box that the last round trains on
    last_epochs: int | None = None
    language_model: tuple[tuple[float, float], ...] = ((0.1, 0.3),)  # weights and bonuses to choose from on dev
    beam: int = 5
    zooms_on_hand: bool = False  # whether the first zoom goes by the hand crops' boxes, and not by the attention
    repeats: int = 1  # how often an epoch goes through the clips


_PAPER = FingerspellingConfig(
    "paper", "alexnet", "", Schedule("sgd", 0.01, 30, batch_frames=1, fast_share=20 / 30, clip_norm=5)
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
    "tiny",
    "tiny",
    "",
    Schedule("adam", 0.003, 3, batch_frames=130, warm_up_share=0.05, clip_norm=5),
    side=112,
    hidden=96,
    attention_width=32,
    alpha=0.5,
    prior_floor=0.05,
    flat_start=Schedule("adam", 0.005, 24, batch_frames=2000, batch_clips=12, warm_up_share=0.1),
    longest_clip=None,
    augments=True,
    ratios=(0.55,),
    continues=True,
    language_model=((0.1, 0.3), (0.3, 0.6), (0.6, 1.0), (1.0, 1.5)),
)


def preset_config(preset: str, view: str) -> FingerspellingConfig:
    return {"paper": _PAPER, "released": _RELEASED_WHOLE if view == "whole" else _RELEASED, "tiny": _TINY}[preset]


def for_corpus(
    config: FingerspellingConfig, options: FingerspellingOptions, clips: int, *, has_crops: bool
) -> tuple[FingerspellingConfig, list[str]]:
    """`tiny` as it suits so many training clips, with notes. The published presets stay as they are."""
    if config.preset != "tiny":
        return config, []
    config = replace(config, zooms_on_hand=has_crops and options.hand_zoom and bool(config.ratios))
    if clips > _SMALL_CORPUS_CLIPS:
        return config, []
    config = replace(config, repeats=1 if options.epochs else min(2 * _SMALL_CORPUS_CLIPS // clips, _MOST_REPEATS))
    if options.backbone or options.weights:
        return config, []
    if not can_fetch(source := default_source(_PRETRAINED)):
        return config, [f"it starts from random weights, since {source} could not be fetched"]
    return replace(config, backbone=_PRETRAINED, weights=source), []


def _parse_ratios(given: str | Sequence[float]) -> tuple[float, ...] | None:
    """None stands for a search."""
    if given in ("search", "none"):
        return None if given == "search" else ()
    try:
        ratios = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (ValueError, TypeError):
        ratios = (0,)
    if len(ratios) > MOST_ZOOMS or not all(0.1 <= ratio < 1 for ratio in ratios):
        raise UsageError(f"--ratios takes search, none, or up to {MOST_ZOOMS} numbers from 0.1 to below 1, as 0.7,0.7")
    return ratios


def configure(preset: FingerspellingConfig, options: FingerspellingOptions) -> FingerspellingConfig:
    config, ratios = preset, preset.ratios if options.ratios is None else _parse_ratios(options.ratios)
    if not options.attention:
        if options.ratios is not None and ratios != ():
            raise UsageError("a zoom follows the attention, so --ratios cannot go with --no-attention")
        config, ratios = replace(config, has_attention=False, has_prior=False), ()
    if ratios != preset.ratios:
        config = replace(config, ratios=ratios, last_scales=(), last_epochs=None)
    if options.max_zooms is not None:
        if ratios is not None:
            raise UsageError("--max-zooms bounds a search, so it goes with --ratios search")
        config = replace(config, most_zooms=options.max_zooms)
    if not options.prior:
        config = replace(config, has_prior=False)
    if not options.language_model:
        config = replace(config, language_model=())
    if options.epochs:  # the flat start keeps its share
        flat, share = config.flat_start, options.epochs / config.schedule.epochs
        config = replace(config, last_epochs=None, flat_start=flat and replace(flat, epochs=round(share * flat.epochs)))
    return config.with_options(options)
