"""The second pass over a clip: chooses its view, and makes its row."""

import hashlib
from collections.abc import Iterable
from typing import cast

import numpy as np

from signreel.clips.describing import described_row
from signreel.clips.survey import Survey
from signreel.clips.task import ClipTask, NeedsFallback
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage, Frame
from signreel.media.images import encode_image
from signreel.sets.columns import MAX_CLIP_BYTES, Row, StoredImage, StoredScene
from signreel.sets.motion_column import encode_motion
from signreel.settings import Settings
from signreel.vision import published
from signreel.vision.boxes import Box, around, as_box, centre, extent, whole_frame
from signreel.vision.cutting import view_of
from signreel.vision.framing import frame_signer
from signreel.vision.views import View


def cropped_row(footage: Footage, found: Survey, task: ClipTask, settings: Settings) -> Row | NeedsFallback:
    face = found.face_box or task.fallback_face
    if face is None and settings.needs_face:
        return NeedsFallback(found.motion.frame_size)
    if face and (settings.size_noise or settings.position_noise):
        face = _with_noise(face, task.record.id, settings)
    view = _choose_view(found, face, (task.given or {}).get("box"), settings)
    row = described_row(task.record, footage.reader, found, face, view, is_close_up=settings.view == "hand")
    row["frames"], row["motion"] = encode_frames(footage, view, settings), encode_motion(found.motion.maps)
    if studio := footage.reader.studio:
        row["scene"] = cast(StoredScene, studio.scene)
    return row


def _with_noise(face: Box, clip_id: str, settings: Settings) -> Box:
    """The experiment in Shi et al.'s supplement. A clip's id seeds its noise."""
    noise = np.random.default_rng(list(hashlib.sha256(clip_id.encode()).digest())).normal(size=(2, 2))
    width, height = np.multiply(extent(face), np.maximum(1 + settings.size_noise * noise[0], 0.1))
    x, y = centre(face) + settings.position_noise * noise[1] * extent(face)
    return as_box(around((x, y), width, height))


def _choose_view(found: Survey, face: Box | None, hand: Box | None, settings: Settings) -> View:
    frame_size, released = found.motion.frame_size, settings.preset == "released"
    match settings.view:
        case "signer":
            box = frame_signer(found.tubes, found.motion)
            return View.of(box, (settings.size, settings.size), frame_size)
        case "face" if face:
            return published.face_view(face, frame_size, settings.size, released=released)
        case "face-scale" if face:
            return published.face_scale_view(face, frame_size, settings.size, released=released)
        case "hand" if hand:
            return View.of(as_box(hand), (settings.size, settings.size), frame_size)
        case "whole":
            return published.whole_view(frame_size, settings.size, released=released)
        case "native":
            return View.of(whole_frame(frame_size), frame_size, frame_size)
    raise ValueError(f"the {settings.view} view cannot be made with the face box {face}")


def encode_frames(footage: Iterable[Frame], view: View, settings: Settings) -> list[StoredImage]:
    images, total_bytes = [], 0
    for frame in footage:
        kept = frame.original if settings.view == "native" else None
        content = kept or encode_image(view_of(frame.region(view.content), view), settings.image_format)
        total_bytes += len(content)
        if total_bytes > MAX_CLIP_BYTES:
            raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded; use a smaller view or cut it")
        images.append(StoredImage(bytes=content, path=None))
    return images
