"""The kinds of model that a task can choose from.

Their classes are in `training`, and are named here by strings so that PyTorch is not imported. A round is one training
of a model. A model that zooms has a further round for each closer crop of its clips.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """What is known about a kind of model without importing PyTorch."""

    learner: str  # the Learner that trains it, as "module:class"
    predictor: str  # the Predictor that reads clips with a finished run, as "module:class"
    reads_pixels: bool  # if not, it reads landmarks, and has nothing to read in a clip without hands
    name_round: Callable[[Mapping[str, Any], Sequence[float]], str]  # names a round, given the config and zoom ratios


def name_zooms(ratios: Sequence[float]) -> str:
    """Return the name of the round that trains on crops which were zoomed by `ratios`."""
    if not ratios:
        return "no zoom"
    return "zoom " + ", ".join(f"{ratio:.3g}" for ratio in ratios)


def _name_vac_method(config: Mapping[str, Any]) -> str:
    """Return the name that Jang et al. (2022) give to the method of a continuous run's `config`."""
    parts = ["VAC" if config["is_vac"] else "baseline"]
    if config["randomizes"]:
        parts.append("BR")  # background randomisation
    if config["has_dae"]:
        parts.append("DAE")  # disentangling auto-encoder
    return " + ".join(parts)


ATTENTION_MODEL = ModelKind(
    learner="signreel.training.fingerspelling.method:FingerspellingLearner",
    predictor="signreel.training.fingerspelling.method:FingerspellingPredictor",
    reads_pixels=True,
    name_round=lambda config, ratios: name_zooms(ratios),
)
VAC_MODEL = ModelKind(
    learner="signreel.training.continuous.method:ContinuousLearner",
    predictor="signreel.training.continuous.method:ContinuousPredictor",
    reads_pixels=True,
    name_round=lambda config, ratios: _name_vac_method(config),
)
LANDMARK_MODEL = ModelKind(
    learner="signreel.training.landmarks.method:LandmarkLearner",
    predictor="signreel.training.landmarks.predictor:LandmarkPredictor",
    reads_pixels=False,
    name_round=lambda config, ratios: "landmarks",
)
