"""The presets of the fingerspelling stage. docs/fingerspelling.md has them as a table."""

from dataclasses import dataclass, replace

from signreel.training.recipe import TrainingConfig
from signreel.training.schedule import Schedule

SEARCHED_RATIOS = (0.9, 0.81, 0.729, 0.6561)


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
