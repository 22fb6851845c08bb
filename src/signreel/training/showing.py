"""`transcribe --show` writes videos in which what the model saw is drawn over the original."""

import os
import posixpath
import re
import struct
from itertools import islice

import numpy as np

from signreel import storage
from signreel.datasets.originals import TrimmedReader, open_record
from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected, SignreelError, UsageError
from signreel.media.frames import Span
from signreel.media.video import encode_video
from signreel.reports.pictures import with_heat, with_skeleton
from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.loading import Clip
from signreel.training.predictor import Prediction
from signreel.vision.boxes import whole_frame, within

_SHOWN_SIDE = 960  # the largest width or height of a written video, in pixels
_NAME_CHARACTERS = 50
_USUAL_FPS = 25
# Each video ends in an MP4 `free` box that marks it as ours, and so as safe to overwrite. Players skip the box.
# A video editor drops it on saving, so a video that the user has edited is never overwritten.
_MARK_TEXT = b"written by signreel transcribe --show"
_MARK = struct.pack(">I4s", 8 + len(_MARK_TEXT), b"free") + _MARK_TEXT


def _may_write(location: str) -> bool:
    """Say whether nothing is at `location`, or only a video that this module wrote."""
    entry = storage.find(location)
    if entry is None:
        return True
    if entry.is_folder or entry.size < len(_MARK):
        return False
    with storage.open_file(location, read_ahead=False) as file:
        file.seek(-len(_MARK), os.SEEK_END)
        return file.read() == _MARK


def shown_locations(names: list[str], folder: str) -> dict[str, str]:
    """Return where in `folder` the video of each named clip goes. Raise UsageError if another file is in the way."""
    entry = storage.find(folder)
    if entry and not entry.is_folder:
        raise UsageError(f"--show takes a folder, and {folder} is a file; put --show after the videos")
    locations = {}
    for number, name in enumerate(names, start=1):
        stem, _ = posixpath.splitext(posixpath.basename(name))
        safe_stem = re.sub(r"[^\w-]+", "_", stem)[:_NAME_CHARACTERS]
        location = storage.join(folder, f"{number}-{safe_stem}.shown.mp4")
        if not _may_write(location):
            raise UsageError(
                f"--show would replace {location}, which signreel has no record of writing; "
                "move it away, or name another folder"
            )
        locations[name] = location
    return locations


def _drawn_on(
    picture: np.ndarray, index: int, clip: Clip, prediction: Prediction, heatmap: np.ndarray | None
) -> np.ndarray:
    """Return the picture of frame `index` with the model's heat map, or else with the skeleton and the text."""
    if heatmap is not None:
        return with_heat(picture, whole_frame((clip.width, clip.height)), prediction.boxes, heatmap[index])
    if not clip.landmarks:  # a model of pixels without attention has nothing to draw
        return picture
    captions_so_far = [text for place, text in prediction.captions if place * clip.num_frames < index + 1]
    return with_skeleton(picture, clip, index, captions_so_far[-1] if captions_so_far else "")


def write_shown_video(
    location: str,
    clip: Clip,
    original: ClipRecord,
    prediction: Prediction,
    heatmap: np.ndarray | None,
    fps: float | None,
) -> None:
    """Write the `original` of `clip` with `prediction` drawn on it. `fps` is the rate the clip was resampled to."""
    width, height = within((clip.width, clip.height), _SHOWN_SIDE)
    even_size = max(width // 2 * 2, 2), max(height // 2 * 2, 2)
    frame_rate = max(round(fps or clip.source.frame_rate or _USUAL_FPS), 1)
    kept = Span(clip.times.min() - ROUNDING_SECONDS, clip.times.max() + ROUNDING_SECONDS)  # a set may have trimmed it
    try:
        frames = islice(TrimmedReader(open_record("", original, fps), kept).read(), clip.num_frames)
        pictures = (
            _drawn_on(frame.rgb(even_size), index, clip, prediction, heatmap) for index, frame in enumerate(frames)
        )
        video = encode_video(pictures, frame_rate)
    except ClipRejected as rejection:
        raise SignreelError(f"--show cannot read {original.path}: {rejection.detail}") from rejection
    storage.write_bytes(location, video + _MARK)
