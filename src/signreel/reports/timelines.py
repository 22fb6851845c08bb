"""Draw the page of `segment`: a timeline for each recording, with a lane for each person who signs in it."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from signreel import wording
from signreel.datasets.originals import open_original
from signreel.errors import ClipRejected
from signreel.media.frames import Span
from signreel.media.images import encode_image
from signreel.reports import TEMPLATES
from signreel.segmenting.segments import Recording, Segment
from signreel.segmenting.signing import Interval, joined
from signreel.vision.boxes import as_box, size_of, within
from signreel.vision.views import resize

_MOST_PICTURES = 100  # each takes a seek into its recording
_PICTURES_AT_ONCE = 2
_PICTURE_SIDE = 96
_PICTURE_QUALITY = 80
_LANE_PIXELS = 2000  # no gap is drawn in the top lane that is narrower than one of this many


@dataclass
class _Lane:
    """One person's segments."""

    recording: Recording
    segments: list[Segment]
    jpeg: str = ""  # a picture of the person, in base64

    @property
    def seconds(self) -> float:
        return sum(segment.end - segment.start for segment in self.segments)


def _lanes_of(recording: Recording) -> list[_Lane]:
    segments_by_person = defaultdict(list)
    for segment in recording.segmentation.segments:
        segments_by_person[segment.person].append(segment)
    return [_Lane(recording, segments) for _, segments in sorted(segments_by_person.items())]


def _picture(root: str, lane: _Lane) -> str:
    """Return the box of a lane's longest segment, as it is halfway through, or nothing if that cannot be read."""
    segment = max(lane.segments, key=lambda segment: segment.end - segment.start)
    try:
        reader = open_original(root, lane.recording.record.path, Span((segment.start + segment.end) / 2))
        with closing(reader.read()) as frames:
            rgb = next(frames).region(as_box(segment.box))
    except ClipRejected:
        return ""
    small = resize(rgb.copy(), within(size_of(rgb), _PICTURE_SIDE))
    return base64.b64encode(encode_image(small, quality=_PICTURE_QUALITY)).decode()


def _coarse(intervals: list[Interval], seconds: float) -> list[Interval]:
    return joined(intervals, seconds / _LANE_PIXELS)


def _clock(seconds: float) -> str:
    """Return a time as a player shows it, as in 1:05.3 and 2:01:05.3."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    leading = f"{hours}:{minutes:02}" if hours else f"{minutes}"
    return f"{leading}:{tenths / 10:04.1f}"


def timelines_page(name: str, root: str, recordings: Sequence[Recording]) -> bytes:
    """Return the page for the table with this `name`. Only the first people on it are pictured."""
    lanes = [_lanes_of(recording) for recording in recordings]
    pictured = [lane for of_recording in lanes for lane in of_recording][:_MOST_PICTURES]
    with ThreadPoolExecutor(_PICTURES_AT_ONCE) as threads:
        for lane, jpeg in zip(pictured, threads.map(lambda lane: _picture(root, lane), pictured), strict=True):
            lane.jpeg = jpeg
    page = TEMPLATES.get_template("timelines.html.jinja").render(
        name=name,
        timelines=list(zip(recordings, lanes, strict=True)),
        rows=sum(len(recording.segmentation.segments) for recording in recordings),
        coarse=_coarse,
        clock=_clock,
        wording=wording,
    )
    return page.encode(errors="replace")
