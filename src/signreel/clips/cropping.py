"""The second pass over a clip: chooses its view, and makes its row."""

import hashlib
from collections.abc import Iterable
from typing import cast

import numpy as np

from signreel.clips.survey import Survey
from signreel.clips.task import ClipTask, NeedsFallback
from signreel.datasets.record import ClipRecord, printable
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage, Frame, Reader
from signreel.media.images import encode_image
from signreel.settings import Settings
from signreel.shards.motion_column import encode_motion
from signreel.shards.schema import MAX_CLIP_BYTES, Doubt, Row, Source, StoredImage, StoredScene, StoredTube
from signreel.vision import published
from signreel.vision.boxes import Box, around, as_box, centre, extent, whole_frame
from signreel.vision.cutting import view_of
from signreel.vision.framing import frame_motion, frame_signer, share_outside
from signreel.vision.views import View

_RIVAL_SHARE_OF_SCORE = 1 / 3
_SELDOM_SHARE_OF_FRAMES = 1 / 3
_DOUBTFUL_SHARE_OUTSIDE = 0.25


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


def described_row(
    record: ClipRecord, reader: Reader, found: Survey, face: Box | None, view: View, *, is_close_up: bool = False
) -> Row:
    """All but its pictures."""
    return Row(
        id=record.id,
        split=record.split,
        label=record.label,
        signer=record.signer,
        extra=record.extra,
        source=Source(
            path=printable(record.path),
            start=reader.span.start,
            end=reader.span.end,
            frame_rate=reader.frame_rate,
            sha256=reader.sha256,
        ),
        width=found.motion.frame_size[0],
        height=found.motion.frame_size[1],
        num_frames=len(found.times),
        times=found.times,
        truncated=reader.truncated,
        face_box=face,
        view_box=view.box,
        content_box=view.content,
        face_origin="detected" if found.tubes else "fallback" if face else "none",
        tubes=[
            StoredTube(score=tube.score, frames=tube.frames.tolist(), boxes=list(map(as_box, tube.boxes)))
            for tube in found.tubes
        ],
        doubts=_doubts(found, face, view, truncated=reader.truncated, is_close_up=is_close_up),
        frames=[],
        motion=None,
    )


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
            box = frame_signer(found.tubes, found.motion) if found.tubes else frame_motion(found.motion)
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


def _doubts(found: Survey, face: Box | None, view: View, *, truncated: bool, is_close_up: bool) -> list[str]:
    scores = [tube.score for tube in found.tubes]
    raised = {
        Doubt.NO_FACE: not scores,
        Doubt.FACE_SELDOM: bool(scores) and len(found.tubes[0].frames) < _SELDOM_SHARE_OF_FRAMES * found.searched,
        Doubt.RIVAL_TUBES: len(scores) > 1 and scores[1] >= _RIVAL_SHARE_OF_SCORE * scores[0],
        Doubt.MOTION_OUTSIDE: not is_close_up and share_outside(view.box, found.motion, face) > _DOUBTFUL_SHARE_OUTSIDE,
        Doubt.TRUNCATED: truncated,
    }
    return [doubt.value for doubt, holds in raised.items() if holds]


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
