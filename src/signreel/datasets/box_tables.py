"""Read the boxes that a user gives, from a table with `id, x0, y0, x1, y1` or from ChicagoFSWild's BBox folder.

The BBox folder has a folder for each clip, and in that a text file for each frame. Each line of such a file is one
hand: the four coordinates of its box, and then 1 if it is the signing hand.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from signreel import storage
from signreel.datasets.folder import is_visible
from signreel.datasets.record import CORNERS, id_matcher
from signreel.datasets.sheets import Sheet, read_text
from signreel.datasets.stamps import MediaFinder
from signreel.errors import UsageError
from signreel.vision.boxes import Box, as_box

_LARGEST_COORDINATE = 40_000  # in pixels
_SHORTEST_SIDE = 2  # in pixels
_SIGNING_HAND = "1"


class _FrameBox(NamedTuple):
    """A frame box is one box in one frame of a clip."""

    clip_id: str
    frame: str  # the frame's name, which is empty if the box is for the whole clip
    box: Box


def read_boxes(path: storage.PathLike, ids: Collection[str], option: str) -> dict[str, np.ndarray]:
    """Return each clip's boxes by its id, as an (N, 4) array in the pixels of the original video.

    `ids` are the clips that are wanted, though a table may have others too. Messages refer to `path` as `option`.
    As in the paper of Shi et al. (2019), a frame with two signing hands is left out.
    """
    location, entry = next(storage.located(path, option))
    read = _boxes_in_bbox_folder if entry.is_folder else _boxes_in_table
    frame_boxes = list(read(location, ids))
    boxes_in_frame = Counter((clip_id, frame) for clip_id, frame, _ in frame_boxes)
    boxes_by_id = defaultdict(list)
    for clip_id, frame, box in frame_boxes:
        if boxes_in_frame[clip_id, frame] == 1:
            boxes_by_id[clip_id].append(box)
    if not any(clip_id in ids for clip_id in boxes_by_id):
        raise UsageError(f"{option} {location} has boxes for none of the clips, such as {next(iter(ids))!r}")
    return {clip_id: np.array(boxes) for clip_id, boxes in boxes_by_id.items()}


def _boxes_in_table(location: str, ids: Collection[str]) -> Iterator[_FrameBox]:
    """Yield the box in each row of a table. A clip may have several rows only if they name their frames."""
    sheet = Sheet(location, ["id", *CORNERS])
    decimal_mark = "," if sheet.delimiter == ";" else "."
    match_id = id_matcher(ids)
    seen_ids = set()
    for line, row in sheet:
        clip_id = match_id(row["id"])
        frame = row.get("frame", "")
        if clip_id in seen_ids and not frame:
            raise sheet.fault(line, f"{clip_id!r} has a box already; a box for each frame needs a `frame` column")
        seen_ids.add(clip_id)
        cells = [row[corner] for corner in CORNERS]
        yield _FrameBox(clip_id, frame, _parse_box(cells, f"{location}, line {line}", decimal_mark))


def _boxes_in_bbox_folder(folder: str, ids: Collection[str]) -> Iterator[_FrameBox]:
    """Yield the boxes of the signing hands in the clips that have these `ids`."""
    finder = MediaFinder(folder)
    for clip_id in filter(storage.stays_below, ids):
        clip_folder = storage.join(folder, finder.spelled(clip_id))
        for entry in storage.entries(clip_folder):
            if is_visible(entry) and entry.name.endswith(".txt"):
                for box in _signing_hands(storage.join(clip_folder, entry.name)):
                    yield _FrameBox(clip_id, entry.name, box)


def _signing_hands(location: str) -> Iterator[Box]:
    """Yield the boxes in one frame's file of a BBox folder, except those of hands that are marked as not signing."""
    for line, text in enumerate(read_text(location).splitlines(), start=1):
        cells = [cell.strip() for cell in text.split(",")]
        corners, marks = cells[:4], cells[4:]
        if text.strip() and marks in ([], [_SIGNING_HAND]):
            yield _parse_box(corners, f"{location}, line {line}")


def _parse_box(cells: Sequence[str], where: str, decimal_mark: str = ".") -> Box:
    """Return the box in four cells. If they are not a box, raise a UsageError whose message starts with `where`."""
    try:
        box = as_box(float(cell.replace(decimal_mark, ".")) for cell in cells)
    except ValueError:
        box = None
    if box is None or not all(abs(coordinate) < _LARGEST_COORDINATE for coordinate in box):
        raise UsageError(f"{where}: {', '.join(cells)[:80]!r} is not four numbers of pixels")
    x0, y0, x1, y1 = box
    if min(x1 - x0, y1 - y0) < _SHORTEST_SIDE:
        raise UsageError(
            f"{where}: x1 and y1 must be at least {_SHORTEST_SIDE} more than x0 and y0, in the original's pixels"
        )
    return box
