"""`signreel score`: one file of hypotheses against one of references."""

from dataclasses import asdict
from json import dumps
from typing import Any

from signreel import storage
from signreel.errors import UsageError
from signreel.scoring.metrics import METRICS
from signreel.scoring.transcripts import read_transcripts
from signreel.settings import check_choice
from signreel.wording import counted, some


class Figures(dict[str, Any]):
    """A dict that prints as the command does."""

    def __init__(self, figures: dict[str, Any], text: str, *, json: bool) -> None:
        super().__init__(figures)
        self._text = dumps(figures, indent=1) if json else text

    def __str__(self) -> str:
        return self._text


def score(reference: storage.PathLike, hypothesis: storage.PathLike, *, metric: str, json: bool = False) -> Figures:
    """`S`, `D`, `I`, `N` and `clips`, with `letter_accuracy` or `wer` in percent."""
    check_choice("--metric", metric, list(METRICS))
    chosen, truths, guesses = METRICS[metric], read_transcripts(reference), read_transcripts(hypothesis)
    faults = {
        "lacks": [i for i in truths if i not in guesses],
        "has the unknown": [i for i in guesses if i not in truths],
    }
    if causes := [f"{what} {counted(len(ids), 'id')}: {some(ids, 5)}" for what, ids in faults.items() if ids]:
        hint = "a clip with no words needs its id alone on a line, or the word [EMPTY] in a CTM file"
        if truths.keys().isdisjoint(guesses):
            hint = "they share no id, so they may be of different splits"
        if any(" " in each for each in faults["has the unknown"]):
            hint = "a tab must follow each id"
        raise UsageError(f"HYPOTHESIS {'; it '.join(causes)}" + f" ({hint})" * bool(faults["lacks"]))
    errors = chosen.total(truths.values(), ("" if guesses[i].strip() == "[EMPTY]" else guesses[i] for i in truths))
    figure = chosen.figure(errors.percent)
    counts = f"S {errors.S:,}, D {errors.D:,}, I {errors.I:,} of N {errors.N:,}, in {counted(len(truths), 'clip')}"
    figures = {chosen.key: figure, **asdict(errors), "clips": len(truths)}
    return Figures(figures, f"{chosen.title} {figure:.2f}%: {counts}", json=json)
