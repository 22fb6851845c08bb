"""Boxes that a user gives: a table with `id, x0, y0, x1, y1`, or ChicagoFSWild's BBox folder of hand boxes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from signreel import storage
from signreel.datasets.folder import is_visible
from signreel.datasets.record import CORNERS, id_matcher
from signreel.datasets.sheets import Sheet, read_text
from signreel.datasets.stamps import MediaFinder
from signreel.errors import UsageError
from signreel.vision.boxes import Box, as_box

_MOST_PIXELS = 40_000
_SIGNING_HAND = "1"

_Found = Iterator[tuple[str, str, Box]]  # the clip's id, the frame's name, and the box


def _box(cells: Sequence[str], where: str, decimal_mark: str = ".") -> Box:
    try:
        box = as_box(float(cell.replace(decimal_mark, ".")) for cell in cells)
    except ValueError:
        box = (math.nan,) * 4
    if not all(abs(side) < _MOST_PIXELS for side in box):
        raise UsageError(f"{where}: {', '.join(cells)[:80]!r} is not four numbers of pixels")
    if min(box[2] - box[0], box[3] - box[1]) < 2:
        raise UsageError(f"{where}: x1 and y1 must be at least 2 more than x0 and y0, in the original's pixels")
    return box


def _in_table(location: str, ids: Collection[str]) -> _Found:
    sheet, seen, matching = Sheet(location, ["id", *CORNERS]), set[str](), id_matcher(ids)
    for line, row in sheet:
        clip_id = matching(row["id"])
        if clip_id in seen and not row.get("frame"):
            raise sheet.fault(line, f"{clip_id!r} has a box already; a box for each frame needs a `frame` column")
        seen.add(clip_id)
        cells, where = [row[name] for name in CORNERS], f"{location}, line {line}"
        yield clip_id, row.get("frame", ""), _box(cells, where, "," if sheet.delimiter == ";" else ".")


def _in_bbox_folder(folder: str, ids: Collection[str]) -> _Found:
    finder = MediaFinder(folder)
    for clip_id in filter(storage.stays_below, ids):
        its_folder = storage.join(folder, finder.spelled(clip_id))
        for entry in filter(is_visible, storage.entries(its_folder)):
            location = storage.join(its_folder, entry.name)
            for number, line in enumerate(read_text(location).splitlines() if location.endswith(".txt") else (), 1):
                cells = [cell.strip() for cell in line.split(",")]
                if line.strip() and cells[4:] in ([], [_SIGNING_HAND]):
                    yield clip_id, entry.name, _box(cells[:4], f"{location}, line {number}")


def read_boxes(path: storage.PathLike, ids: Collection[str], option: str) -> dict[str, np.ndarray]:
    """By id, (N, 4) boxes. As in the paper, a frame with two signing hands is left out. A table may have other ids."""
    ((location, entry),) = storage.located(path, option)
    found = list(_in_bbox_folder(location, ids) if entry.is_folder else _in_table(location, ids))
    in_frame, boxes = Counter((clip_id, frame) for clip_id, frame, _ in found), defaultdict(list)
    for clip_id, frame, box in found:
        if in_frame[clip_id, frame] == 1:
            boxes[clip_id].append(box)
    if not any(clip_id in ids for clip_id in boxes):
        raise UsageError(f"{option} {location} has boxes for none of the clips, such as {next(iter(ids))!r}")
    return {clip_id: np.array(its) for clip_id, its in boxes.items()}
