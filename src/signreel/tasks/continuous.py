"""The continuous task reads a label as a sentence of glosses (the written names of signs), separated by spaces."""

from dataclasses import dataclass
from typing import Annotated

from signreel.arguments import Option, Paths
from signreel.errors import UsageError
from signreel.options import TrainOptions
from signreel.tasks.label_notes import gloss_notes
from signreel.tasks.models import LANDMARK_MODEL, VAC_MODEL
from signreel.tasks.task import TokenKind, TrainingTask

GLOSSES = TokenKind(singular="gloss", plural="glosses", split=str.split, separator=" ", is_handshape=False)


@dataclass(frozen=True, kw_only=True)
class VacOptions(TrainOptions):
    """The model of the presets on frames."""

    model: Annotated[
        str,
        Option(
            "vac is the model of Min et al. (2021), and baseline has only its main CTC loss",
            choices=("vac", "baseline"),
        ),
    ] = "vac"
    backgrounds: Annotated[
        Paths,
        Option("mix each training clip with one of these scenes, to make the model robust to backgrounds", "PATH"),
    ] = ()
    per_class: Annotated[
        int | None,
        Option("the most scenes to take of each class (default: 1000)", "K", least=1),
    ] = None
    dae: Annotated[
        bool, Option("add the auto-encoder of Jang et al. (2022), which separates signer from background")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dae and not self.backgrounds:
            raise UsageError("--dae needs --backgrounds")
        if self.per_class is not None and not self.backgrounds:
            raise UsageError("--per-class needs --backgrounds")


@dataclass(frozen=True, kw_only=True)
class ContinuousOptions(VacOptions):
    """Train a recogniser of sentences of glosses."""


TASK = TrainingTask(
    options=ContinuousOptions,
    tokens=GLOSSES,
    models={"paper": VAC_MODEL, "released": VAC_MODEL, "tiny": VAC_MODEL, "landmarks": LANDMARK_MODEL},
    metrics=("wer", "phoenix"),
    metric_by_corpus={"phoenix-2014": "phoenix"},
    label_notes=gloss_notes,
)
