"""Standardise the names of a corpus's splits, and apply `--labels`, `--split` and `--limit` to its clips."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, as_name, composed, printable
from signreel.errors import UsageError
from signreel.media.video import without_media_extension
from signreel.sets.folder import split_name

_LONGEST_SPLIT_NAME = 60
_UNION_OF_SPLITS = "all"  # both Hugging Face and TFDS reserve this name for all the splits together


def checked_split_name(spelling: str) -> str:
    """Return the name under which a set stores a split, or raise UsageError if it cannot have that name."""
    name = split_name(spelling)
    if name in ("", _UNION_OF_SPLITS) or len(name) > _LONGEST_SPLIT_NAME:
        raise UsageError(f"{spelling[:80]!r} cannot be the name of a split")
    return name


def name_splits(clips: list[ClipRecord]) -> None:
    """Give each clip's split the name under which a set stores it, such as `dev` for `Validation`.

    Raise UsageError if a split's name cannot be used, or if two different splits would get the same name.
    """
    names: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    for spelling in dict.fromkeys(clip.split for clip in clips):
        name = checked_split_name(spelling)
        first_spelling = first_spellings.setdefault(name, composed(spelling))
        if name != "dev" and first_spelling.lower() != composed(spelling).lower():
            raise UsageError(f"the splits {first_spelling!r} and {spelling!r} would both be named {name}")
        names[spelling] = name
    for clip in clips:
        clip.split = names[clip.split]


def relabel(clips: list[ClipRecord], labels: str, root: str) -> None:
    """Label each clip as `--labels` asks: by its `folder`, by the `stem` of its own name, or with `none`."""
    for clip in clips:
        if labels == "none":
            clip.label = ""
            clip.annotations = None  # these would give the label away
            continue
        path = clip.id if row_address(clip.path) else clip.path
        folder, name = posixpath.split(path)
        label = posixpath.basename(folder or root) if labels == "folder" else without_media_extension(name)
        clip.label = as_name(printable(label))


def selected(clips: list[ClipRecord], splits: str | Sequence[str], limit: int | None) -> list[ClipRecord]:
    """Return at most `limit` of the clips in `splits`, or in all splits if that is empty. They keep their order.

    The limit is shared among the splits, so that a small trial has some clips of each.
    """
    if not clips or not (splits or limit):
        return clips
    clips_by_split = defaultdict(list)
    for clip in clips:
        clips_by_split[clip.split].append(clip)
    asked_for = [splits] if isinstance(splits, str) else splits
    for spelling in asked_for:
        if split_name(spelling) not in clips_by_split:
            raise UsageError(f"--split {spelling}: SOURCE has no such split; it has {', '.join(clips_by_split)}")
    names = dict.fromkeys(map(split_name, asked_for)) or clips_by_split
    in_turns = _in_turns([clips_by_split[name] for name in names])
    # Identities are compared, since hashing a million records would take seconds.
    chosen = {id(clip) for clip in islice(in_turns, limit)}
    return [clip for clip in clips if id(clip) in chosen]


def _in_turns(splits: list[list[ClipRecord]]) -> Iterator[ClipRecord]:
    """Yield the first clip of each split, then the second of each, and so on."""
    for turn in zip_longest(*splits):
        for clip in turn:
            if clip is not None:
                yield clip
