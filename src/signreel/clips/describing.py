"""The columns of a row that say what was found in a clip, and what is in doubt."""

from signreel.clips.survey import Survey
from signreel.datasets.record import ClipRecord, printable
from signreel.media.frames import Reader
from signreel.sets.columns import Doubt, Row, Source, StoredTube
from signreel.vision.boxes import Box, as_box
from signreel.vision.framing import share_outside
from signreel.vision.motion import has_cut
from signreel.vision.views import View

_RIVAL_SHARE_OF_SCORE = 1 / 3
_SELDOM_SHARE_OF_FRAMES = 1 / 3
_DOUBTFUL_SHARE_OUTSIDE = 0.25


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
        doubts=_doubts(reader, found, face, view, is_close_up=is_close_up),
        frames=[],
        motion=None,
    )


def _doubts(reader: Reader, found: Survey, face: Box | None, view: View, *, is_close_up: bool) -> list[str]:
    scores = [tube.score for tube in found.tubes]
    raised = {
        Doubt.NO_FACE: not scores,
        Doubt.FACE_SELDOM: bool(scores) and len(found.tubes[0].frames) < _SELDOM_SHARE_OF_FRAMES * found.searched,
        Doubt.RIVAL_TUBES: len(scores) > 1 and scores[1] >= _RIVAL_SHARE_OF_SCORE * scores[0],
        Doubt.MOTION_OUTSIDE: not is_close_up and share_outside(view.box, found.motion, face) > _DOUBTFUL_SHARE_OUTSIDE,
        Doubt.TRUNCATED: reader.truncated,
        Doubt.DAMAGED: reader.damaged,
        Doubt.CUT: has_cut(found.motion, found.face_box),
    }
    return [doubt.value for doubt, holds in raised.items() if holds]
