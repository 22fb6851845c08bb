"""The videos of `transcribe --show`, which draw what the model saw over the original."""

import os
import posixpath
import re
import struct

import numpy as np

from signreel import storage
from signreel.datasets.originals import open_record
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.media.video import encode_video
from signreel.reports.pictures import with_heat, with_skeleton
from signreel.sets.loading import Clip
from signreel.training.task import Prediction
from signreel.vision.boxes import whole_frame, within

_SHOWN_SIDE = 960
# Each video ends in an MP4 `free` box that says whose it is. Players skip it, and an editor that saves drops it.
_MARK_TEXT = b"written by signreel transcribe --show"
_MARK = struct.pack(">I4s", 8 + len(_MARK_TEXT), b"free") + _MARK_TEXT


def _may_write(location: str) -> bool:
    """Say whether nothing is there, or only a video that `show` wrote."""
    entry = storage.find(location)
    if entry is None:
        return True
    if entry.is_folder or entry.size < len(_MARK):
        return False
    with storage.open_file(location, read_ahead=False) as file:
        file.seek(-len(_MARK), os.SEEK_END)
        return file.read() == _MARK


def shown_locations(records: list[ClipRecord], folder: str) -> dict[str, str]:
    """Return where each clip's video goes, by its id. Raises UsageError if another file is in the way."""
    entry = storage.find(folder)
    if entry and not entry.is_folder:
        raise UsageError(f"--show takes a folder, and {folder} is a file; put --show after the videos")
    locations = {}
    for number, record in enumerate(records, start=1):
        stem = re.sub(r"[^\w-]+", "_", posixpath.splitext(posixpath.basename(record.id))[0])[:50]
        location = storage.join(folder, f"{number}-{stem}.shown.mp4")
        if not _may_write(location):
            raise UsageError(
                f"--show would replace {location}, which signreel has no record of writing; "
                "move it away, or name another folder"
            )
        locations[record.id] = location
    return locations


def show(location: str, clip: Clip, source: ClipRecord, prediction: Prediction, fps: float | None) -> None:
    """Write the clip's video, with the model's heat map if it has one, or else with the skeleton and the text."""
    width, height = within((clip.width, clip.height), _SHOWN_SIDE)
    size = max(width // 2 * 2, 2), max(height // 2 * 2, 2)
    shown = whole_frame((clip.width, clip.height))

    def drawn(index: int, picture: np.ndarray) -> np.ndarray:
        if prediction.heatmaps:
            return with_heat(picture, shown, prediction.boxes, next(iter(prediction.heatmaps.values()))[index])
        said = [text for place, text in prediction.said if place * clip.num_frames < index + 1]
        return with_skeleton(picture, clip, index, said[-1] if said else "")

    pictures = (drawn(index, frame.rgb(size)) for index, frame in enumerate(open_record("", source, fps).read()))
    frame_rate = max(round(fps or clip.source.frame_rate or 25), 1)
    storage.write_bytes(location, encode_video(pictures, frame_rate) + _MARK)
