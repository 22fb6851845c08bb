"""Finds and reads a clip's masks in the folder that `--masks` names, as any model may have saved them."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.stamps import MediaFinder
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frame_folder import in_order, numbered_images
from signreel.media.frames import check_pixels, rejecting_unopenable
from signreel.media.video import VideoReader, without_video_extension
from signreel.sets.folder import PHOENIX_FRAMES

_VIDEO_EXTENSIONS = (".mp4", ".mkv", ".mov", ".avi", ".webm")


def _places(clip: ClipRecord) -> Iterator[str]:
    """Named for the clip's id, or laid out as the corpus is."""
    mirrored = without_video_extension(clip.path)
    whole_file = [] if clip.start or clip.end is not None else [mirrored, mirrored.removeprefix(f"{PHOENIX_FRAMES}/")]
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


def _levels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        levels = np.asarray(image)
        return (levels >> 8 if levels.max() > 255 else levels).astype(np.uint8)
    if image.mode == "L" and not image.has_transparency_data:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    if pixels[..., 3].min() < 255:  # a cut-out
        return pixels[..., 3]
    if image.mode == "P" and np.ptp(pixels[..., :3], axis=2).any():  # class numbers, shown in colours
        return (np.asarray(image) > 0).astype(np.uint8)
    return pixels[..., :3].max(axis=2)


def _read_image(location: str) -> np.ndarray:
    with rejecting_unopenable():
        content = storage.read_bytes(location)
    try:
        with Image.open(io.BytesIO(content)) as image:
            check_pixels(*image.size)
            levels = _levels(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ClipRejected(Reason.UNREADABLE, f"{location} is damaged, cut short or not an image") from error
    return np.ascontiguousarray(levels * np.uint8(255) if levels.max() == 1 else levels)


def read_masks(location: str) -> Iterator[np.ndarray]:
    """(H, W) uint8, 255 on the signer."""
    try:
        if images := numbered_images(storage.entries(location)):
            for name in in_order([image.name for image in images]):
                yield _read_image(storage.join(location, name))
        else:
            yield from (frame.rgb().max(axis=2) for frame in VideoReader(location).read())
    except ClipRejected as rejection:
        raise ClipRejected(Reason.BAD_MASKS, f"its masks: {rejection.detail}") from rejection
