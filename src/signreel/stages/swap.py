"""`scenes`' stage: mattes a clip once, and lays it over a scene for each variant."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import cv2
import numpy as np

from signreel import storage
from signreel.datasets.masks import read_masks
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage
from signreel.media.images import decode_image, encode_image
from signreel.sets.columns import MAX_CLIP_BYTES, Doubt, Row, as_pictures
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.vision.boxes import around, as_box, centre, grown, long_side, within
from signreel.vision.matte import chroma
from signreel.vision.matte.region import PersonNetwork
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube
from signreel.vision.views import resize
from signreel.weights import SELFIE, Model

_MOST_BYTES_IN_ALL = 2 * MAX_CLIP_BYTES  # a clip's variants are held in memory together
_BACKDROP_SAMPLES = 12
_FLOW_HALO = np.ones((11, 11), np.uint8)  # flow spreads five cells past what moves
_FAST_FACES_PER_SECOND = 1
_REACH_FACES = 7
_DOUBTFUL_SHARE = 0.1
_JUMP = 0.2  # of its usual area, from one frame to the next

Matted = Iterator[tuple[np.ndarray, np.ndarray]]  # each frame, and its matte


class _MatteCheck:
    """Looks for signs that a matte of any kind has gone wrong. It is shown each frame's in turn."""

    def __init__(self, motion: Motion, tubes: list[Tube]) -> None:
        self._motion, self._tube = motion, tubes[0] if tubes else None
        self._areas: list[float] = []
        self._recent: deque[np.ndarray] = deque(maxlen=4)  # a prior spans the frame before it and the two after
        self._faces_missed = self._fast = self._fast_missed = 0

    def see(self, matte: np.ndarray) -> None:
        motion, index = self._motion, len(self._areas)
        kept = (resize(matte, (motion.shape[1], motion.shape[0])) > 127).astype(np.uint8)
        self._areas.append(float(kept.mean()))
        self._recent.append(kept)
        if self._tube is None:
            return
        face = as_box(self._tube.boxes_at(np.array([index]))[0])
        if index in self._tube.frames and (on_face := kept[motion.cells(grown(face, 0.5))]).size:
            self._faces_missed += bool(on_face.mean() < 0.8)
        if index < 2:
            return
        side = long_side(face)
        reach = motion.cells(around(centre(face), _REACH_FACES * side, _REACH_FACES * side))
        is_fast = motion.at(index - 2)[reach] > _FAST_FACES_PER_SECOND * side / motion.frame_rate
        self._fast += int(is_fast.sum())
        self._fast_missed += int((is_fast > cv2.dilate(np.max(self._recent, axis=0), _FLOW_HALO)[reach]).sum())

    @property
    def is_empty(self) -> bool:
        return not any(self._areas)

    def doubts(self) -> list[str]:
        faces = len(self._tube.frames) if self._tube else 0
        doubts = {
            Doubt.MATTE_MISSES_FACE: self._faces_missed > _DOUBTFUL_SHARE * faces,
            Doubt.MATTE_MISSES_MOTION: self._fast_missed > _DOUBTFUL_SHARE * self._fast + len(self._areas),
            Doubt.MATTE_JUMPS: np.abs(np.diff(self._areas)).max(initial=0) > _JUMP * np.median(self._areas),
        }
        return raised(doubts)


class _Variant:
    def __init__(self, scene: dict[str, str], picture: np.ndarray) -> None:
        self.scene, self.picture, self.digest = scene, picture, hashlib.sha256()
        self.files, self.size_bytes = list[bytes](), 0

    def add(self, pixels: np.ndarray, image_format: str) -> None:
        self.digest.update(pixels.data)
        self.files.append(encode_image(pixels, image_format))
        self.size_bytes += len(self.files[-1])


def _keyed(footage: Footage) -> Matted:
    samples = islice(footage, 0, None, -(-len(footage.times) // _BACKDROP_SAMPLES))
    backdrop = chroma.backdrop_colour(frame.rgb(within(frame.size, 320)) for frame in samples)
    if backdrop is None:
        raise ClipRejected(Reason.NO_BACKDROP, "no one vivid colour surrounds the signer; use --matte person")
    return (chroma.key(frame.rgb(), backdrop) for frame in footage)


@dataclass(eq=False)
class SwapBackground(BaseStage):
    """Its input has the clip's `scene`, and for the `masks` matte the path and stamp of its `masks`."""

    matte: str
    published_fit: bool
    published_blend: bool
    image_format: str
    scenes_folder: str = field(repr=False)  # where each scene is, under its hash
    masks_folder: str | None = field(repr=False)

    name, version = "swap", 1
    reads, writes = ("motion", "tubes", "view_box"), ("frames", "scene", "mask", "pixels_sha256")
    doubts = Doubt.MATTE_MISSES_FACE, Doubt.MATTE_MISSES_MOTION, Doubt.MATTE_JUMPS

    @property
    def models(self) -> list[Model]:
        return [SELFIE] * (self.matte == "person")

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        if self.models:
            self._network = PersonNetwork(read_model(SELFIE))

    def _masked(self, footage: Footage, path: str, stamp: str) -> Matted:
        location = storage.join(self.masks_folder or "", path)
        if stamp == storage.MISSING:
            raise ClipRejected(Reason.BAD_MASKS, f"it has no masks, such as in {location}")
        masks, count = read_masks(location), 0
        for frame, mask in zip(footage, masks, strict=False):
            count += 1
            yield frame.rgb(), resize(mask, frame.size)
        if footage.reader.is_whole and (count := count + sum(1 for _ in masks)) != len(footage.times):
            raise ClipRejected(Reason.BAD_MASKS, f"it has {len(footage.times):,} frames, but {count:,} masks")

    def _matted(self, work: ClipWork) -> Matted:
        from signreel.vision.matte.person import person_mattes

        footage, tubes = work.need("footage"), work.need("faces").tubes
        if self.matte == "masks":
            return self._masked(footage, *work.inputs[self.name]["masks"])
        if self.matte == "chroma":
            return _keyed(footage)
        mattes = person_mattes((frame.rgb() for frame in footage), tubes, work.need("motion"), self._network)
        # Converted twice: the matte reads far ahead, and holding its frames as RGB would cost more than that.
        return zip((frame.rgb() for frame in footage), mattes, strict=True)

    def restore(self, row: Row) -> Results:
        return {}  # later stages read its frames from the row

    def run_all(self, works: list[ClipWork]) -> list[Results]:
        from signreel.vision.matte.blend import blend, fit_scene, published_blur

        motion, variants, masks = works[0].need("motion"), [], []
        for scene in (work.inputs[self.name]["scene"] for work in works):
            content = storage.read_bytes(storage.join(self.scenes_folder, scene["sha256"]))
            picture = decode_image(content, upright=not self.published_fit)
            variants.append(_Variant(scene, fit_scene(picture, motion.frame_size, published=self.published_fit)))
        check = _MatteCheck(motion, works[0].need("faces").tubes)
        for frame, matte in self._matted(works[0]):
            check.see(matte)
            matte = published_blur(matte) if self.published_blend else matte
            masks.append(encode_image(matte, "png"))
            for variant in variants:
                variant.add(blend(frame, matte, variant.picture, published=self.published_blend), self.image_format)
            sizes = [variant.size_bytes for variant in variants]
            if max(sizes) > MAX_CLIP_BYTES or sum(sizes) > _MOST_BYTES_IN_ALL:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded, or 2 GB in all variants")
        if check.is_empty:
            raise ClipRejected(Reason.NO_PERSON, "its matte is empty in every frame")
        shared = {"mask": as_pictures(masks), "doubts": check.doubts()}
        rows = (
            {"frames": as_pictures(v.files), "scene": v.scene, "pixels_sha256": v.digest.hexdigest()} for v in variants
        )
        return [{"row": row | shared} for row in rows]
