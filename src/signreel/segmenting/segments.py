"""Turn a recording's appearances into segments, which are the rows of the table that `segment` writes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from signreel.datasets.record import ClipRecord
from signreel.segmenting.appearances import Appearance, is_same_face
from signreel.segmenting.lag import align_cues
from signreel.segmenting.signing import Interval, find_passages, find_stretches, joined, part_at_pauses, seconds_within
from signreel.vision.boxes import Box, Size, as_box, centre, contains, extent, long_side

_STRAY_SHARE = 0.02  # a box leaves out this share of the sightings' reach on each side, which may be wrong
_CLEARANCE_FACES = 0.7  # a box that is narrowed to leave someone out keeps this far from the middle of their face
_LEAST_SIGNING_IN_CUE = 0.25  # somebody must sign for this share of a cue
_WHOLE_CUE_SHARE = 0.8  # a cue whose segment has less than this share of its signing is counted as shortened
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Segment:
    """A span in which one person signs. Its times are whole milliseconds, and its box is in whole pixels."""

    start: float
    end: float
    person: int  # from 1
    box: tuple[int, int, int, int]
    cue: ClipRecord | None = None


@dataclass(frozen=True)
class _Signer:
    """An appearance in which its person signs."""

    appearance: Appearance
    stretches: list[Interval]
    passages: list[Interval]
    person: int = 0


@dataclass(frozen=True)
class Segmentation:
    """The segments of one recording, in time order, and what was left out."""

    segments: list[Segment]
    too_short: int = 0  # spans of signing that were left out
    lag: float | None = None  # None unless there are cues and the signing gave evidence
    unsigned_cues: int = 0  # cues that were left out
    shortened_cues: int = 0  # cues that lost some of their signing to a cut


@dataclass(frozen=True)
class Recording:
    """All that `segment` has to tell of one recording."""

    record: ClipRecord
    seconds: float
    was_watched: bool  # whether any of it was
    rejection: str | None  # why some or all of it was not
    has_cues: bool
    segmentation: Segmentation
    seen: list[Interval]  # when anyone is in the picture
    signing: list[Interval]  # when anyone signs


class Segmenter:
    """Makes the segments of one recording."""

    def __init__(self, appearances: list[Appearance], frame_size: Size, seconds: float) -> None:
        self._appearances = _ByTime(appearances)
        self._frame_size = frame_size
        self._seconds = seconds
        self._signers = _numbered(_signers_among(appearances))

    @cached_property
    def seen(self) -> list[Interval]:
        """When anyone is in the picture."""
        return joined((appearance.start, appearance.end) for appearance in self._appearances.all)

    @cached_property
    def signing(self) -> list[Interval]:
        """When anyone signs, with even the short pauses left out."""
        return joined(sorted(stretch for signer in self._signers.values() for stretch in signer.stretches))

    def by_pauses(self, shortest: float, longest: float) -> Segmentation:
        """Return each passage as a segment, or as several if it is longer than `longest` seconds."""
        segments = []
        too_short = 0
        for signer in self._signers.values():
            for passage in signer.passages:
                for span in part_at_pauses(signer.appearance, passage, shortest, longest):
                    segment = self._segment(signer, span)
                    if segment.end - segment.start >= max(shortest - _ROUNDING, _ROUNDING):
                        segments.append(segment)
                    else:
                        too_short += 1
        return Segmentation(_in_order(segments), too_short=too_short)

    def by_cues(self, cues: Sequence[ClipRecord], shift: float) -> Segmentation:
        """Return a segment for each cue during which someone signs, once the cues are moved onto the signing."""
        cues = sorted(cues, key=lambda cue: (cue.start, cue.end))
        given_spans = np.array([(cue.start, cue.end) for cue in cues], float)
        alignment = align_cues(given_spans, np.reshape(self.signing, (-1, 2)), self._seconds, shift)
        segments = []
        shortened = 0
        for cue, (start, end) in zip(cues, alignment.spans.tolist(), strict=True):
            signed_seconds = seconds_within(self.signing, start, end)
            if not signed_seconds or signed_seconds < _LEAST_SIGNING_IN_CUE * (end - start):
                continue
            signer = self._busiest_signer(start, end)
            span = max(start, signer.appearance.start), min(end, signer.appearance.end)
            segment = replace(self._segment(signer, span), cue=cue)
            if segment.start < segment.end:
                segments.append(segment)
                shortened += seconds_within(self.signing, *span) < _WHOLE_CUE_SHARE * signed_seconds
        unsigned = len(cues) - len(segments)
        return Segmentation(_in_order(segments), lag=alignment.lag, unsigned_cues=unsigned, shortened_cues=shortened)

    def _busiest_signer(self, start: float, end: float) -> _Signer:
        """Return the signer who signs longest in a span, in which someone does."""
        present = [self._signers[number] for number in self._appearances.during(start, end) if number in self._signers]
        return max(present, key=lambda signer: seconds_within(signer.stretches, start, end))

    def _segment(self, signer: _Signer, span: Interval) -> Segment:
        start, end = span
        return Segment(_on_milliseconds(start), _on_milliseconds(end), signer.person, self._box(signer, span))

    def _box(self, signer: _Signer, span: Interval) -> tuple[int, int, int, int]:
        """Return the box around a signer during a span. It leaves out everyone else's face, where that can be done."""
        sightings = signer.appearance.sightings_in(*span)
        reaches = np.array([sighting.reach for sighting in sightings])
        top_left = np.quantile(reaches[:, :2], _STRAY_SHARE, axis=0).clip(0)
        bottom_right = np.minimum(np.quantile(reaches[:, 2:], 1 - _STRAY_SHARE, axis=0), self._frame_size)
        box = as_box([*top_left, *bottom_right])
        face = _usual_face(signer.appearance, span)
        for number in self._appearances.during(*span):
            other = self._appearances.all[number]
            if other is not signer.appearance:
                box = _without(box, face, _usual_face(other, span))
        left, top, right, bottom = map(round, box)
        return left, top, right, bottom


class _ByTime:
    """Finds the appearances during a span, without going through them all."""

    def __init__(self, appearances: list[Appearance]) -> None:
        self.all = appearances  # in the order of their starts
        self._numbers_by_second = defaultdict[int, list[int]](list)
        for number, appearance in enumerate(appearances):
            for second in range(math.floor(appearance.start), math.ceil(appearance.end)):
                self._numbers_by_second[second].append(number)

    def during(self, start: float, end: float) -> list[int]:
        """Return the numbers of the appearances that overlap a span."""
        seconds = range(math.floor(start), math.ceil(end))
        near = {number for second in seconds for number in self._numbers_by_second.get(second, [])}
        return [number for number in sorted(near) if self.all[number].start < end and start < self.all[number].end]


def _signers_among(appearances: list[Appearance]) -> Iterator[tuple[int, _Signer]]:
    """Yield each appearance that has a passage of signing, with its number."""
    for number, appearance in enumerate(appearances):
        stretches = find_stretches(appearance)
        passages = find_passages(appearance, stretches)
        in_passages = [stretch for stretch in stretches if seconds_within(passages, *stretch)]
        if passages:
            yield number, _Signer(appearance, in_passages, passages)


def _numbered(signers: Iterator[tuple[int, _Signer]]) -> dict[int, _Signer]:
    """Give each signer the number of the person who was last in their place in the picture, or else a new one."""
    latest: dict[int, Appearance] = {}  # by the person's number
    numbered = {}
    for number, signer in signers:
        appearance = signer.appearance
        person = len(latest) + 1
        for earlier_person, earlier in latest.items():
            has_left = earlier.end <= appearance.start
            if has_left and is_same_face(earlier.sightings[-1].face, appearance.sightings[0].face):
                person = earlier_person
                break
        latest[person] = appearance
        numbered[number] = replace(signer, person=person)
    return numbered


def _usual_face(appearance: Appearance, span: Interval) -> Box:
    return as_box(np.median([sighting.face for sighting in appearance.sightings_in(*span)], axis=0))


def _without(box: Box, face: Box, other_face: Box) -> Box:
    """Return `box`, with one side moved in if the middle of `other_face` lies in it and that of `face` can stay."""
    if not contains(box, centre(other_face)):
        return box
    left, top, right, bottom = box
    x, y = centre(other_face)
    gap = _CLEARANCE_FACES * long_side(other_face)
    narrowed = [
        (x + gap, top, right, bottom),
        (left, top, x - gap, bottom),
        (left, y + gap, right, bottom),
        (left, top, right, y - gap),
    ]
    keeping_face = [choice for choice in narrowed if contains(choice, centre(face))]
    return max(keeping_face, key=lambda choice: math.prod(extent(choice)), default=box)


def _on_milliseconds(seconds: float) -> float:
    """Round a time down, so that a span that starts at a frame still has it, and one that ends at a frame has not."""
    return math.floor(seconds * 1000 + _ROUNDING) / 1000


def _in_order(segments: list[Segment]) -> list[Segment]:
    return sorted(segments, key=lambda segment: (segment.start, segment.person))
