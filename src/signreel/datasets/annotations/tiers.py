"""Choose the tiers of annotation files that become clips, as `--tier` asks, and help the user who has not chosen.

A tier is a named layer of annotations, such as the glosses. For subtitles, each language counts as a tier. A choice is
one value of `--tier`: a tier's name, in which `*` stands for any text. It may be followed by `=` and a camera, which is
a pattern of the same kind for the name of the video that shows the tier.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from signreel.datasets.annotations.document import Annotation
from signreel.datasets.record import composed, printable
from signreel.errors import UsageError
from signreel.wording import counted, some

_MOST_TIERS_SHOWN = 40
_EXAMPLES_SHOWN = 2
_ANNOTATIONS_SEARCHED_FOR_EXAMPLES = 20
_LONGEST_EXAMPLE = 24  # in characters


def matches(pattern: str, name: str) -> bool:
    """Say whether `name` fits `pattern`. Only * is special, since a tier's name may have [ or ? in it."""
    escaped = re.sub(r"[\[?]", r"[\g<0>]", composed(pattern))
    return fnmatchcase(name, escaped)


class TierChooser:
    """A chooser picks tiers from one file after another, and remembers all that it has seen for the user's messages.

    If there are no choices, it takes every tier with annotations until it is told that there are alternatives. Then it
    takes no more, and only goes on counting them for the error that `check_choices` raises.
    """

    def __init__(self, given_choices: Sequence[str], default_choices: Sequence[str]) -> None:
        self._given_choices = given_choices
        self._choices = given_choices or default_choices
        self._used_choices = set[str]()
        self._lacks_choice = False
        self._annotation_counts = Counter[str]()  # by tier
        self._examples: dict[str, list[str]] = {}  # by tier
        self._textless_counts = Counter[str]()  # by tier, the annotations of the files in which it has no text
        self._skipped_files: list[str] = []  # the names of the files in which no tier was chosen
        self._tiers_of_skipped_files: dict[str, None] = {}

    def note_alternatives(self, count: int) -> None:
        """Record that there are `count` tiers to choose among. If there are several, the user must make a choice."""
        if count > 1 and not self._choices:
            self._lacks_choice = True

    def note_textless(self, tiers: Mapping[str, Sequence[Annotation]]) -> None:
        """Record a file's `tiers` that have spans but no text."""
        self._textless_counts.update({tier: len(annotations) for tier, annotations in tiers.items()})

    def named_textless_tiers(self) -> set[str]:
        """Return the tiers that the user has asked for by their whole names, and that have text in no file."""
        unused = set(self._given_choices) - self._used_choices
        names = {composed(name) for choice in unused for name in (choice, choice.partition("=")[0])}
        return names & self._textless_counts.keys()

    def advice_on_textless_tiers(self) -> str:
        """Return the end of an error message, which offers any tiers that have text in no file."""
        tiers = [tier for tier in self._textless_counts if tier not in self._annotation_counts]
        if not tiers:
            return ""
        return f"; for unlabelled clips, name a tier that has no text with --tier: {some(tiers, 6)}"

    def choose(self, tiers: Mapping[str, Sequence[Annotation]], location: str) -> dict[str, str]:
        """Return a file's chosen `tiers` that are not empty. Each maps to its camera, or to "" if none is given."""
        filled_tiers = {tier: annotations for tier, annotations in tiers.items() if annotations}
        for tier, annotations in filled_tiers.items():
            self._annotation_counts[tier] += len(annotations)
            self._examples.setdefault(tier, _examples(annotations))
        cameras_by_tier = {} if self._lacks_choice else self._matching(list(filled_tiers))
        if not cameras_by_tier:
            self._skipped_files.append(printable(posixpath.basename(location)))
            self._tiers_of_skipped_files.update(dict.fromkeys(filled_tiers))
        return cameras_by_tier

    def _matching(self, tiers: list[str]) -> dict[str, str]:
        """Return the tiers that any choice matches, each with the first camera that those choices give."""
        cameras_by_tier: dict[str, str] = {}
        for choice in self._choices or ["*"]:
            if choice in tiers:  # a tier's own name may have a `=` in it
                pattern, camera = choice, ""
            else:
                pattern, _, camera = choice.partition("=")
            for tier in tiers:
                if matches(pattern, tier):
                    cameras_by_tier[tier] = cameras_by_tier.get(tier) or camera
                    self._used_choices.add(choice)
        return cameras_by_tier

    def check_choices(self) -> None:
        """Raise UsageError if the files seen so far need a choice, or if a user's choice has matched nothing."""
        if self._lacks_choice:
            raise UsageError(
                f"there are several tiers; choose with --tier, which may repeat and hold *: {self._list_tiers()}"
            )
        unused = [choice for choice in self._given_choices if choice not in self._used_choices]
        if unused and self._annotation_counts:
            offer = self._list_tiers() + self.advice_on_textless_tiers()
            raise UsageError(f"--tier {unused[0]!r} matches no tier with annotations; there are {offer}")

    def notes(self) -> list[str]:
        """Return a note for the summary if there were files in which no tier was chosen."""
        files = self._skipped_files
        if not files:
            return []
        note = f"{counted(len(files), 'file')} had no annotation to take: {some(files)}"
        if self._tiers_of_skipped_files:
            note += f"; add --tier for their tiers {some(self._tiers_of_skipped_files, 6)}"
        return [note]

    def _list_tiers(self) -> str:
        """Name the tiers that have been seen, each with its number of annotations and a few examples."""
        descriptions = [
            f"{tier!r} ({count:,}, such as {some(self._examples[tier])})"
            if self._examples[tier]
            else f"{tier!r} ({count:,}, unlabelled)"
            for tier, count in self._annotation_counts.items()
        ]
        listing = "; ".join(descriptions[:_MOST_TIERS_SHOWN])
        if len(descriptions) > _MOST_TIERS_SHOWN:
            listing += f"; and {len(descriptions) - _MOST_TIERS_SHOWN:,} more"
        return listing


def _examples(annotations: Sequence[Annotation]) -> list[str]:
    """Return the first few different texts of a tier, cut short to fit in a message."""
    texts = dict.fromkeys(annotation.text for annotation in annotations[:_ANNOTATIONS_SEARCHED_FOR_EXAMPLES])
    examples = list(filter(None, texts))[:_EXAMPLES_SHOWN]
    return [f"{text[:_LONGEST_EXAMPLE]}..." if len(text) > _LONGEST_EXAMPLE else text for text in examples]
