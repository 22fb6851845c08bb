"""The stage of the `scenes` command cuts the signer out of a clip once, and lays them over several backgrounds.

A matte says how much of each pixel belongs to the signer. A scene is a background picture, and a variant is one output
set, in which each clip has one scene. A tube is one face, followed through the clip.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import cv2
import numpy as np

from signreel import storage, weights
from signreel.datasets.masks import read_masks
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage
from signreel.media.images import decode_image, encode_image
from signreel.media.pictures import Coding
from signreel.sets.columns import MAX_CLIP_BYTES, Doubt, column_in
from signreel.sets.kinds.pictures import as_pictures
from signreel.settings import Settings
from signreel.stages.base import (
    FOOTAGE,
    INPUTS,
    INPUTS_OF_EACH_SET,
    BuiltInStage,
    ForEachSet,
    ReadModel,
    Results,
    StageClip,
    columns_named,
    raised,
)
from signreel.stages.decode import Decode
from signreel.stages.frames import CutFrames
from signreel.stages.motion import EXACT_MOTION, MeasureMotion
from signreel.stages.registry import built_in_stages
from signreel.vision.boxes import Box, Size, around, as_box, long_side, whole_frame, within
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.matte import chroma
from signreel.vision.matte.check import MatteCheck
from signreel.vision.matte.network import PersonNetwork
from signreel.vision.matte.region import HAND_FACES, MOVING_FACES_PER_SECOND
from signreel.vision.matte.silhouette import Silhouettes
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube, faces_in, signer_tubes
from signreel.vision.views import resize

_FLOW_SIDE = 160  # `scenes` stores no motion, and its mattes read it only coarsely
_MOST_BYTES_IN_ALL = 2 * MAX_CLIP_BYTES  # a clip's variants are held in memory together
_BACKDROP_SAMPLES = 12  # a backdrop's colour is taken from this many frames
_BACKDROP_SIDE = 320  # those frames are first shrunk to this many pixels on the long side
_DOUBTS = {
    Doubt.MATTE_MISSES_FACE: MatteCheck.misses_face,
    Doubt.MATTE_MISSES_MOTION: MatteCheck.misses_motion,
    Doubt.MATTE_HAS_HOLES: MatteCheck.has_holes,
    Doubt.MATTE_KEEPS_BACKGROUND: MatteCheck.keeps_background,
    Doubt.MATTE_UNSURE: MatteCheck.is_unsure,
    Doubt.MATTE_JUMPS: MatteCheck.jumps,
}

# For each frame, this has the RGB picture to blend, its uint8 matte, and the share of the matte that is a guess.
Cutouts = Iterator[tuple[np.ndarray, np.ndarray, float]]


class _Variant:
    """Collects a clip's frames in front of one scene."""

    def __init__(self, scene: dict[str, str], picture: np.ndarray, coding: Coding) -> None:
        self.scene = scene
        self.picture = picture
        self.writer = coding.writer()
        self.pixels_hash = hashlib.sha256()

    def add(self, pixels: np.ndarray) -> None:
        self.pixels_hash.update(pixels.data)
        self.writer.add(pixels)


@dataclass(eq=False)
class SwapBackground(BuiltInStage):
    """Writes the frames with another background, in place of the frames stage.

    Its input has the clip's `scene`. If the user supplies the mattes, its `masks` has their path and their stamp, which
    is a text that changes when the files do.
    """

    matte: str
    matte_version: int
    published_fit: bool
    published_blend: bool
    coding: Coding
    scenes_folder: str = field(default="", repr=False)  # it holds each scene's file, under the file's hash
    masks_folder: str | None = field(default=None, repr=False)

    name = "swap"
    version = 3
    activity = "swapping backgrounds"
    reads = (FOOTAGE, EXACT_MOTION, "tubes", "view_box")
    doubts = tuple(_DOUBTS)
    holds_frames = True
    serves_all_sets = True

    @classmethod
    def of(cls, settings: Settings) -> Self:
        swap = settings.swap
        assert swap
        return cls(swap.matte, swap.matte_version, swap.published_fit, swap.published_blend, Coding.of(settings))

    def __post_init__(self) -> None:
        frames = column_in("frames", as_video=self.coding.is_video)
        self.writes = [frames, *columns_named("scene", "mask", "pixels_sha256")]

    @property
    def models(self) -> list[weights.Model]:
        return {"person": [weights.SELFIE, weights.BODY], "chroma": [weights.BODY], "masks": []}[self.matte]

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        if weights.SELFIE in self.models:
            self._person_network = PersonNetwork(read_model(weights.SELFIE))
        if weights.BODY in self.models:
            self._body_network = BodyNetwork(read_model, with_mask=True)

    def process(self, clip: StageClip) -> Results:
        from signreel.vision.matte.blend import blend, published_blur

        footage = clip[FOOTAGE]
        motion = clip[EXACT_MOTION]
        scenes = [inputs[self.name]["scene"] for inputs in clip[INPUTS_OF_EACH_SET]]
        variants = [_Variant(scene, self._picture_of(scene, motion.frame_size), self.coding) for scene in scenes]
        given_masks = clip[INPUTS][self.name].get("masks")
        check = MatteCheck(motion, clip["tubes"])
        masks = []
        for frame, matte in self.matted(footage, motion, clip["tubes"], check, given_masks):
            if self.published_blend:
                matte = published_blur(matte)
            masks.append(encode_image(matte, "png"))
            for variant in variants:
                variant.add(blend(frame, matte, variant.picture, published=self.published_blend))
            _check_sizes(variants)
        if check.is_empty():
            raise ClipRejected(Reason.NO_PERSON, "its matte is empty in every frame")
        return {
            "frames": ForEachSet(as_pictures(variant.writer.finish(footage.times)) for variant in variants),
            "scene": ForEachSet(variant.scene for variant in variants),
            "pixels_sha256": ForEachSet(variant.pixels_hash.hexdigest() for variant in variants),
            "mask": as_pictures(masks),
            "doubts": doubts_of(check),
        }

    def _picture_of(self, scene: dict[str, str], frame_size: Size) -> np.ndarray:
        """Return the scene's RGB picture at the size of the clip's frames."""
        from signreel.vision.matte.blend import fit_scene

        content = storage.read_bytes(storage.join(self.scenes_folder, scene["sha256"]))
        picture = decode_image(content, upright=not self.published_fit)
        return fit_scene(picture, frame_size, published=self.published_fit)

    def matted(
        self,
        footage: Footage,
        motion: Motion,
        tubes: list[Tube],
        check: MatteCheck,
        given_masks: Sequence[str] | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each frame as it is to be blended, with its matte, and show each matte to `check`."""
        if given_masks:
            for rgb, matte, guessed_share in self._from_masks(footage, *given_masks):
                check.see(matte, guessed_share, None)
                yield rgb, matte
            return

        signers = signer_tubes(tubes)
        faces = faces_in(signers, np.arange(len(footage.times))) if signers else None
        silhouettes = Silhouettes(self._body_network, faces)
        if self.matte == "chroma":
            cutouts = _keyed(footage, motion, silhouettes)
        else:
            cutouts = self._segmented(footage, motion, tubes, silhouettes)
        for index, (rgb, matte, guessed_share) in enumerate(cutouts):
            check.see(matte, guessed_share, silhouettes.found.pop(index, None))
            yield rgb, matte

    def _from_masks(self, footage: Footage, path: str, stamp: str) -> Cutouts:
        """Yield the cutouts of the `masks` matte, which uses the user's own masks, only resized."""
        location = storage.join(self.masks_folder or "", path)
        if stamp == storage.MISSING:
            raise ClipRejected(Reason.BAD_MASKS, f"it has no masks, such as in {location}")
        masks = read_masks(location)
        count = 0
        for frame, mask in zip(footage, masks, strict=False):
            count += 1
            yield frame.rgb(), resize(mask, frame.size), 0
        if footage.reader.is_whole:
            count += sum(1 for _ in masks)
            if count != len(footage.times):
                raise ClipRejected(Reason.BAD_MASKS, f"it has {len(footage.times):,} frames, but {count:,} masks")

    def _segmented(self, footage: Footage, motion: Motion, tubes: list[Tube], silhouettes: Silhouettes) -> Cutouts:
        """Yield the cutouts of the `person` matte, which a segmentation network finds."""
        from signreel.vision.matte.edges import cut_out
        from signreel.vision.matte.person import person_masks

        pictures = (frame.rgb() for frame in footage)
        masks = person_masks(pictures, tubes, motion, self._person_network, silhouettes, footage.cached)
        for index, (frame, mask) in enumerate(zip(footage, masks, strict=True)):
            # Each frame is converted to RGB twice. `person_masks` reads far ahead, so holding its RGB frames would cost
            # more.
            rgb = frame.rgb()
            face = _face_at(index, silhouettes, motion)
            clean, alpha, guessed_share = cut_out(rgb, mask, motion.at(index), face)
            yield (rgb if self.published_blend else clean), alpha, guessed_share


def swapping_stages(root: str, settings: Settings, scenes_folder: str, masks_folder: str | None) -> list[BuiltInStage]:
    """Return the stages of `scenes`: those of `prepare`, with the swap in place of the frames stage."""
    stages = built_in_stages(settings)
    stages[MeasureMotion] = replace(MeasureMotion.of(settings), flow_side=_FLOW_SIDE)
    stages[CutFrames] = replace(SwapBackground.of(settings), scenes_folder=scenes_folder, masks_folder=masks_folder)
    return [Decode(root, fps=None), *stages.values()]


def doubts_of(check: MatteCheck) -> list[str]:
    """Return the doubts about a matte, once `check` has seen all of it."""
    return raised({doubt: holds(check) for doubt, holds in _DOUBTS.items()})


def _check_sizes(variants: Sequence[_Variant]) -> None:
    sizes = [variant.writer.size_bytes for variant in variants]
    if max(sizes) > MAX_CLIP_BYTES or sum(sizes) > _MOST_BYTES_IN_ALL:
        raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded, or 2 GB in all variants")


def _face_at(index: int, silhouettes: Silhouettes, motion: Motion) -> Box:
    """Return the signer's face in a frame. If the clip has none, return a box of the usual size outside the frame."""
    if silhouettes.faces is not None:
        return as_box(silhouettes.faces[index])
    width, _ = motion.frame_size
    return around((-width, 0), motion.assumed_face_side, motion.assumed_face_side)


def _keyed(footage: Footage, motion: Motion, silhouettes: Silhouettes) -> Cutouts:
    """Yield the cutouts of the `chroma` matte, which removes a backdrop of one vivid colour."""
    from signreel.vision.matte.edges import cut_out

    stride = math.ceil(len(footage.times) / _BACKDROP_SAMPLES)
    samples = islice(footage, 0, None, stride)
    backdrop = chroma.backdrop_colour(frame.rgb(within(frame.size, _BACKDROP_SIDE)) for frame in samples)
    if backdrop is None:
        raise ClipRejected(Reason.NO_BACKDROP, "no one vivid colour surrounds the signer; use --matte person")

    body = None  # the last silhouette that was found
    for index, frame in enumerate(footage):
        rgb = frame.rgb()
        speeds = motion.at(index)
        face = _face_at(index, silhouettes, motion)
        if silhouette := silhouettes.see(index, rgb):
            body = silhouette.drawn(whole_frame(frame.size), frame.size)
        clean, alpha = chroma.key(rgb, backdrop, body)
        is_moving = speeds * motion.frame_rate > MOVING_FACES_PER_SECOND * long_side(face)
        least_hand_area = HAND_FACES[0] * long_side(face) ** 2
        mask = chroma.signer_in(alpha, body, is_moving, least_hand_area)
        # Video stores colour at half the resolution of brightness, so the chroma key alone leaves a rim with the
        # backdrop's brightness.
        cutout = cut_out(cv2.copyTo(clean, mask, rgb), mask, speeds, face)
        most_alpha = np.maximum(alpha, 255 * mask)
        yield cutout._replace(alpha=np.minimum(cutout.alpha, most_alpha))
