"""Find and read a clip's masks in the folder that `--masks` names.

A mask shows which pixels of a frame belong to the signer. A clip's masks are a folder of numbered images or a video, in
any of the forms in which segmentation models save them.
"""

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
from signreel.media.video import VideoReader, without_media_extension
from signreel.sets.folder import PHOENIX_FRAMES

_MASK_VIDEO_EXTENSIONS = (".mp4", ".mkv", ".mov", ".avi", ".webm")


def find_masks(folder: str, corpus_root: str, clips: list[ClipRecord]) -> dict[str, list[str]]:
    """Return `[path, stamp]` for each clip's masks, by the clip's id. Raise UsageError if no clip has masks.

    The path is relative to `folder`. The stamp is a short text that changes when the masks do.
    """
    finder = MediaFinder(folder)

    def find(clip: ClipRecord) -> list[str]:
        footage = storage.join(corpus_root, clip.path)
        for candidate in _candidate_paths(clip):
            path, stamp = finder.find(candidate)
            if stamp != storage.MISSING and storage.join(folder, path) != footage:
                return [path, stamp]
        return [clip.id, storage.MISSING]

    masks_by_id = {clip.id: find(clip) for clip in clips}
    if all(stamp == storage.MISSING for _, stamp in masks_by_id.values()):
        raise UsageError(
            f"--masks {folder} has masks for no clip; those of {clips[0].id!r} go in a folder of that name"
        )
    return masks_by_id


def _candidate_paths(clip: ClipRecord) -> Iterator[str]:
    """Yield the paths at which a clip's masks may lie. They are named for its id, or laid out as the corpus is."""
    names = [clip.id, f"{clip.split}/{clip.id}"]
    is_whole_recording = not clip.start and clip.end is None
    if is_whole_recording:
        footage_name = without_media_extension(clip.path)
        names += [footage_name, footage_name.removeprefix(f"{PHOENIX_FRAMES}/")]
    for name in dict.fromkeys(names):
        if not storage.stays_below(name):  # an absolute path would lead back to the footage itself
            continue
        yield name
        yield f"{name}/1"  # PHOENIX keeps a clip's frames in a subfolder of this name
        for extension in _MASK_VIDEO_EXTENSIONS:
            yield name + extension


def read_masks(location: str) -> Iterator[np.ndarray]:
    """Yield the masks in a folder or a video as (H, W) uint8 arrays, which are 255 on the signer and 0 elsewhere."""
    try:
        if images := numbered_images(storage.entries(location)):
            for name in in_order([image.name for image in images]):
                yield _read_mask(storage.join(location, name))
        else:
            for frame in VideoReader(location).read():
                yield frame.rgb().max(axis=2)
    except ClipRejected as rejection:
        raise ClipRejected(Reason.BAD_MASKS, f"its masks: {rejection.detail}") from rejection


def _read_mask(location: str) -> np.ndarray:
    """Read one image as an (H, W) uint8 mask. A mask that holds only 0 and 1 is scaled to 0 and 255."""
    with rejecting_unopenable():
        content = storage.read_bytes(location)
    try:
        with Image.open(io.BytesIO(content)) as image:
            check_pixels(*image.size)
            levels = _levels(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ClipRejected(Reason.UNREADABLE, f"{location} is damaged, cut short or not an image") from error
    if levels.max() == 1:
        levels = levels * np.uint8(255)
    return np.ascontiguousarray(levels)


def _levels(image: Image.Image) -> np.ndarray:
    """Return the (H, W) uint8 values that mark the signer, from an image's grey levels, alpha or palette indices."""
    if image.mode.startswith("I;16"):
        levels = np.asarray(image)
        if levels.max() > 255:
            levels = levels >> 8
        return levels.astype(np.uint8)
    if image.mode == "L" and not image.has_transparency_data:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    colours, alpha = pixels[..., :3], pixels[..., 3]
    has_transparent_pixels = alpha.min() < 255
    if has_transparent_pixels:
        return alpha
    shows_classes_in_colours = image.mode == "P" and np.ptp(colours, axis=2).any()
    if shows_classes_in_colours:
        class_numbers = np.asarray(image)
        return (class_numbers > 0).astype(np.uint8)
    return colours.max(axis=2)
