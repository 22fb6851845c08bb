"""Knows a recording by a sample of its content, wherever it lies and whatever it is called."""

import hashlib
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import by_path
from signreel.media.frame_folder import numbered_images
from signreel.sets.fates import Excerpt, Removals

_SAMPLE_BYTES = 2**15  # from its start, its middle and its end: a recording may be of many gigabytes


def recording_at(location: str, sizes: Container[str] | None = None) -> str:
    """Its size and a hash. It is empty if there is nothing to read, or if its size is none of `sizes`."""
    with suppress(OSError):
        entry = storage.find(location)
        files = numbered_images(storage.entries(location)) if entry and entry.is_folder else [entry] if entry else []
        size = str(sum(file.size for file in files))
        if not entry or size == "0" or (sizes is not None and size not in sizes):
            return ""
        digest = hashlib.sha256()
        for share in (0, 0.5, 1):
            file = files[round(share * (len(files) - 1))]
            with storage.open_file(storage.join(location, *[file.name] * entry.is_folder), read_ahead=False) as opened:
                opened.seek(int(share * max(file.size - _SAMPLE_BYTES, 0)))
                digest.update(opened.read(_SAMPLE_BYTES))
        return f"{size}-{digest.hexdigest()[:20]}"
    return ""


def with_excerpts(root: str, clips: Sequence[ClipRecord], removals: Removals | None = None) -> list[ClipRecord]:
    """With `removals`, only those that could be of withdrawn footage are looked at."""
    sizes = None if removals is None else {each.recording.partition("-")[0] for each in removals.excerpts}
    paths = (clip.path for clip in clips if not clip.excerpt.recording) if sizes != set() else ()
    found = by_path(root, paths, lambda path: recording_at(storage.join(root, path), sizes))
    return [
        replace(clip, excerpt=Excerpt(found[clip.path], max(clip.start or 0, 0), clip.end))
        if found.get(clip.path)
        else clip
        for clip in clips
    ]
