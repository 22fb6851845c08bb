"""One clip of a set, as a program uses it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from signreel.media.images import decode_image, decode_images, image_size
from signreel.sets.columns import Row
from signreel.sets.motion_column import decode_motion
from signreel.vision.boxes import Box, as_box, scaled, within
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps

_PRIOR_SHRINK = 4
_PRIOR_SIDE = 160


@dataclass(frozen=True)
class Source:
    path: str
    start: float | None
    end: float | None
    frame_rate: float | None
    sha256: str


@dataclass(frozen=True)
class Scene:
    name: str
    category: str
    sha256: str


class Clip:
    """The row's columns as attributes. `frames`, `mask`, `prior` and `motion` are decoded on first use.

    A set made by `scenes` has a mask, and no motion or prior: they would show the old background.
    """

    def __init__(self, row: Row) -> None:
        self.id, self.split, self.label, self.signer = row["id"], row["split"], row["label"], row["signer"]
        self.extra: dict[str, Any] = json.loads(row["extra"])
        self.source = Source(**row["source"])
        self.width, self.height, self.num_frames = row["width"], row["height"], row["num_frames"]
        self.times = np.array(row["times"])
        self.truncated, self.face_origin, self.doubts = row["truncated"], row["face_origin"], row["doubts"]
        self.face_box: Box | None = row["face_box"] and as_box(row["face_box"])
        self.view_box, self.content_box = as_box(row["view_box"]), as_box(row["content_box"])
        self.tubes = [Tube(np.array(tube["frames"]), np.array(tube["boxes"]), tube["score"]) for tube in row["tubes"]]
        self.encoded_frames = [image["bytes"] for image in row["frames"]]
        self.encoded_masks = [image["bytes"] for image in row.get("mask", [])]
        self.scene = Scene(**row["scene"]) if "scene" in row else None
        self._motion = row["motion"]

    def __repr__(self) -> str:
        return f"Clip(id={self.id!r}, label={self.label!r}, split={self.split!r}, num_frames={self.num_frames})"

    @cached_property
    def frames(self) -> np.ndarray:
        """(T, H, W, 3) uint8 RGB."""
        return decode_images(self.encoded_frames)

    @cached_property
    def mask(self) -> np.ndarray | None:
        """(T, H, W) uint8, 255 on the signer."""
        masks = [decode_image(content, grey=True) for content in self.encoded_masks]
        return np.stack(masks) if masks else None

    def motion_at(self, index: int) -> np.ndarray:
        """One frame's (h, w) float32 motion, over the whole original frame."""
        if self._motion is None:
            raise ValueError(f"{self.id!r} has no motion, since its background was swapped; prepare its set first")
        return decode_motion(self._motion, index).speeds()

    @cached_property
    def motion(self) -> np.ndarray | None:
        """(T, h, w) float32, over the whole original frame."""
        return np.stack([self.motion_at(index) for index in range(self.num_frames)]) if self._motion else None

    @cached_property
    def prior(self) -> np.ndarray | None:
        """(T, h, w) float32, over the same region as `frames`, at a quarter of their width and height."""
        if self._motion is None:
            return None
        size = within(scaled(image_size(self.encoded_frames[0]), 1 / _PRIOR_SHRINK), _PRIOR_SIDE)
        maps = (self.motion_at(index) for index in range(self.num_frames))
        return crop_maps(maps, (self.width, self.height), View(self.view_box, self.content_box, size))
