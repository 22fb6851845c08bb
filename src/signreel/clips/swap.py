"""`scenes`' worker: mattes a clip once, and lays it over a scene for each variant."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from signreel import storage
from signreel.clips.describing import described_row
from signreel.clips.matte_doubts import MatteCheck
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import Survey, survey
from signreel.clips.task import Given, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Worker
from signreel.datasets.masks import read_masks
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage, Reader
from signreel.media.images import decode_image, encode_image
from signreel.sets.columns import MAX_CLIP_BYTES, Row, StoredImage, StoredScene
from signreel.vision.boxes import Size, whole_frame, within
from signreel.vision.detect import BlazeFace
from signreel.vision.flow.stream import load_kernels
from signreel.vision.matte import chroma
from signreel.vision.matte.blend import blend, fit_scene, published_blur
from signreel.vision.matte.person import person_mattes
from signreel.vision.matte.region import PersonNetwork
from signreel.vision.views import View, resize
from signreel.weights import BLAZEFACE, SELFIE

_MOST_BYTES_IN_ALL = 2 * MAX_CLIP_BYTES  # a clip's variants are held in memory together
_BACKDROP_SAMPLES = 12

Matted = Iterator[tuple[np.ndarray, np.ndarray]]  # each frame, and its matte


class _Variant:
    def __init__(self, scene: StoredScene, picture: np.ndarray) -> None:
        self.scene, self.picture, self.digest = scene, picture, hashlib.sha256()
        self.frames: list[StoredImage] = []
        self.size_bytes = 0

    def add(self, pixels: np.ndarray, image_format: str) -> None:
        self.digest.update(pixels.data)
        self.frames.append(StoredImage(bytes=encode_image(pixels, image_format), path=None))
        self.size_bytes += len(self.frames[-1]["bytes"])


def _keyed(footage: Footage, found: Survey) -> Matted:
    samples = islice(footage, 0, None, -(-len(found.times) // _BACKDROP_SAMPLES))
    backdrop = chroma.backdrop_colour(frame.rgb(within(frame.size, 320)) for frame in samples)
    if backdrop is None:
        raise ClipRejected(Reason.NO_BACKDROP, "no one vivid colour surrounds the signer; use --matte person")
    return (chroma.key(frame.rgb(), backdrop) for frame in footage)


class Swapper(Worker):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        load_kernels()
        assert self.settings.swap
        self._swap, self._detector = self.settings.swap, BlazeFace(work.models[BLAZEFACE])
        if self._swap.matte == "person":
            self._network = PersonNetwork(work.models[SELFIE])

    def _masked(self, footage: Footage, found: Survey, given: Given) -> Matted:
        path, stamp = given["masks"]
        location = storage.join(self.work.folders["masks"], path)
        if stamp == storage.MISSING:
            raise ClipRejected(Reason.BAD_MASKS, f"it has no masks, such as in {location}")
        masks, count = read_masks(location), 0
        for frame, mask in zip(footage, masks, strict=False):
            count += 1
            yield frame.rgb(), resize(mask, frame.size)
        if footage.reader.is_whole and (count := count + sum(1 for _ in masks)) != len(found.times):
            raise ClipRejected(Reason.BAD_MASKS, f"it has {len(found.times):,} frames, but {count:,} masks")

    def _matted(self, footage: Footage, found: Survey, given: Given) -> Matted:
        if self._swap.matte == "masks":
            return self._masked(footage, found, given)
        if self._swap.matte == "chroma":
            return _keyed(footage, found)
        mattes = person_mattes((frame.rgb() for frame in footage), found.tubes, found.motion, self._network)
        # Converted twice: the matte reads far ahead, and holding its frames as RGB would cost more than that.
        return zip((frame.rgb() for frame in footage), mattes, strict=True)

    def _variant(self, scene: StoredScene, size: Size) -> _Variant:
        content = storage.read_bytes(storage.join(self.work.folders["scenes"], scene["sha256"]))
        published = self._swap.published_fit
        return _Variant(scene, fit_scene(decode_image(content, upright=not published), size, published=published))

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row]:
        footage, givens = Footage(reader), [task.given or {} for task in tasks]
        found = survey(footage, self._detector, RECIPES[None])
        size, published = found.motion.frame_size, self._swap.published_blend
        variants, masks, check = [self._variant(given["scene"], size) for given in givens], [], MatteCheck(found)
        for frame, matte in self._matted(footage, found, givens[0]):
            check.see(matte)
            matte = published_blur(matte) if published else matte
            masks.append(StoredImage(bytes=encode_image(matte, "png"), path=None))
            for variant in variants:
                variant.add(blend(frame, matte, variant.picture, published=published), self.settings.image_format)
            sizes = [variant.size_bytes for variant in variants]
            if max(sizes) > MAX_CLIP_BYTES or sum(sizes) > _MOST_BYTES_IN_ALL:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded, or 2 GB in all variants")
        if check.is_empty:
            raise ClipRejected(Reason.NO_PERSON, "its matte is empty in every frame")
        row = described_row(tasks[0].record, reader, found, found.face_box, View.of(whole_frame(size), size, size))
        row["mask"], row["doubts"] = masks, check.doubts() + row["doubts"]
        return [
            {**row, "frames": variant.frames, "scene": variant.scene, "pixels_sha256": variant.digest.hexdigest()}
            for variant in variants
        ]
