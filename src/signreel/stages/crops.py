"""Cuts each hand and the face from every frame, by the landmarks."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.media.frame_folder import ArrayFrame
from signreel.media.frames import Footage, Frame
from signreel.media.pictures import Coding
from signreel.sets.columns import CROPPED_PARTS, MAX_CLIP_BYTES, as_pictures, pictures_in
from signreel.stages.base import ClipWork, PictureStage, Results
from signreel.vision.boxes import Size, as_box
from signreel.vision.landmarks.points import HANDS, NOSE, WRISTS, Landmarks
from signreel.vision.landmarks.tracking import shoulder_width
from signreel.vision.views import View

# Times the extent of the points, which lie inside the fingers.
_LEAST_MARGIN, _USUAL_MARGIN, _MOST_MARGIN = 1.2, 1.4, 1.8
_USUAL_QUANTILE = 0.95
_SWELL_FRAMES = 31
_EXTENT_IN_SHOULDERS = 0.55  # about that of an open hand, and of a face
_LEAST_SIDE = 8


def _extents(points: np.ndarray) -> np.ndarray:
    return np.ptp(points[..., :2], axis=1).max(axis=1)


def crop_boxes(found: Landmarks, part: str, frame_size: Size) -> np.ndarray:
    """(T, 4) squares in whole pixels. Their side is one for the clip, and swells smoothly where that would cut."""
    points, is_found, body = found[part][..., :2], found.found(part), found.body
    # Both hands are cut at one scale.
    seen = np.concatenate([_extents(found[each])[found.found(each)] for each in (HANDS if part in HANDS else [part])])
    widths = [shoulder_width(each) for each in body[found.found("body")]] or [min(frame_size) / 2]
    usual = np.quantile(seen, _USUAL_QUANTILE) if len(seen) else _EXTENT_IN_SHOULDERS * np.median(widths)
    steady = np.clip(_LEAST_MARGIN * seen.max(initial=0), _USUAL_MARGIN * usual, _MOST_MARGIN * usual)
    needed = np.maximum(_LEAST_MARGIN * np.nan_to_num(_extents(points)), max(steady, _LEAST_SIDE))
    # The mean of a running maximum, over the same window, is nowhere less than what it was taken of.
    widest = cv2.dilate(needed[None].astype(np.float64), np.ones((1, _SWELL_FRAMES)))
    sides = np.ceil(cv2.blur(widest, (_SWELL_FRAMES, 1), borderType=cv2.BORDER_REPLICATE)[0].round(3))

    wrist = WRISTS[HANDS.index(part)] if part in HANDS else None
    guess = body[:, [wrist, wrist + 2, wrist + 4] if wrist else [NOSE], :2].mean(axis=1)
    centres = np.where(is_found[:, None], (points.min(axis=1) + points.max(axis=1)) / 2, guess)
    frames = np.arange(len(centres))
    if len(known := frames[~np.isnan(centres[:, 0])]):
        centres = np.column_stack([np.interp(frames, known, axis[known]) for axis in centres.T])
    corners = np.round(np.nan_to_num(centres, nan=-2 * sides.max()) - sides[:, None] / 2)  # with nobody there, black
    return np.hstack([corners, corners + sides[:, None]]).astype(np.float32)


@dataclass(eq=False)
class CutCrops(PictureStage):
    size: int
    coding: Coding
    from_frames: bool = False  # and not from the original, whose background has been swapped

    name, version = "crops", 1
    activity, is_worth_held_frames = "cutting hands and faces", True
    writes = ("crops",)

    def __post_init__(self) -> None:
        self.reads = ["landmarks", "frames" if self.from_frames else "times"]

    def _cut(self, frame: Frame, box: np.ndarray) -> np.ndarray:
        from signreel.vision.cutting import view_of

        view = View.of(as_box(box), (self.size, self.size), frame.size)
        is_shown = (box[2:] > 0).all() and (box[:2] < frame.size).all()
        return view_of(frame.region(view.content), view) if is_shown else np.zeros((*view.size, 3), np.uint8)

    def run(self, work: ClipWork) -> Results:
        found: Landmarks = work.need("landmarks")
        footage: Footage = work.need("footage")
        frames: Iterable[Frame] = footage
        if self.from_frames:
            frames = (ArrayFrame(rgb, 0) for rgb in pictures_in(work.row["frames"]).stream())
        boxes, writers = dict[str, np.ndarray](), {part: self.coding.writer() for part in CROPPED_PARTS}
        for index, frame in enumerate(frames):
            boxes = boxes or {part: crop_boxes(found, part, frame.size) for part in CROPPED_PARTS}
            for part in CROPPED_PARTS if index < len(found.body) else ():  # the worker sees to a count that differs
                writers[part].add(self._cut(frame, boxes[part][index]))
            if sum(writer.size_bytes for writer in writers.values()) > MAX_CLIP_BYTES:
                raise ClipRejected(
                    Reason.TOO_LARGE, "its crops pass 1 GB once encoded; use a smaller --crop-size or cut it"
                )
        files = {part: writer.finish(footage.times or work.row["times"]) for part, writer in writers.items()}
        crops = {
            p: {"frames": as_pictures(files[p]), "boxes": boxes[p], "found": found.found(p)} for p in CROPPED_PARTS
        }
        return {"row": {"crops": crops}}
