"""Read a span of a landmark file as frames, each of which has points in pixels and no picture."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import numpy as np

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Frame, Reader, Span, check_length, rejecting_unopenable
from signreel.media.landmark_files.arrays import ArrayFile
from signreel.media.landmark_files.base import (
    ARRAY_EXTENSION,
    CONFIDENCE,
    PLACES,
    POSE_EXTENSION,
    Assumptions,
    LandmarkFile,
    unreadable,
)
from signreel.vision.boxes import Size
from signreel.vision.landmarks.points import PARTS, Landmarks

NO_DEPTH = "z = 0"  # a clip's origin has these words if its file has only x and y

_LARGEST_FRACTION = 3  # most of a person's points lie within this many frames' widths, so larger values are pixels
_FARTHEST_PIXELS = 1e9
_IN_PICTURE = slice(0, PLACES["world"].start)


class LandmarkFrame(Frame):
    """This frame has (POINT_COUNT, 4) `points`, in the units of Landmarks. `origin` says where they came from."""

    def __init__(self, points: np.ndarray, seconds: float, size: Size, origin: str) -> None:
        self.points = points
        self.seconds = seconds
        self.size = size
        self.origin = origin
        self.held_bytes = points.nbytes

    def rgb(self, size: Size | None = None) -> NoReturn:
        raise ClipRejected(Reason.NO_VIDEO, "it has landmarks and no pictures; prepare such files apart from videos")

    def grey(self, size: Size) -> NoReturn:
        self.rgb()


def landmarks_of(frames: Sequence[LandmarkFrame]) -> Landmarks:
    """Return the landmarks of a clip's frames. A part's confidence is 1 where it was found."""
    points = np.stack([frame.points for frame in frames])
    parts = {part: np.ascontiguousarray(points[:, place, :3]) for part, place in PLACES.items()}
    confidence = {part: (~np.isnan(parts[part][..., 0])).any(axis=1).astype(np.float32) for part in PARTS}
    visibility = np.nan_to_num(points[:, PLACES["body"], CONFIDENCE]).clip(0, 1)
    return Landmarks(**parts, visibility=visibility, confidence=confidence)


class LandmarkReader(Reader):
    """Reads a span of the landmark file at `location`, whose `entry` has just been found."""

    def __init__(self, location: str, entry: storage.DirEntry, span: Span, assumptions: Assumptions) -> None:
        self._location = location
        self._entry = entry
        self._assumptions = assumptions
        self.span = span

    def measure(self) -> tuple[float, float]:
        """Return the whole file's length in seconds, and its stated or assumed frame rate."""
        with self._opened() as file:
            rate = self._rate_of(file)
            return _end_seconds(file.frame_numbers, rate), rate

    def extent(self) -> tuple[int, float]:
        with self._opened() as file:
            frame_count = len(self._frames_in_span(file))
            return frame_count, frame_count / self._rate_of(file)

    def read(self) -> Generator[Frame]:
        with self._opened() as file:
            frames = self._frames_in_span(file)
            if not frames:
                raise self.span.emptiness() if file.frame_count else unreadable("it has no frames")
            check_length(len(frames))
            with np.errstate(over="ignore", invalid="ignore"):  # a damaged value may be anything
                points = file.read(frames)
                digest = hashlib.sha256(points.data)
                size = self._complete(points, file)

        rate = self._rate_of(file)
        self.frame_rate = file.frame_rate
        self.footage_end = _end_seconds(file.frame_numbers, rate)
        self.truncated = self.span.check_lack(self.footage_end, rate)
        origin = _origin(file, size, rate)
        times = file.frame_numbers[frames.start : frames.stop] / rate
        for frame_points, seconds in zip(points, times.tolist(), strict=True):
            yield LandmarkFrame(frame_points, seconds, size, origin)
        self.sha256 = digest.hexdigest()

    @contextmanager
    def _opened(self) -> Iterator[LandmarkFile]:
        """Open the file in the format that its name says. Each format's library is imported only when it is needed."""
        if not self._entry.size:
            raise unreadable("the file is empty")
        with rejecting_unopenable(), storage.open_file(self._location) as file:
            if self._location.lower().endswith(POSE_EXTENSION):
                from signreel.media.landmark_files.pose import PoseFile

                yield PoseFile(file)
            elif self._location.lower().endswith(ARRAY_EXTENSION):
                yield ArrayFile(file, self._assumptions.array_order)
            else:
                from signreel.media.landmark_files.kaggle import open_kaggle_file

                yield open_kaggle_file(file, self._location, self._entry.stamp)

    def _rate_of(self, file: LandmarkFile) -> float:
        return file.frame_rate or self._assumptions.frame_rate

    def _frames_in_span(self, file: LandmarkFile) -> range:
        return self.span.frames_among(file.frame_numbers / self._rate_of(file))

    def _complete(self, points: np.ndarray, file: LandmarkFile) -> Size:
        """Bring a file's points to signreel's units, fill in what the file lacks, and return the frames' size."""
        size = file.frame_size or self._assumptions.frame_size or file.usual_size
        width, height = size
        in_picture = points[:, _IN_PICTURE]
        if not file.frame_size and self._are_fractions(in_picture[..., :2]):
            in_picture[..., :2] *= size
        if not file.has_depth:
            points[..., 2] = 0
        in_picture[..., 2] *= width
        if file.frame_size:  # only a .pose file has world points, which it multiplies by its size
            points[:, PLACES["world"], :2] /= size
        if not file.has_confidence:
            is_inside = (points[..., :2] >= 0) & (points[..., :2] <= (width, height))
            points[..., CONFIDENCE] = is_inside.all(axis=-1)
        is_sound = (abs(points[..., :3]) < _FARTHEST_PIXELS).all(axis=-1)
        points[~is_sound] = np.nan
        return size

    def _are_fractions(self, places: np.ndarray) -> bool:
        """Say whether the x and y of a file that states no size are fractions of the frame, and not pixels."""
        known = abs(places[np.isfinite(places)])
        if np.count_nonzero(known > _LARGEST_FRACTION) <= len(known) / 2:
            return True
        if not self._assumptions.frame_size:
            raise unreadable("its points are in pixels, and it does not state the frames' size; give --assume-size")
        return False


def _end_seconds(frame_numbers: np.ndarray, rate: float) -> float:
    return float(frame_numbers[-1] + 1) / rate if len(frame_numbers) else 0


def _origin(file: LandmarkFile, size: Size, rate: float) -> str:
    """Return the text for the column `landmarks_origin`, which names the format and all that had to be assumed."""
    assumed = []
    if not file.frame_size:
        assumed.append("{}×{} pixels".format(*size))
    if not file.frame_rate:
        assumed.append(f"{rate:g} frames a second")
    if not file.has_depth:
        assumed.append(NO_DEPTH)
    if not file.has_confidence:
        assumed.append("that the joints inside the frame are visible")
    return f"{file.description}, assuming {', '.join(assumed)}" if assumed else file.description
