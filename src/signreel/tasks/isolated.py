"""The isolated task takes each clip for one sign, and each label for one class, whatever the label holds."""

from dataclasses import dataclass
from typing import Annotated

from signreel.arguments import Option
from signreel.options import TRAINING_PRESET_HELP, TRAINING_PRESETS
from signreel.tasks.continuous import VacOptions
from signreel.tasks.label_notes import class_notes
from signreel.tasks.models import LANDMARK_MODEL, VAC_MODEL
from signreel.tasks.task import TokenKind, TrainingTask


def whole_label(label: str) -> list[str]:
    """Return `label` as its own only token. An empty label has none."""
    return [label] if label else []


CLASSES = TokenKind(
    singular="class", plural="classes", split=whole_label, separator=" ", is_handshape=False, is_whole_label=True
)


@dataclass(frozen=True, kw_only=True)
class IsolatedOptions(VacOptions):
    """Train a classifier of single signs, in which each label is one class."""

    preset: Annotated[str, Option(TRAINING_PRESET_HELP, choices=TRAINING_PRESETS)] = "landmarks"
    # A single sign has nothing to align, and VAC's alignment loss would outweigh the loss on the class.
    model: Annotated[
        str,
        Option("for a preset on frames, vac adds the two losses of Min et al. (2021)", choices=("vac", "baseline")),
    ] = "baseline"


TASK = TrainingTask(
    options=IsolatedOptions,
    tokens=CLASSES,
    models={"paper": VAC_MODEL, "released": VAC_MODEL, "tiny": VAC_MODEL, "landmarks": LANDMARK_MODEL},
    metrics=("accuracy",),
    label_notes=class_notes,
)
