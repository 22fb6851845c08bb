"""Estimate a clip's bytes and seconds per frame, by running the real stages on a short span of it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from signreel.machine import Stopwatch
from signreel.media.frames import Footage, Reader, Sample, check_length
from signreel.media.h264 import KEYFRAME_INTERVAL
from signreel.media.pictures import Coding, Pictures
from signreel.sets.columns import Column
from signreel.sets.kinds.motion import MOTION_VIDEO
from signreel.stages.base import FOOTAGE, Reading
from signreel.stages.evaluation import ClipInSet, Evaluation
from signreel.stages.graph import Graph
from signreel.stages.requests import ClipRequest, stored_in_all

# A clip's first frames seldom show signing, so the span starts later. The skip is limited, since skipped frames must
# still be decoded.
_MOST_SKIPPED_FRAMES = 15
_COMPRESSED_SHARE = 0.4  # a shard compresses arrays, such as landmarks, to about this share of their size
# On real signing, a frame of H.264 that is not a keyframe takes about this share of a keyframe's size.
_DELTA_FRAME_SHARE = 0.3
_MOTION_DELTA_FRAME_SHARE = 0.4  # the same share for the video in the `motion` column


@dataclass(frozen=True)
class CostRequest:
    """Asks what a clip would cost, judged by a span of `span_frames` frames. With 0, its frames are only counted."""

    clip: Sequence[ClipRequest]  # the clip's request for each set that lacks it
    span_frames: int
    quality: int  # the picture quality at which the size with H.264 is estimated
    checks_decoding: bool = True  # whether a clip that is only counted has its first frame decoded


@dataclass(frozen=True)
class Cost:
    """Holds a whole clip's number of frames, and the cost of one frame, summed over all the sets that lack the clip."""

    frames: int
    bytes_per_frame: float = 0
    h264_bytes_per_frame: float = 0
    seconds_per_frame: float = 0


def measure_cost(graph: Graph, request: CostRequest) -> Cost:
    """Return what the clip would cost. Users' stages do not run, since they may not work on a part of a clip."""
    reader = _open(graph, request.clip[0])
    frames, _ = reader.extent()
    check_length(frames)
    if not request.span_frames:
        if request.checks_decoding:  # this rejects most files that cannot be decoded
            Footage(Sample(reader, 1)).read_through()
        return Cost(max(frames, 1))

    skipped = min(max(frames - request.span_frames, 0) // 2, _MOST_SKIPPED_FRAMES)
    stopwatch = Stopwatch()
    span = Footage(Sample(reader, request.span_frames, skip=skipped), stopwatch)
    columns = [column for column in graph.columns if _is_built_in(graph, column)]
    clips = [ClipInSet(asked.record, {**(asked.inputs or {}), FOOTAGE: span}) for asked in request.clip]
    with closing(Evaluation(graph, clips, Reading(stopwatch))) as evaluation:
        rows = evaluation.rows(column.name for column in columns)
    span_frames = len(span.times) or request.span_frames
    # Every column is written again, but one that is stored already is copied, and so takes no time to speak of.
    activities = {node.activity for node in graph.to_run(stored_in_all(request.clip))}
    seconds = sum(stopwatch.seconds[activity] for activity in activities)

    frames = max(frames, span_frames)
    size = 0.0
    h264_size = 0.0
    for row in rows:
        for column in columns:
            column_size, column_h264_size = _bytes_per_frame(column, row[column.name], frames, request.quality)
            size += column_size
            h264_size += column_h264_size
    return Cost(frames, size, h264_size, seconds / span_frames)


def _open(graph: Graph, request: ClipRequest) -> Reader:
    clip = ClipInSet(request.record, request.inputs or {})
    with closing(Evaluation(graph, [clip], Reading(Stopwatch()))) as evaluation:
        return evaluation.read(FOOTAGE, clip).reader


def _is_built_in(graph: Graph, column: Column) -> bool:
    return column.name in graph.keys and graph.writer(column.name).is_built_in


def _bytes_per_frame(column: Column, stored: Any, clip_frames: int, quality: int) -> tuple[float, float]:
    """Return a column's bytes per frame in its chosen format, and its bytes per frame with H.264."""
    if not column.per_frame:
        return 0, 0
    size = _array_bytes_per_frame(stored) * _COMPRESSED_SHARE
    h264_size = size
    for pictures in column.pictures(stored):
        as_stored = sum(map(len, pictures.files)) / len(pictures)
        is_video_long_enough = pictures.is_video and len(pictures) >= min(clip_frames, KEYFRAME_INTERVAL)
        if is_video_long_enough or not (pictures.is_video or column.kind.video_dtype):
            as_video = as_stored
        else:
            as_video = _h264_bytes_per_frame(column, pictures, clip_frames, quality)
        size += as_video if pictures.is_video else as_stored
        h264_size += as_video
    return size, h264_size


def _array_bytes_per_frame(stored: Any) -> int:
    """Return the bytes of one frame in all the arrays that a stored value holds."""
    if isinstance(stored, np.ndarray):
        return stored[:1].nbytes
    if isinstance(stored, Mapping):
        return sum(map(_array_bytes_per_frame, stored.values()))
    return 0


def _h264_bytes_per_frame(column: Column, pictures: Pictures, clip_frames: int, quality: int) -> float:
    """Estimate the bytes per frame from one keyframe's size, since a short span has too few other frames to measure."""
    is_motion = column.name == "motion"
    coding = MOTION_VIDEO if is_motion else Coding("h264", quality)
    writer = coding.writer()
    writer.add(pictures.read(0))
    writer.finish([0])
    share = _MOTION_DELTA_FRAME_SHARE if is_motion else _DELTA_FRAME_SHARE
    keyframes = math.ceil(clip_frames / KEYFRAME_INTERVAL)
    return writer.size_bytes * (keyframes + share * (clip_frames - keyframes)) / clip_frames
