"""The `crops` column has a small picture of each hand and of the face in every frame, with the box it was cut from."""

from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from signreel.media.pictures import Indices
from signreel.sets.kinds.arrays import NumberKind
from signreel.sets.kinds.base import StructKind
from signreel.sets.kinds.pictures import ImagesKind, VideoKind, pictures_in
from signreel.settings import Settings
from signreel.vision.landmarks.points import HANDS

CROPPED_PARTS = (*HANDS, "face")

_PLACEMENT = {"boxes": NumberKind("float32", (None, 4)), "found": NumberKind("bool", (None,))}


class PartCrops:
    """The crops of one hand, or of the face, in every frame of a clip."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self.pictures = pictures_in(stored["frames"])
        self.encoded_frames = self.pictures.files
        self.boxes = np.array(stored["boxes"], np.float32)  # (T, 4) for T frames, in the original video's pixels
        self.found = np.array(stored["found"], bool)  # (T,); False where the part was not seen, so its box is inferred

    @cached_property
    def frames(self) -> np.ndarray:
        """The decoded crops, as (T, size, size, 3) uint8 RGB."""
        return self.pictures.read()

    def read_frames(self, indices: Indices) -> np.ndarray:
        """Return `frames[indices]`, without decoding the other frames."""
        return self.pictures.read(indices)


class _CropImagesKind(ImagesKind):
    """The images of a crop have the size that `--crop-size` gave."""

    def _side(self, settings: Settings) -> int | None:
        return settings.crop_size


class _PartKind(StructKind):
    """This kind stores the crops of one part (a hand or the face) as an image file for each frame, with the boxes."""

    fields = MappingProxyType({"frames": _CropImagesKind(), **_PLACEMENT})

    def decode(self, stored: Any) -> Any:
        return PartCrops(stored)


class _VideoPartKind(_PartKind):
    """This kind stores the crops of one part as one MP4, with the boxes."""

    fields = MappingProxyType({"frames": VideoKind(), **_PLACEMENT})


class CropsKind(StructKind):
    """This kind is decoded to a dict with the PartCrops of each of the CROPPED_PARTS."""

    fields = dict.fromkeys(CROPPED_PARTS, _PartKind())
    video_dtype = "video_crops"


class VideoCropsKind(CropsKind):
    """This kind has the pictures of each part in one MP4."""

    fields = dict.fromkeys(CROPPED_PARTS, _VideoPartKind())
