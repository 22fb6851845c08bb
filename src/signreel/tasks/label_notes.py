"""Tell the user, before a training starts, if the labels seem to be of another kind than the task reads."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Sequence

from signreel.wording import some

_LEAST_SPOKEN_SHARE = 0.2  # a few labels of any corpus look like sentences, such as the sign for "how are you?"
_LEAST_MEAN_GLOSSES_OF_SENTENCES = 2

# Annotators describe a classifier or a gesture in plain words, as in DCL"flat, round" and CL:3(the car stops).
_DESCRIPTION = re.compile(r"""(?<=\w)"[^"]*"|\([^()]*\)""")
# Chinese and Japanese put no space after their marks, which are the ideographic and the full-width ones.
_MARKS_WITHOUT_SPACE = "\u3001\u3002\uff01\uff0c\uff1f"
_MARKS = ".,;?!\u2026\u060c\u061f\u0964"  # the last three are the Arabic comma and question mark, and the danda
_PUNCTUATED_WORD = re.compile(rf"[^\s\d{_MARKS}](?:[{_MARKS}]+(?!\w)|[{_MARKS_WITHOUT_SPACE}])")
_PUNCTUATION = string.punctuation + _MARKS + _MARKS_WITHOUT_SPACE
# Glosses have no articles, so these give away a translation without punctuation, such as PHOENIX-2014T's.
_ARTICLES = frozenset("the der die das den dem het le la les el los las il".split())


def _looks_spoken(label: str) -> bool:
    """Say whether `label` is written as a spoken language is: not in capitals, and with punctuation or an article."""
    text = _DESCRIPTION.sub("", label)
    if sum(map(str.isupper, text)) > sum(map(str.islower, text)):
        return False
    return bool(_PUNCTUATED_WORD.search(text)) or not _ARTICLES.isdisjoint(text.split())


def _spellings_of_one(tokens: Iterable[str]) -> list[str]:
    """Return the largest group of `tokens` that differ only in their case and in the punctuation around them."""
    groups = defaultdict(list)
    for token in sorted(set(tokens)):
        groups[token.strip(_PUNCTUATION).casefold()].append(token)
    return max(groups.values(), key=len)


def _share_of(some_labels: Sequence[str], labels: Sequence[str]) -> str:
    return f"{len(some_labels):,} of {len(labels):,} training labels"


def _spoken_labels(labels: Sequence[str]) -> list[str]:
    """Return the labels that look like spoken sentences, or none if they are too few to say what the corpus is."""
    spoken = [label for label in labels if _looks_spoken(label)]
    return spoken if len(spoken) >= _LEAST_SPOKEN_SHARE * len(labels) else []


def _translation_note(spoken: Sequence[str], labels: Sequence[str]) -> str:
    note = (
        f"{_share_of(spoken, labels)} look like spoken sentences and not like glosses; "
        "this model does not translate, and takes each word as it is written for one sign"
    )
    spellings = _spellings_of_one(word for label in labels for word in label.split())
    if len(spellings) > 1:
        note += f", so these are different glosses: {some(spellings)}"
    return note


def gloss_notes(labels: Sequence[str], is_classifier: bool) -> list[str]:
    """Return notes on `labels` that are to be read as sentences of glosses, but seem to be something else."""
    notes = []
    spoken = _spoken_labels(labels)
    if spoken:
        notes.append(_translation_note(spoken, labels))

    with_spaces = [label for label in labels if len(label.split()) > 1]
    mean_glosses = sum(len(label.split()) for label in labels) / len(labels)
    if is_classifier:
        notes.append(
            "no training label has a space, so this model answers with exactly one sign and cannot read a sentence; "
            "train isolated does that whatever the labels hold"
        )
    elif with_spaces and not spoken and mean_glosses < _LEAST_MEAN_GLOSSES_OF_SENTENCES:
        notes.append(
            "this model reads every clip as a sentence of glosses; use train isolated if each label is one sign, "
            f"since a space cuts {_share_of(with_spaces, labels)} into several: {some(dict.fromkeys(with_spaces))}"
        )
    return notes


def class_notes(labels: Sequence[str], is_classifier: bool) -> list[str]:
    """Return a note if `labels`, each of which is to be one class, seem to be spoken sentences."""
    spoken = _spoken_labels(labels)
    if not spoken:
        return []
    return [
        f"{_share_of(spoken, labels)} look like spoken sentences and not like the names of signs; "
        "this model does not translate, and takes each label as it is written for one class"
    ]
