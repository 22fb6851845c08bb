"""The worker of an audit runs in a child process, where it reads clips and measures or compares them.

It reads only sets, and never an original.
"""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property

import msgspec
import numpy as np

from signreel import weights
from signreel.auditing import placement, sign_features
from signreel.auditing.audited_sets import ClipAt
from signreel.auditing.face_embeddings import FaceEmbedder
from signreel.auditing.frame_comparison import PlacedClip, is_same_footage
from signreel.auditing.landmark_comparison import may_be_same_footage
from signreel.auditing.shortlist import Alignment
from signreel.auditing.signatures import Signature, signature_of_frames, signature_of_landmarks
from signreel.errors import ClipRejected, Reason
from signreel.sets.loading import Clip, Clips, load
from signreel.sets.shards import DamagedShard
from signreel.vision.boxes import Box, long_side
from signreel.vision.detect import BlazeFace

# Raise the first number with any change to what a worker answers, or a rerun will go on with the old answers.
VERSION = f"1.{sign_features.VERSION}"

_PLACING_COLUMNS = ("frames", "times", "view_box", "content_box")


class Measures(msgspec.Struct, array_like=True, gc=False):
    """All that an audit keeps of a clip. None of it shows a face."""

    frames: Signature | None = None
    space: Box | None = None  # the signing space, in the stored frames
    digest: bytes = b""  # it is the same for two clips only if one is an exact copy of the other
    hands: Signature | None = None
    sign: bytes | None = None  # the features by which its label is judged


@dataclass(frozen=True)
class MeasureRequest:
    """Asks for a clip's Measures."""

    clip: ClipAt


@dataclass(frozen=True)
class ComparisonRequest:
    """Asks whether two clips show the same footage: by their frames if they have `spaces`, or else by landmarks."""

    first: ClipAt
    second: ClipAt
    alignment: Alignment
    spaces: tuple[Box, Box] | None


@dataclass(frozen=True)
class FaceRequest:
    """Asks for the embedding of the face of a clip's signer."""

    clip: ClipAt


def needs_detector(clips: Clips) -> bool:
    """Say whether a set has frames, but was prepared with no search for faces."""
    return clips.manifest.keeps("frames") and not clips.manifest.keeps("face_origin")


class AuditWorker:
    """Answers an audit's requests. It reads the face detector from the folder `models`, or from the cache if None."""

    def __init__(self, models: str | None) -> None:
        self._models = models
        self._load = cache(load)

    def __call__(
        self, request: MeasureRequest | ComparisonRequest | FaceRequest
    ) -> Measures | bool | np.ndarray | None:
        """Answer one request, or raise ClipRejected if a clip of it is damaged."""
        try:
            match request:
                case MeasureRequest():
                    return self._measure(request.clip)
                case ComparisonRequest():
                    return self._compare(request)
                case FaceRequest():
                    return self._embed(request.clip)
        except (DamagedShard, ValueError) as error:
            raise ClipRejected(Reason.UNREADABLE, str(error)) from error

    @cached_property
    def _detector(self) -> BlazeFace:
        return BlazeFace(weights.read_model(weights.BLAZEFACE, self._models))

    @cached_property
    def _embedder(self) -> FaceEmbedder:
        return FaceEmbedder()

    def _read(self, at: ClipAt, *columns: str) -> Clip:
        return self._load(at.folder).read(at.position, columns)

    def _faces(self, clips: Clips, clip: Clip) -> list[Box]:
        """Return the faces in the stored frames that may be the signer's. There is only one if the set says which."""
        if needs_detector(clips):
            return placement.detected_faces(clip, self._detector)
        face = placement.stored_face(clip) if clips.manifest.keeps("frames") else None
        return [face] if face else []

    def _measure(self, at: ClipAt) -> Measures:
        clips = self._load(at.folder)
        clip = self._read(at, *_PLACING_COLUMNS, "face_box", "face_origin", "landmarks")
        measures = Measures()
        if clips.manifest.keeps("frames"):
            pictures = clip.pictures("frames")
            largest_face = max(self._faces(clips, clip), key=long_side, default=None)
            content = placement.content_box(clip)
            measures.space = placement.signing_space(largest_face, content)
            measures.frames = signature_of_frames(pictures, clip.times, measures.space, content)
            # The signature alone would not tell two still pictures apart.
            middle_file = pictures.files[len(pictures.files) // 2]
            measures.digest = hashlib.sha256(measures.frames.content + middle_file).digest()
        if clips.manifest.keeps("landmarks"):
            measures.hands = signature_of_landmarks(clip["landmarks"], clip.times)
            measures.sign = sign_features.sign_features(clip["landmarks"], clip.times)
        return measures

    def _compare(self, request: ComparisonRequest) -> bool:
        if request.spaces is None:
            first = self._read(request.first, "times", "landmarks")
            second = self._read(request.second, "times", "landmarks")
            return may_be_same_footage(first, second, request.alignment)
        first_space, second_space = request.spaces
        ours = PlacedClip(self._read(request.first, *_PLACING_COLUMNS), first_space)
        theirs = PlacedClip(self._read(request.second, *_PLACING_COLUMNS), second_space)
        return is_same_footage(ours, theirs, request.alignment)

    def _embed(self, at: ClipAt) -> np.ndarray | None:
        clip = self._read(at)
        faces = self._faces(self._load(at.folder), clip)
        # Of several faces, any might be a bystander's.
        return self._embedder.embed(clip, faces[0] if len(faces) == 1 else None)
