"""Turn the face of a clip's signer into an embedding: 128 numbers that lie close together for one person.

An embedding is biometric data. It must stay in memory, and never be written to a file or a log.

The models are dlib's ResNet and its 5-point aligner, which are in the public domain. The package `face_recognition` is
never imported, because it loads the 68-point model too, whose licence bars commercial use.
"""

import importlib.metadata
import importlib.util
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from signreel.auditing.placement import in_stored_pixels
from signreel.errors import UsageError
from signreel.media.pictures import Pictures
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, as_box, centre, grown, long_side
from signreel.vision.landmarks.points import HANDS

_MODELS_PACKAGE = "face_recognition_models"
_ALIGNER_FILE = "shape_predictor_5_face_landmarks.dat"
_RESNET_FILE = "dlib_face_recognition_resnet_model_v1.dat"

_SEARCHED_FRAMES = 8  # the face is looked for in this many frames, which costs less than embedding it once
_EMBEDDED_FRAMES = 3  # the clearest of those are embedded, and their mean evens out a blink or a mouthing

# The face is looked for in a patch around the place where it should be. dlib's detector needs a face of 80 pixels.
_FACE_SIDE_IN_PATCH_PIXELS = 100
_PATCH_SIDE_PIXELS = 220
_LEAST_DETECTOR_SCORE = -0.5  # this is below dlib's usual 0, since a face is already known to be about here
_MOST_SHIFT_IN_FACES = 0.5  # a face whose middle is further than this from the expected place may be a bystander's
_MOST_SIZE_RATIO = 1.6  # so may a face that is this many times larger or smaller than expected

_LEAST_FACE_SIDE_PIXELS = 20  # a smaller face can lie as far from its owner's other clips as a stranger's does
_FACE_CROP_IN_FACES = 1.3  # the side of a picture of the `crops` column, as a multiple of the face box's


@dataclass(frozen=True)
class _FacePictures:
    """These are stored pictures that show the signer's face, with the place where it should be in each."""

    pictures: Pictures
    boxes: np.ndarray  # (T, 4), in the pictures' pixels
    is_seen: np.ndarray  # (T,) bool; True where the face was found when the set was prepared

    @property
    def face_side(self) -> float:
        """The usual side of the face, in the pictures' pixels."""
        return long_side(as_box(self.boxes.mean(axis=0)))


@dataclass(frozen=True)
class _Sighting:
    """A sighting is the signer's face as dlib's detector found it in one patch."""

    patch: np.ndarray  # (side, side, 3) uint8 RGB
    rectangle: Any  # a `dlib.rectangle`, in the patch's pixels
    score: float  # it is highest for a face that is sharp, uncovered and turned to the camera


def check_has_dlib() -> None:
    """Raise UsageError unless dlib and its models are installed. Neither is imported."""
    if not all(map(importlib.util.find_spec, ("dlib", _MODELS_PACKAGE))):
        raise UsageError("--faces needs signreel's [dlib] extra (pip install face-recognition 'setuptools<82')")


class FaceEmbedder:
    """An embedder holds dlib's models, which take a quarter of a second to load, so a process should build only one."""

    def __init__(self) -> None:
        check_has_dlib()
        import dlib

        self._detector = dlib.get_frontal_face_detector()
        self._aligner = dlib.shape_predictor(_model_path(_ALIGNER_FILE))
        self._resnet = dlib.face_recognition_model_v1(_model_path(_RESNET_FILE))

    def embed(self, clip: Clip, face: Box | None) -> np.ndarray | None:
        """Return the (128,) float32 embedding of the signer's face, or None if the set shows no clear face of theirs.

        `face` is the mean box of the signer's face in the stored frames' pixels, or None if there is no such box.
        """
        sightings = self._clearest_sightings(clip, face)
        if not sightings:
            return None
        embeddings = [self._embedding_of(sighting) for sighting in sightings[:_EMBEDDED_FRAMES]]
        return np.mean(embeddings, axis=0).astype(np.float32)

    def _clearest_sightings(self, clip: Clip, face: Box | None) -> list[_Sighting]:
        """Return the sightings of the signer's face, the clearest first, from the first column that gives any."""
        for shown in _pictures_of_face(clip, face):
            sightings = list(self._sightings(shown, _frames_to_search(clip, shown.is_seen)))
            if sightings:
                return sorted(sightings, key=lambda sighting: -sighting.score)
        return []

    def _sightings(self, shown: _FacePictures, frames: list[int]) -> Iterator[_Sighting]:
        """Yield a sighting for each of these frames in which a face is where the signer's should be."""
        for frame, picture in zip(frames, shown.pictures.stream(frames), strict=True):
            patch = _patch_around(picture, as_box(shown.boxes[frame]))
            rectangles, scores, _ = self._detector.run(patch, 0, _LEAST_DETECTOR_SCORE)
            for rectangle, score in zip(rectangles, scores, strict=True):  # dlib gives the highest score first
                if _is_as_expected(as_box([rectangle.left(), rectangle.top(), rectangle.right(), rectangle.bottom()])):
                    yield _Sighting(patch, rectangle, score)
                    break

    def _embedding_of(self, sighting: _Sighting) -> np.ndarray:
        points = self._aligner(sighting.patch, sighting.rectangle)
        return np.array(self._resnet.compute_face_descriptor(sighting.patch, points))


def _model_path(file_name: str) -> str:
    """Return the path of a model's file. Its package is not imported, since that needs the outdated pkg_resources."""
    package = importlib.metadata.distribution(_MODELS_PACKAGE)
    return str(package.locate_file(f"{_MODELS_PACKAGE}/models/{file_name}"))


def _pictures_of_face(clip: Clip, face: Box | None) -> list[_FacePictures]:
    """Return the frames and the face's crops, where they are kept and the face is large enough, the larger first."""
    choices = [_in_frames(clip, face), _in_crops(clip)]
    kept = [shown for shown in choices if shown is not None and shown.face_side >= _LEAST_FACE_SIDE_PIXELS]
    return sorted(kept, key=lambda shown: -shown.face_side)


def _in_frames(clip: Clip, face: Box | None) -> _FacePictures | None:
    """Return the stored frames with the face's box in each, which follows the signer's tube if the set keeps tubes."""
    pictures = clip.pictures("frames")
    if face is None or not len(pictures):
        return None
    frames = np.arange(len(pictures))
    if not clip.tubes or clip.view_box is None:
        return _FacePictures(pictures, np.tile(face, (len(frames), 1)), np.ones(len(frames), bool))
    tube = clip.tubes[0]
    boxes = in_stored_pixels(tube.boxes_at(frames), clip)
    return _FacePictures(pictures, boxes, np.isin(frames, tube.span))


def _in_crops(clip: Clip) -> _FacePictures | None:
    """Return the crops of the face, each of which has the face in its middle."""
    if clip.crops is None:
        return None
    crops = clip.crops["face"]
    if not crops.found.any():
        return None
    face = grown(as_box([0, 0, *crops.pictures.size]), 1 / _FACE_CROP_IN_FACES)
    return _FacePictures(crops.pictures, np.tile(face, (len(crops.found), 1)), crops.found)


def _frames_to_search(clip: Clip, is_seen: np.ndarray) -> list[int]:
    """Return a few frames, spread over those in which the face was seen, and if possible with no hand before it."""
    is_clear = is_seen & ~_has_hand_on_face(clip)
    frames = np.flatnonzero(is_clear if is_clear.sum() >= _EMBEDDED_FRAMES else is_seen)
    stretches = np.array_split(frames, _SEARCHED_FRAMES)
    return [int(stretch[len(stretch) // 2]) for stretch in stretches if len(stretch)]


def _has_hand_on_face(clip: Clip) -> np.ndarray:
    """Return the (T,) bool flags of the frames in which the landmarks, if there are any, put a hand on the face."""
    if clip.landmarks is None:
        return np.zeros(clip.num_frames, bool)
    face = clip.landmarks.face[..., :2]
    hands = np.concatenate([clip.landmarks[hand][..., :2] for hand in HANDS], axis=1)
    # A part that was not found is NaN, which compares as False.
    is_inside = (hands > np.fmin.reduce(face, axis=1)[:, None]) & (hands < np.fmax.reduce(face, axis=1)[:, None])
    return is_inside.all(axis=2).any(axis=1)


def _patch_around(picture: np.ndarray, face: Box) -> np.ndarray:
    """Return the square patch that has the box `face` in its middle, at the size that suits dlib's detector."""
    zoom = _FACE_SIDE_IN_PATCH_PIXELS / long_side(face)
    if zoom < 1:  # warpAffine would skip pixels, and not average them
        picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    left, top = _PATCH_SIDE_PIXELS / 2 - zoom * np.array(centre(face))
    enlargement = max(zoom, 1)
    transform = np.array([[enlargement, 0, left], [0, enlargement, top]])
    return cv2.warpAffine(picture, transform, (_PATCH_SIDE_PIXELS, _PATCH_SIDE_PIXELS), flags=cv2.INTER_CUBIC)


def _is_as_expected(found: Box) -> bool:
    """Return whether a face that was found in a patch has about the place and the size of the signer's."""
    middle = _PATCH_SIDE_PIXELS / 2
    shift_in_faces = math.dist(centre(found), (middle, middle)) / _FACE_SIDE_IN_PATCH_PIXELS
    size_ratio = long_side(found) / _FACE_SIDE_IN_PATCH_PIXELS
    return shift_in_faces <= _MOST_SHIFT_IN_FACES and 1 / _MOST_SIZE_RATIO <= size_ratio <= _MOST_SIZE_RATIO
