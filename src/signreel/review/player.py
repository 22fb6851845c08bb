"""Read one clip's row for the page: its preview for a tile, and all that the large view shows."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import av
import numpy as np

from signreel.errors import UsageError
from signreel.media.pictures import Pictures
from signreel.review import overlays
from signreel.review.bundles import as_jpeg, bundle, jpeg_files, motion_pictures
from signreel.review.catalog import Catalog
from signreel.review.errors import Unplayable
from signreel.review.original import original_bundle, why_no_original
from signreel.review.views import as_text
from signreel.sets.kinds.crops import CROPPED_PARTS
from signreel.sets.loading import Clip
from signreel.sets.shards import DamagedShard
from signreel.vision.boxes import Box, Size, extent, whole_frame

_PREVIEW_RATE = 15  # frames a second
_PREVIEW_SECONDS = 12
_LARGE_ROW_BYTES = 50 * 10**6
_LONGEST_FACT = 500

_reading_large_row = threading.Lock()  # a column of a row is read whole, so large rows take turns


class Player:
    """A player serves one clip. It keeps the columns that it has read, so that a long clip is read only once."""

    def __init__(self, catalog: Catalog, position: int) -> None:
        self.catalog = catalog
        self.position = position
        self._opened: Clip | None = None

    @property
    def _clip(self) -> Clip:
        # In Python 3.11, `cached_property` would make the reads of all players wait for each other.
        if self._opened is None:
            self._opened = self.catalog.clips.read(self.position, ["times", "view_box", "width", "height"])
        return self._opened

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report a damaged row as the fault of this one clip."""
        manifest = self.catalog.clips.manifest
        row_bytes = manifest.size_bytes * self.catalog.entries[self.position].num_frames / manifest.counts.frames
        turn: AbstractContextManager[Any] = _reading_large_row if row_bytes > _LARGE_ROW_BYTES else nullcontext()
        try:
            with turn:
                yield
        except (DamagedShard, ValueError, av.FFmpegError) as error:
            raise Unplayable(f"This clip cannot be read: {error}") from error

    @cached_property
    def _series(self) -> list[str]:
        """The names of the series of pictures that the set has."""
        names = ["frames"] if self.catalog.keeps("frames") else []
        if self.catalog.keeps("motion") and not self.catalog.clips.manifest.settings.swap:
            names.append("motion")
        if self.catalog.keeps("crops"):
            names += CROPPED_PARTS
        if self.catalog.keeps("mask"):
            names.append("mask")
        return names

    @cached_property
    def _region(self) -> Box:
        return overlays.shown_region(self._clip, has_pictures="frames" in self._series or "motion" in self._series)

    @cached_property
    def _size(self) -> Size:
        """The width and height of the clip's picture."""
        if "frames" in self._series and (stored := self._clip.view_size) is not None:
            return int(stored[0]), int(stored[1])
        width, height = extent(self._region)
        return max(round(width), 1), max(round(height), 1)

    def _pictures(self, series: str) -> Pictures:
        if series in CROPPED_PARTS:
            return self._clip.crops[series].pictures if self._clip.crops else Pictures([])
        return self._clip.pictures(series)

    def _bundle(self, series: str, frames: Sequence[int], side: int, **more: Any) -> bytes:
        times = self._clip.times[frames].tolist()
        if series == "motion":
            files = [as_jpeg(grey, side) for grey in motion_pictures(self._clip, frames)]
            return bundle(self._size, times, files, **more)
        pictures = self._pictures(series)
        if not pictures.files:
            raise Unplayable(f"This clip has no {series}.")
        return bundle(pictures.size, times, jpeg_files(pictures, frames, side), **more)

    def _skeleton_bundle(self, frames: Sequence[int], **more: Any) -> bytes:
        skeleton = overlays.skeleton(self._clip, frames, self._region)
        return bundle(self._size, self._clip.times[frames].tolist(), [], skeleton=skeleton, **more)

    def preview(self, side: int) -> bytes:
        """Return a bundle of the clip's start at a low rate, from the most telling column that the set has."""
        with self._reading():
            elapsed = self._clip.times - self._clip.times[0]
            frame_seconds = elapsed[-1] / max(len(elapsed) - 1, 1)
            stride = max(round(1 / (frame_seconds * _PREVIEW_RATE)), 1) if frame_seconds else 1
            frames = np.flatnonzero(elapsed < _PREVIEW_SECONDS)[::stride].tolist()
            more = {"seconds": float(elapsed[-1] + frame_seconds), "is_partial": bool(elapsed[-1] >= _PREVIEW_SECONDS)}
            if "frames" not in self._series and (self.catalog.keeps("landmarks") or not self._series):
                return self._skeleton_bundle(frames, **more)
            return self._bundle(self._series[0], frames, side, **more)

    def _chunk(self, start: int, count: int) -> list[int]:
        frames = range(self.catalog.entries[self.position].num_frames)[start : start + count]
        if not frames:
            raise UsageError(f"the clip has no frame {start}")
        return list(frames)

    def frames(self, series: str, start: int, count: int, side: int) -> bytes:
        """Return a bundle of every frame of a series, from the one at `start`."""
        with self._reading():
            if series in self._series:
                return self._bundle(series, self._chunk(start, count), side)
            if series == "frames":
                return self._skeleton_bundle(self._chunk(start, count))
            raise Unplayable(f"This set has no {series[:80]}.")

    def overlay(self, start: int, count: int) -> dict[str, Any]:
        """Return the skeleton and the boxes in every frame from the one at `start`."""
        frames = self._chunk(start, count)
        with self._reading():
            return {
                "skeleton": overlays.skeleton(self._clip, frames, self._region),
                "boxes": overlays.boxes(self._clip, frames, self._region),
            }

    def original(self, side: int, start: float | None) -> bytes:
        """Return a bundle of the original around the clip."""
        return original_bundle(self.catalog, self.position, self._clip, side, start)

    def details(self) -> dict[str, Any]:
        """Return what the large view must know before it asks for pictures."""
        with self._reading():
            clip = self._clip
            no_original = why_no_original(self.catalog, self.position, clip)
            (view_box,) = overlays.as_fractions(np.array([self._region]), whole_frame((clip.width, clip.height)))
            return {
                "size": self._size,
                "times": clip.times.tolist(),
                "facts": [(name, text[:_LONGEST_FACT]) for name, text in self._facts() if text],
                "series": self._series,
                "annotations": clip.annotations if self.catalog.keeps("annotations") else [],
                "has_landmarks": self.catalog.keeps("landmarks"),
                "original": None if no_original else {"size": (clip.width, clip.height), "view_box": view_box},
                "no_original": no_original,
            }

    def _facts(self) -> Iterator[tuple[str, str]]:
        """Yield where the clip comes from, the corpus's other columns, and the user's own small columns."""
        clip = self._clip
        yield "source", clip.source.path
        yield "time", f"{clip.times[0]:.2f} to {clip.times[-1]:.2f} s"
        yield "original", f"{clip.width}×{clip.height}"
        yield "frame rate", as_text(clip.source.frame_rate)
        if self.catalog.keeps("scene") and clip.scene:
            yield "scene", clip.scene.name
        if self.catalog.keeps("landmarks_origin"):
            yield "landmarks", clip["landmarks_origin"]
        for key, value in clip.extra.items():
            yield key, as_text(value)
        for name, column in self.catalog.columns.items():
            if column.is_own and not column.per_frame:
                value = clip[name]
                yield name, as_text(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
