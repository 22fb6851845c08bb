"""The crops stage cuts a small picture of each hand and of the face from every frame, guided by the landmarks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frame_folder import ArrayFrame
from signreel.media.frames import Frame
from signreel.media.pictures import Coding
from signreel.sets.columns import MAX_CLIP_BYTES, column_in
from signreel.sets.kinds.crops import CROPPED_PARTS
from signreel.sets.kinds.pictures import as_pictures
from signreel.settings import Settings
from signreel.stages.base import FOOTAGE, BuiltInStage, Results, StageClip
from signreel.stages.decode import frame_times
from signreel.vision.boxes import Size, as_box
from signreel.vision.landmarks.body import shoulder_width
from signreel.vision.landmarks.points import HANDS, NOSE, WRISTS, Landmarks
from signreel.vision.views import View

# A crop is a square. Its side is one of these margins times the part's extent, which is the longer side of the box
# around its landmarks. A margin is needed because landmarks lie inside the fingers, and not on their outline.
_LEAST_MARGIN = 1.2
_USUAL_MARGIN = 1.4
_MOST_MARGIN = 1.8
_USUAL_QUANTILE = 0.95  # the usual extent is this quantile of a clip's extents
_SMOOTHING_FRAMES = 31  # the window over which a side grows and shrinks
_EXTENT_IN_SHOULDER_WIDTHS = 0.55  # an open hand and a face are each about this many shoulder widths
_LEAST_SIDE_PIXELS = 8


@dataclass(eq=False)
class CutCrops(BuiltInStage):
    """Writes the `crops` column, whose pictures are `size` pixels square."""

    size: int
    coding: Coding
    from_frames: bool = False  # whether it cuts from the stored frames, since the original has another background
    has_all_parts: bool = field(default=True, repr=False)  # whether the set's landmarks say where to cut

    name = "crops"
    version = 1
    activity = "cutting hands and faces"
    settings_used = ("crop_size", "image_format", "quality")
    holds_frames = True

    @classmethod
    def of(cls, settings: Settings) -> Self:
        has_all_parts = settings.keeps_parts("body", "hands", "contours")
        return cls(settings.crop_size, Coding.of(settings), settings.swap is not None, has_all_parts)

    def check(self) -> None:
        if not self.has_all_parts:
            raise UsageError(
                "crops are cut by the landmarks, so --landmark-parts needs body, hands and contours or face"
            )

    def __post_init__(self) -> None:
        self.reads = [FOOTAGE, "landmarks"]
        if self.from_frames:
            self.reads.append("frames")
        self.writes = [column_in("crops", as_video=self.coding.is_video)]

    def process(self, clip: StageClip) -> Results:
        landmarks: Landmarks = clip["landmarks"]
        frame_size = (clip["width"], clip["height"])
        boxes = {part: crop_boxes(landmarks, part, frame_size) for part in CROPPED_PARTS}
        writers = {part: self.coding.writer() for part in CROPPED_PARTS}
        for index, frame in enumerate(self._frames(clip)):
            # This decoding gave more frames than the stored landmarks have. The worker will then redo the whole clip.
            if index >= len(landmarks.body):
                continue
            for part, writer in writers.items():
                writer.add(self._cut(frame, boxes[part][index]))
            if sum(writer.size_bytes for writer in writers.values()) > MAX_CLIP_BYTES:
                advice = "use a smaller --crop-size or cut it"
                raise ClipRejected(Reason.TOO_LARGE, f"its crops pass 1 GB once encoded; {advice}")

        crops = {}
        for part, writer in writers.items():
            pictures = as_pictures(writer.finish(frame_times(clip)))
            crops[part] = {"frames": pictures, "boxes": boxes[part], "found": landmarks.found(part)}
        return {"crops": crops}

    def _frames(self, clip: StageClip) -> Iterable[Frame]:
        if self.from_frames:
            return (ArrayFrame(rgb, 0) for rgb in clip.pictures("frames").stream())
        return clip[FOOTAGE]

    def _cut(self, frame: Frame, box: np.ndarray) -> np.ndarray:
        """Return the picture in `box`, which is black where the box lies outside the frame."""
        from signreel.vision.cutting import view_of

        view = View.of(as_box(box), (self.size, self.size), frame.size)
        touches_frame = (box[2:] > 0).all() and (box[:2] < frame.size).all()
        if not touches_frame:
            return np.zeros((self.size, self.size, 3), np.uint8)
        return view_of(frame.region(view.content), view)


def crop_boxes(landmarks: Landmarks, part: str, frame_size: Size) -> np.ndarray:
    """Return the (T, 4) square boxes that follow a hand or the face, in whole pixels of the original."""
    sides = _sides(landmarks, part, frame_size)
    # Where nobody is in the clip, the boxes lie outside the frame, and so the crops are black.
    centres = np.nan_to_num(_centres(landmarks, part), nan=-2 * sides.max())
    corners = np.round(centres - sides[:, None] / 2)
    return np.hstack([corners, corners + sides[:, None]]).astype(np.float32)


def _extents(points: np.ndarray) -> np.ndarray:
    """Return the longer side of the box around each frame's points, which is NaN where there are none."""
    lowest, highest = _corners(points)
    return (highest - lowest).max(axis=1)


def _corners(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two (T, 2) corners of the box around each frame's points. A face may have only its contours."""
    return np.fmin.reduce(points[..., :2], axis=1), np.fmax.reduce(points[..., :2], axis=1)


def _steady_side(landmarks: Landmarks, part: str, frame_size: Size) -> float:
    """Return a crop side that is long enough for the part in nearly every frame. Both hands get the same side."""
    alike = HANDS if part in HANDS else [part]
    extents = np.concatenate([_extents(landmarks[name])[landmarks.found(name)] for name in alike])
    if len(extents):
        usual = np.quantile(extents, _USUAL_QUANTILE)
    else:
        widths = [shoulder_width(body) for body in landmarks.body[landmarks.found("body")]]
        usual = _EXTENT_IN_SHOULDER_WIDTHS * np.median(widths or [min(frame_size) / 2])
    side = np.clip(_LEAST_MARGIN * extents.max(initial=0), _USUAL_MARGIN * usual, _MOST_MARGIN * usual)
    return max(side, _LEAST_SIDE_PIXELS)


def _sides(landmarks: Landmarks, part: str, frame_size: Size) -> np.ndarray:
    """Return each frame's crop side. It is constant, except that it grows smoothly where the part would not fit."""
    fitting_sides = _LEAST_MARGIN * np.nan_to_num(_extents(landmarks[part]))
    needed = np.maximum(fitting_sides, _steady_side(landmarks, part, frame_size))
    # A running maximum and then a running mean, over the same window, smooth the sides and never fall below `needed`.
    widest = cv2.dilate(needed[None].astype(np.float64), np.ones((1, _SMOOTHING_FRAMES)))
    smooth = cv2.blur(widest, (_SMOOTHING_FRAMES, 1), borderType=cv2.BORDER_REPLICATE)[0]
    return np.ceil(smooth.round(3))


def _centres(landmarks: Landmarks, part: str) -> np.ndarray:
    """Return the part's (T, 2) centres: from its own points, or else from the body's, or else interpolated."""
    if part in HANDS:
        wrist = WRISTS[HANDS.index(part)]
        body_points = [wrist, wrist + 2, wrist + 4]  # the wrist, the little finger and the index finger
    else:
        body_points = [NOSE]
    from_body = landmarks.body[:, body_points, :2].mean(axis=1)
    lowest, highest = _corners(landmarks[part])
    from_points = (lowest + highest) / 2
    centres = np.where(landmarks.found(part)[:, None], from_points, from_body)

    frames = np.arange(len(centres))
    known = frames[~np.isnan(centres[:, 0])]
    if not len(known):
        return centres
    return np.column_stack([np.interp(frames, known, axis[known]) for axis in centres.T])
