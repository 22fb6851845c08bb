"""The fingerspelling task reads a label as the letters of a spelled word.

Its model can zoom, which is to crop the clips closer to the hand and train again. The flag of an option that defaults
to True turns it off, so the help of such an option describes what happens when it is off.
"""

from dataclasses import dataclass
from typing import Annotated

from signreel.arguments import Option
from signreel.options import TrainOptions, ZoomOptions
from signreel.tasks.models import ATTENTION_MODEL, LANDMARK_MODEL
from signreel.tasks.task import TokenKind, TrainingTask

MOST_ZOOMS = 12
LETTERS = TokenKind(singular="letter", plural="letters", split=list, separator="", is_handshape=True)


@dataclass(frozen=True, kw_only=True)
class FingerspellingOptions(ZoomOptions, TrainOptions):
    """Train a recogniser of spelled words, which reads letters."""

    # The type avoids Sequence, because the parser would then make --ratios a flag that can be repeated.
    ratios: Annotated[
        str | list[float] | tuple[float, ...] | None,
        Option("each zoom's side as a share of the one before; or search, or none (default: the preset's)", "0.7,0.7"),
    ] = None
    max_zooms: Annotated[
        int | None, Option("the most zooms that a search for ratios tries (default: 8)", least=1, most=MOST_ZOOMS)
    ] = None
    hand_zoom: Annotated[bool, Option("let tiny's first zoom follow the attention, and not the hand's crops")] = True
    attention: Annotated[bool, Option("average the feature map, with no attention, prior or zooms")] = True
    prior: Annotated[bool, Option("attend without the motion prior")] = True
    language_model: Annotated[bool, Option("decode with CTC alone, without a language model of letters")] = True


TASK = TrainingTask(
    options=FingerspellingOptions,
    tokens=LETTERS,
    models={
        "paper": ATTENTION_MODEL,
        "released": ATTENTION_MODEL,
        "tiny": ATTENTION_MODEL,
        "landmarks": LANDMARK_MODEL,
    },
    metrics=("letters", "letters-released"),
    metric_by_preset={"released": "letters-released"},
)
