"""Finds each clip's masks in the folder that `--masks` names."""

from collections.abc import Iterator

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import MediaFinder
from signreel.errors import UsageError
from signreel.media.video import without_video_extension
from signreel.shards.phoenix_layout import FRAMES

_VIDEO_EXTENSIONS = (".mp4", ".mkv", ".mov", ".avi", ".webm")


def _places(clip: ClipRecord) -> Iterator[str]:
    """Named for the clip's id, or laid out as the corpus is."""
    mirrored = without_video_extension(clip.path)
    whole_file = [] if clip.start or clip.end is not None else [mirrored, mirrored.removeprefix(f"{FRAMES}/")]
    for name in dict.fromkeys([clip.id, f"{clip.split}/{clip.id}", *whole_file]):
        # An absolute path would lead back to the footage itself.
        if storage.stays_below(name):
            yield from (name, f"{name}/1", *(name + extension for extension in _VIDEO_EXTENSIONS))


def find_masks(folder: str, corpus_root: str, clips: list[ClipRecord]) -> dict[str, list[str]]:
    """By id, the path of a clip's masks and their stamp."""
    finder = MediaFinder(folder)

    def find(clip: ClipRecord) -> list[str]:
        for path, stamp in map(finder.find, _places(clip)):
            is_footage = storage.join(folder, path) == storage.join(corpus_root, clip.path)
            if not is_footage and stamp != storage.MISSING:
                return [path, stamp]
        return [clip.id, storage.MISSING]

    found = {clip.id: find(clip) for clip in clips}
    if all(stamp == storage.MISSING for _, stamp in found.values()):
        raise UsageError(
            f"--masks {folder} has masks for no clip; those of {clips[0].id!r} go in a folder of that name"
        )
    return found
