"""`scenes`' stage: mattes a clip once, and lays it over a scene for each variant."""

import hashlib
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
from signreel.media.pictures import Coding
from signreel.sets.columns import MAX_CLIP_BYTES, Doubt, Row, as_pictures
from signreel.stages.base import ClipWork, PictureStage, Results, raised
from signreel.vision.boxes import Box, around, as_box, long_side, whole_frame, within
from signreel.vision.framing import signer_tubes
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.matte import chroma
from signreel.vision.matte.check import MatteCheck
from signreel.vision.matte.region import HAND_FACES, MOVING_FACES_PER_SECOND, PersonNetwork, faces_in
from signreel.vision.matte.silhouette import Silhouette, Silhouettes
from signreel.vision.motion import Motion
from signreel.vision.views import resize
from signreel.weights import BODY, SELFIE, Model

_MOST_BYTES_IN_ALL = 2 * MAX_CLIP_BYTES  # a clip's variants are held in memory together
_BACKDROP_SAMPLES = 12
_DOUBTS = {
    Doubt.MATTE_MISSES_FACE: MatteCheck.misses_face,
    Doubt.MATTE_MISSES_MOTION: MatteCheck.misses_motion,
    Doubt.MATTE_HAS_HOLES: MatteCheck.has_holes,
    Doubt.MATTE_KEEPS_BACKGROUND: MatteCheck.keeps_background,
    Doubt.MATTE_UNSURE: MatteCheck.is_unsure,
    Doubt.MATTE_JUMPS: MatteCheck.jumps,
}

Matted = Iterator[tuple[np.ndarray, np.ndarray, float]]  # each frame, its matte, and the share of that which is a guess


class _Variant:
    def __init__(self, scene: dict[str, str], picture: np.ndarray, coding: Coding) -> None:
        self.scene, self.picture, self.writer, self._digest = scene, picture, coding.writer(), hashlib.sha256()

    def add(self, pixels: np.ndarray) -> None:
        self._digest.update(pixels.data)
        self.writer.add(pixels)

    def row(self, times: list[float]) -> Row:
        frames = as_pictures(self.writer.finish(times))
        return {"frames": frames, "scene": self.scene, "pixels_sha256": self._digest.hexdigest()}


def doubts_of(check: MatteCheck) -> list[str]:
    """Return the doubts about a matte, once `check` has seen all of it."""
    return raised({doubt: holds(check) for doubt, holds in _DOUBTS.items()})


def _face_at(index: int, silhouettes: Silhouettes, motion: Motion) -> Box:
    """With no face, one of the usual size that is outside the frame."""
    if silhouettes.faces is None:
        return around((-motion.frame_size[0], 0), motion.assumed_face_side, motion.assumed_face_side)
    return as_box(silhouettes.faces[index])


def _keyed(footage: Footage, motion: Motion, silhouettes: Silhouettes) -> Matted:
    from signreel.vision.matte.edges import cut_out

    samples = islice(footage, 0, None, -(-len(footage.times) // _BACKDROP_SAMPLES))
    backdrop = chroma.backdrop_colour(frame.rgb(within(frame.size, 320)) for frame in samples)
    if backdrop is None:
        raise ClipRejected(Reason.NO_BACKDROP, "no one vivid colour surrounds the signer; use --matte person")
    body = None
    for index, frame in enumerate(footage):
        rgb, speeds, face = frame.rgb(), motion.at(index), _face_at(index, silhouettes, motion)
        if silhouette := silhouettes.see(index, rgb):
            body = silhouette.drawn(whole_frame(frame.size), frame.size)
        clean, alpha = chroma.key(rgb, backdrop, body)
        is_moving = speeds * motion.frame_rate > MOVING_FACES_PER_SECOND * long_side(face)
        mask = chroma.signer_in(alpha, body, is_moving, HAND_FACES[0] * long_side(face) ** 2)
        # Hue has half the resolution of light, so a key alone leaves a rim of the backdrop's light.
        cutout = cut_out(cv2.copyTo(clean, mask, rgb), mask, speeds, face)
        yield cutout._replace(alpha=np.minimum(cutout.alpha, np.maximum(alpha, 255 * mask)))


@dataclass(eq=False)
class SwapBackground(PictureStage):
    """Its input has the clip's `scene`, and for the `masks` matte the path and stamp of its `masks`."""

    matte: str
    matte_version: int
    published_fit: bool
    published_blend: bool
    coding: Coding
    scenes_folder: str = field(repr=False)  # where each scene is, under its hash
    masks_folder: str | None = field(repr=False)

    name, version = "swap", 3
    activity, is_worth_held_frames = "swapping backgrounds", True
    reads, writes = ("motion", "tubes", "view_box"), ("frames", "scene", "mask", "pixels_sha256")
    doubts = tuple(_DOUBTS)

    @property
    def models(self) -> list[Model]:
        return [SELFIE] * (self.matte == "person") + [BODY] * (self.matte != "masks")

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        if SELFIE in self.models:
            self._network = PersonNetwork(read_model(SELFIE))
        if BODY in self.models:
            self._bodies = BodyNetwork(read_model, with_mask=True)

    def _masked(self, footage: Footage, path: str, stamp: str) -> Matted:
        location = storage.join(self.masks_folder or "", path)
        if stamp == storage.MISSING:
            raise ClipRejected(Reason.BAD_MASKS, f"it has no masks, such as in {location}")
        masks, count = read_masks(location), 0
        for frame, mask in zip(footage, masks, strict=False):
            count += 1
            yield frame.rgb(), resize(mask, frame.size), 0
        if footage.reader.is_whole and (count := count + sum(1 for _ in masks)) != len(footage.times):
            raise ClipRejected(Reason.BAD_MASKS, f"it has {len(footage.times):,} frames, but {count:,} masks")

    def _segmented(self, work: ClipWork, silhouettes: Silhouettes) -> Matted:
        from signreel.vision.matte.edges import cut_out
        from signreel.vision.matte.person import person_masks

        footage, tubes, motion = work.need("footage"), work.need("faces").tubes, work.need("motion")
        pictures = (frame.rgb() for frame in footage)
        masks = person_masks(pictures, tubes, motion, self._network, silhouettes, footage.cached)
        # Converted twice: the matte reads far ahead, and holding its frames as RGB would cost more than that.
        for index, (frame, mask) in enumerate(zip(footage, masks, strict=True)):
            face = _face_at(index, silhouettes, motion)
            clean, alpha, faint_share = cut_out(rgb := frame.rgb(), mask, motion.at(index), face)
            yield rgb if self.published_blend else clean, alpha, faint_share

    def matted(self, work: ClipWork, check: MatteCheck) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame as it is to be blended, and its matte."""
        footage, tubes, seen = work.need("footage"), signer_tubes(work.need("faces").tubes), dict[int, Silhouette]()
        if self.matte == "masks":
            frames = self._masked(footage, *work.inputs[self.name]["masks"])
        else:
            faces = faces_in(tubes, np.arange(len(work.need("times")))) if tubes else None
            silhouettes = Silhouettes(self._bodies, faces)
            is_keyed = self.matte == "chroma"
            frames = (
                _keyed(footage, work.need("motion"), silhouettes) if is_keyed else self._segmented(work, silhouettes)
            )
            seen = silhouettes.found
        for index, (rgb, matte, faint_share) in enumerate(frames):
            check.see(matte, faint_share, seen.pop(index, None))
            yield rgb, matte

    def restore(self, row: Row) -> Results:
        return {}  # later stages read its frames from the row

    def run_all(self, works: list[ClipWork]) -> list[Results]:
        from signreel.vision.matte.blend import blend, fit_scene, published_blur

        motion, variants, masks = works[0].need("motion"), [], []
        for scene in (work.inputs[self.name]["scene"] for work in works):
            content = storage.read_bytes(storage.join(self.scenes_folder, scene["sha256"]))
            picture = decode_image(content, upright=not self.published_fit)
            variants.append(
                _Variant(scene, fit_scene(picture, motion.frame_size, published=self.published_fit), self.coding)
            )
        check = MatteCheck(motion, works[0].need("faces").tubes)
        for frame, matte in self.matted(works[0], check):
            matte = published_blur(matte) if self.published_blend else matte
            masks.append(encode_image(matte, "png"))
            for variant in variants:
                variant.add(blend(frame, matte, variant.picture, published=self.published_blend))
            sizes = [variant.writer.size_bytes for variant in variants]
            if max(sizes) > MAX_CLIP_BYTES or sum(sizes) > _MOST_BYTES_IN_ALL:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded, or 2 GB in all variants")
        if check.is_empty():
            raise ClipRejected(Reason.NO_PERSON, "its matte is empty in every frame")
        shared = {
            "mask": as_pictures(masks),
            "doubts": doubts_of(check),
        }
        return [{"row": variant.row(works[0].need("times")) | shared} for variant in variants]
