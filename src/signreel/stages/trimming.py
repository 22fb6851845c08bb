"""Give a stored row as it is once some frames are cut off its ends, for `curate`. No original is opened.

Each kind of column cuts its own values. The columns that sum up a clip's frames are worked out again here.

`source` stays as it is, and so does the clip's excerpt. They say what was read to make the clip, which `recrop` must
read again to find the same frames, and all of which `remove` must keep out. `times` says which frames are left.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np

from signreel.media.pictures import Coding
from signreel.sets.columns import Row
from signreel.sets.kinds.base import Cut
from signreel.sets.kinds.pictures import pictures_in
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.sets.shards import LazyRow, read_row
from signreel.stages.base import in_order
from signreel.stages.landmarks import FindLandmarks, hand_counts_and_doubts
from signreel.vision.landmarks.points import HANDS, Landmarks

_HAND_COUNTS = ("hands_found", "hands_missed")
_ARM_FIELDS = [f"landmarks.{field}" for field in ("body", "visibility", *HANDS)]


class Trim(msgspec.Struct, frozen=True, gc=False):
    """Says which frames of a stored row stay."""

    first: int
    stop: int  # one past the last frame that stays


@lru_cache(maxsize=64)
def _manifest_of(folder: str, shard: Shard) -> Manifest:
    """Return a set's manifest. `shard` is only part of the cache's key."""
    return read_manifest(folder)


def read_arms(folder: str, shard: Shard, position: int) -> Landmarks:
    """Read a row's landmarks of the body and hands. The face is most of the column, so it is left without points."""
    stored = read_row(folder, shard, position, _ARM_FIELDS)["landmarks"]
    unread = np.empty((len(stored["body"]), 0, 3), np.float32)
    return Landmarks(**stored, face=unread, world=unread, confidence={})


def has_arms(manifest: Manifest) -> bool:
    """Say whether a set stores the landmarks of the body and the hands."""
    return manifest.keeps("landmarks") and manifest.settings.keeps_parts("body", "hands")


class TrimmedRow(Mapping[str, Any]):
    """Gives the columns `names` of a trimmed clip in their stored form. Each is read and cut when it is asked for."""

    def __init__(self, folder: str, shard: Shard, position: int, names: Collection[str], trim: Trim) -> None:
        self._place = (folder, shard, position)
        self._names = names
        self._trim = trim
        manifest = _manifest_of(folder, shard)
        self._columns = {column.name: column for column in manifest.columns}
        self._coding = Coding.of(manifest.settings)
        self._has_arms = has_arms(manifest)
        small = [name for name, column in self._columns.items() if column.kind.is_small and not column.is_own]
        self._whole = LazyRow(folder, shard, position, list(self._columns), small)
        self._values: Row = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._values:
            self._values[name] = self._value(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def doubts(self) -> list[str]:
        """The clip's doubts. Those about its landmarks are judged again, and the rest would need the original."""
        doubts = self._whole["doubts"]
        if not self._has_arms:
            return doubts
        others = [doubt for doubt in doubts if doubt not in FindLandmarks.doubts]
        return in_order([*others, *self._from_landmarks["doubts"]])

    @cached_property
    def _cut(self) -> Cut:
        frames = slice(self._trim.first, self._trim.stop)
        return Cut(frames, self._whole["times"][frames], self._coding)

    def _value(self, name: str) -> Any:
        column = self._columns[name]
        if not column.is_own:
            if name == "num_frames":
                return len(self._cut.times)
            if name == "doubts":
                return self.doubts
            if name == "pixels_sha256":
                return self._pixels_hash()
            if name in _HAND_COUNTS:
                return self._hand_counts[name]
        return column.trim(self._whole[name], self._cut)

    @cached_property
    def _from_landmarks(self) -> Mapping[str, Any]:
        whole = read_arms(*self._place)
        arrays = {name: array[self._cut.frames] for name, array in vars(whole).items() if name != "confidence"}
        frame_size = (self._whole["width"], self._whole["height"])
        return hand_counts_and_doubts(Landmarks(**arrays, confidence={}), frame_size, self._cut.times)

    @cached_property
    def _hand_counts(self) -> Mapping[str, Any]:
        """The counts of found and missed hands. Where the set cannot tell, each is the most that it could be."""
        if self._has_arms:
            return self._from_landmarks
        frame_count = len(self._cut.times)
        if "crops" in self._columns and not self._columns["crops"].is_own:
            crops = self._whole["crops"]
            found = [sum(crops[hand]["found"][self._cut.frames]) for hand in HANDS]
            most_missed = np.subtract(frame_count, found)
        else:
            found = np.minimum(self._whole["hands_found"], frame_count).tolist()
            most_missed = np.array([frame_count, frame_count])
        return {"hands_found": found, "hands_missed": np.minimum(self._whole["hands_missed"], most_missed).tolist()}

    def _pixels_hash(self) -> str | None:
        """Return the hash of the remaining frames as they were before encoding, which only PNG files still tell."""
        if self._whole["pixels_sha256"] is None or self._coding.image_format != "png":
            return None
        pixels_hash = hashlib.sha256()
        for pixels in pictures_in(self._whole["frames"][self._cut.frames]).stream():
            pixels_hash.update(pixels.data)
        return pixels_hash.hexdigest()
