"""The corpus-wide face box for clips in which no face was found."""

from collections.abc import Hashable, Mapping
from typing import Any

from signreel.transforms.jobs import Outcome
from signreel.vision.boxes import Box, mean_boxes


def _groups(outcome: Outcome, preset: str | None) -> list[Hashable]:
    """The groups of clips whose mean box this clip may take, the best first."""
    if preset != "released":
        return [outcome.frame_size]
    # ChicagoFSWild names a clip `<source video>_<start>_<length>_<number>`.
    video, *fields = outcome.id.rsplit("_", 3)
    return [(video, outcome.frame_size), outcome.frame_size] if len(fields) == 3 else [outcome.frame_size]


def fallback_faces(
    outcomes: list[Outcome], preset: str | None, lent: Mapping[Any, Box] | None = None
) -> dict[str, Box]:
    """By id, the box of each waiting clip that has one. Only `released` learns from clips outside `train`.

    Boxes that are `lent`, by frame size, take the place of these clips' own.
    """
    teaching = (outcome for outcome in outcomes if outcome.split == "train" or preset == "released")
    own = ((group, each.detected_face) for each in teaching if each.detected_face for group in _groups(each, preset))
    means, chosen = mean_boxes(own) if lent is None else lent, {}
    for outcome in outcomes:
        if outcome.is_waiting and (known := [means[group] for group in _groups(outcome, preset) if group in means]):
            chosen[outcome.id] = known[0]
    return chosen
