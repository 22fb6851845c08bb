"""What the user asks of any corpus: other labels, other splits, or only some of it."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest

from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, as_name, composed, printable
from signreel.errors import UsageError
from signreel.media.video import without_video_extension
from signreel.sets.folder import split_name

_LONGEST_SPLIT_NAME = 60


def name_splits(clips: list[ClipRecord]) -> None:
    names = {text: split_name(text) for text in dict.fromkeys(clip.split for clip in clips)}
    spellings: dict[str, str] = {}
    for text, name in names.items():
        # Both Hugging Face and TFDS keep "all" for the union of the splits.
        if name in ("", "all") or len(name) > _LONGEST_SPLIT_NAME:
            raise UsageError(f"{text[:80]!r} cannot be the name of a split")
        if name != "dev" and spellings.setdefault(name, composed(text)).lower() != composed(text).lower():
            raise UsageError(f"the splits {spellings[name]!r} and {text!r} would both be named {name}")
    for clip in clips:
        clip.split = names[clip.split]


def relabel(clips: list[ClipRecord], labels: str, root: str) -> None:
    def label(clip: ClipRecord) -> str:
        folder, name = posixpath.split(clip.id if row_address(clip.path) else clip.path)
        return posixpath.basename(folder or root) if labels == "folder" else without_video_extension(name)

    for clip in clips:
        clip.label = "" if labels == "none" else as_name(printable(label(clip)))


def selected(clips: list[ClipRecord], splits: str | Sequence[str], limit: int | None) -> list[ClipRecord]:
    """The clips of `splits`, and of those the first of each split in turn, up to `limit`."""
    if not (clips and (splits or limit)):
        return clips
    splits, by_split = [splits] if isinstance(splits, str) else splits, defaultdict(list)
    for clip in clips:
        by_split[clip.split].append(clip)
    for name in splits:
        if split_name(name) not in by_split:
            raise UsageError(f"--split {name}: SOURCE has no such split; it has {', '.join(by_split)}")
    groups = [by_split[name] for name in dict.fromkeys(map(split_name, splits)) or by_split]
    chosen = set(map(id, islice(filter(None, chain.from_iterable(zip_longest(*groups))), limit)))
    return [clip for clip in clips if id(clip) in chosen]
