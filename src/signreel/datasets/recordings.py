"""Knows a recording by a sample of its content, wherever it lies and whatever it is called."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import by_path
from signreel.media.frame_folder import numbered_images
from signreel.sets.excerpts import Excerpt

_SAMPLE_BYTES = 2**15  # from its start, its middle and its end: a recording may be of many gigabytes


def recording_at(location: str, is_wanted: Callable[[str], bool]) -> str:
    """Return its size and a hash, or nothing if there is nothing to read or its size is not wanted."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        entry = storage.find(location)
        files = numbered_images(storage.entries(location)) if entry and entry.is_folder else [entry] if entry else []
        size = str(sum(file.size for file in files))
        if not entry or size == "0" or not is_wanted(size):
            return ""
        digest = hashlib.sha256()
        for share in (0, 0.5, 1):
            file = files[round(share * (len(files) - 1))]
            its_location = storage.join(location, file.name) if entry.is_folder else location
            with storage.open_file(its_location, read_ahead=False) as opened:
                opened.seek(int(share * max(file.size - _SAMPLE_BYTES, 0)))
                digest.update(opened.read(_SAMPLE_BYTES))
        return f"{size}-{digest.hexdigest()[:20]}"
    return ""


def with_excerpts(
    root: str, clips: Sequence[ClipRecord], is_wanted: Callable[[str, str], bool] = lambda path, size: True
) -> list[ClipRecord]:
    """Give each clip its excerpt. A file is opened only if `is_wanted` says so of its path and its size."""
    paths = (clip.path for clip in clips if not clip.excerpt.recording)
    found = by_path(root, paths, lambda path: recording_at(storage.join(root, path), partial(is_wanted, path)))
    return [
        replace(clip, excerpt=Excerpt(found[clip.path], max(clip.start or 0, 0), clip.end))
        if found.get(clip.path)
        else clip
        for clip in clips
    ]
