"""Identify a recording by a sample of its content, wherever it lies and whatever it is called.

This is how `signreel remove`, or a search for footage that two splits share, recognises a file that was renamed or
copied.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import look_up_paths, size_in
from signreel.media.frame_folder import numbered_images
from signreel.sets.excerpts import Excerpt

# A recording may have many gigabytes, so only a sample of its start, its middle and its end is hashed.
_SAMPLE_PLACES = (0, 0.5, 1)
_SAMPLE_BYTES = 2**15
_HASH_DIGITS = 20


def with_excerpts(
    root: str,
    clips: Sequence[ClipRecord],
    is_wanted: Callable[[str, str], bool] = lambda path, size: True,
) -> list[ClipRecord]:
    """Return the clips with their excerpts, which say what part of which recording each one shows.

    A recording is opened only if `is_wanted(path, size)` is true, where `size` is its number of bytes as text.
    A clip is returned as it is if it has its excerpt already, or if its recording is not wanted or cannot be read.
    """
    # A file's stamp starts with its size, so a file that is not wanted need not even be looked up.
    sizes = {clip.path: size for clip in clips if (size := size_in(clip.stamp))}

    def identify(path: str) -> str:
        if path in sizes and not is_wanted(path, sizes[path]):
            return ""
        try:
            return _recording_at(storage.join(root, path), partial(is_wanted, path))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return ""

    unidentified_paths = (clip.path for clip in clips if not clip.excerpt.recording)
    recordings = look_up_paths(root, unidentified_paths, identify)
    identified = []
    for clip in clips:
        if recording := recordings.get(clip.path):
            start = max(clip.start or 0, 0)
            identified.append(replace(clip, excerpt=Excerpt(recording, start, clip.end)))
        else:
            identified.append(clip)
    return identified


def size_of_recording(recording: str) -> str:
    """Return a recording's size in bytes, as text, from its identifier `<size>-<hash>`."""
    return recording.partition("-")[0]


def _recording_at(location: str, is_size_wanted: Callable[[str], bool]) -> str:
    """Return `<size>-<hash>` for a file or a frame folder, or "" if it is missing, empty or of an unwanted size."""
    entry = storage.find(location)
    if entry is None:
        return ""
    files = numbered_images(storage.entries(location)) if entry.is_folder else [entry]
    size = sum(file.size for file in files)
    if not size or not is_size_wanted(str(size)):
        return ""
    digest = hashlib.sha256()
    for file, places in groupby(_SAMPLE_PLACES, lambda place: files[round(place * (len(files) - 1))]):
        file_location = storage.join(location, file.name) if entry.is_folder else location
        last_offset = max(file.size - _SAMPLE_BYTES, 0)
        with storage.open_file(file_location, read_ahead=False) as opened:
            for place in places:
                opened.seek(int(place * last_offset))
                digest.update(opened.read(_SAMPLE_BYTES))
    return f"{size}-{digest.hexdigest()[:_HASH_DIGITS]}"
