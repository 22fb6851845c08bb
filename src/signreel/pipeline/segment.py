"""`signreel segment` finds the spans of raw video in which one person signs, and writes a table for `prepare`."""

import os
import posixpath
import shlex
from collections import defaultdict
from dataclasses import dataclass

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord, are_landmark_files, printable
from signreel.errors import Shortfall, UsageError
from signreel.options import SegmentOptions, SourceOptions
from signreel.pipeline.segment_files import SegmentFiles
from signreel.pipeline.watching import Watched, Watcher
from signreel.reports.timelines import timelines_page
from signreel.segmenting.appearances import find_appearances
from signreel.segmenting.segments import Recording, Segmenter
from signreel.sets.ownership import locked
from signreel.transforms.engine import Engine
from signreel.wording import as_lines, counted, duration, some

_MOST_LINES = 5  # of lags, and of rejects


@dataclass(frozen=True)
class Segmented:
    """Says what `segment` found. `table` is a SOURCE for `prepare`."""

    table: str
    page: str
    recordings: int
    seconds: float  # of all the recordings
    rows: int
    kept_seconds: float  # of all the rows
    lags: dict[str, float | None]  # by the id of each recording that has cues; None where there was no evidence
    rejects: dict[str, str]  # the reason, by the recording's id
    notes: list[str]

    def __str__(self) -> str:
        lines = [("videos", f"{self.recordings:,}, lasting {duration(self.seconds)}")]
        rows = f"{self.rows:,}, lasting {duration(self.kept_seconds)}" if self.rows else "none; nobody was seen to sign"
        lines.append(("rows", rows))
        lines += _listed("lag", [f"{name}: {_lag_text(lag)}" for name, lag in self.lags.items()])
        lines += _listed("rejected", [f"{name}: {reason}" for name, reason in self.rejects.items()])
        lines += [("note", note) for note in self.notes]
        lines += [("table", self.table), ("page", self.page)]
        if self.rows:
            lines.append(("next", f"signreel prepare {shlex.quote(self.table)} OUT"))
        return as_lines(lines)

    __repr__ = __str__  # for notebooks


def _lag_text(lag: float | None) -> str:
    if lag is None:
        return "the signing gives no evidence, so the cues keep their times, apart from any --shift"
    return f"{lag:+.1f} s"


def _listed(heading: str, texts: list[str]) -> list[tuple[str, str]]:
    shown = texts[:_MOST_LINES]
    if len(texts) > _MOST_LINES:
        shown.append(f"and {len(texts) - _MOST_LINES:,} more, which the page has")
    return [("" if number else heading, text) for number, text in enumerate(shown)]


@command(SegmentOptions)
def segment(options: SegmentOptions) -> Segmented:
    """Find the spans of `videos` in which one person signs, and write them to `table`, which `prepare` reads.

    With `annotations`, each cue becomes a row, moved onto the signing. A page of timelines is written beside the table.
    """
    files = SegmentFiles(options.table)
    files.check_can_replace(overwrite=options.overwrite)
    elan = _elan_folder(options)
    source = _Source.of(options)
    engine = Engine.of(options)
    engine.refuse_beam_dry_run()
    engine.check_can_work_in([source.root, files.work_folder])

    with locked(files.work_folder):
        watcher = Watcher(source.root, source.recordings, files.work_folder)
        all_watched = watcher.watch(engine, options.models)
        recordings = [_segmented(watched, source.cues.get(watched.recording.path), options) for watched in all_watched]
        rejects = {found.record.id: found.rejection for found in recordings if found.rejection}
        if not any(recording.was_watched for recording in recordings):
            name, reason = next(iter(rejects.items()))
            raise Shortfall(f"no video could be read; the first is {name} ({reason})", summary=None)

        page = timelines_page(posixpath.basename(files.table), source.root, recordings)
        files.check_can_replace(overwrite=options.overwrite)  # again, since a person may have edited it meanwhile
        edited = files.write(source.root, recordings, page, elan)
        watcher.delete_stale_answers()

    segments = [segment for recording in recordings for segment in recording.segmentation.segments]
    return Segmented(
        table=os.fspath(options.table),
        page=files.page,
        recordings=len(recordings),
        seconds=sum(recording.seconds for recording in recordings),
        rows=len(segments),
        kept_seconds=sum(segment.end - segment.start for segment in segments),
        lags={found.record.id: found.segmentation.lag for found in recordings if found.has_cues and found.was_watched},
        rejects=rejects,
        notes=source.notes + _notes(recordings, edited, options),
    )


def _elan_folder(options: SegmentOptions) -> str | None:
    if not options.elan:
        return None
    folder = storage.locate(options.elan)
    entry = storage.find(folder)
    if entry and not entry.is_folder:
        raise UsageError(f"--elan {folder} is a file; give a folder")
    return folder


@dataclass(frozen=True)
class _Source:
    """The recordings to watch, and their cues by the recording's path. With cues, a recording with none is left out."""

    root: str
    recordings: list[ClipRecord]
    cues: dict[str, list[ClipRecord]]
    notes: list[str]

    @classmethod
    def of(cls, options: SegmentOptions) -> "_Source":
        videos = read_corpus(options.videos, SourceOptions(corpus="folder"))
        if are_landmark_files(videos.clips):
            raise UsageError("VIDEOS has landmark files, and segment needs the pictures")
        if not options.annotations:
            return cls(videos.root, videos.clips, {}, [])
        reading = SourceOptions(corpus="annotations", annotations=options.annotations, tier=options.tier)
        annotated = read_corpus(options.videos, reading)
        cues = defaultdict(list)
        for cue in annotated.clips:
            cues[cue.path].append(cue)
        recordings = [recording for recording in videos.clips if recording.path in cues]
        notes = list(annotated.notes)
        if missing := sorted(cues.keys() - {recording.path for recording in recordings}):
            notes.append(
                f"left out the cues of {counted(len(missing), 'missing video')}: {some(map(printable, missing))}"
            )
        return cls(videos.root, recordings, cues, notes)


def _segmented(watched: Watched, cues: list[ClipRecord] | None, options: SegmentOptions) -> Recording:
    frame_size = watched.observed[0].frame_size if watched.observed else (0, 0)
    segmenter = Segmenter(find_appearances(watched.observed, watched.seconds), frame_size, watched.seconds)
    if cues and watched.observed:
        segmentation = segmenter.by_cues(cues, options.shift)
    else:
        segmentation = segmenter.by_pauses(options.min_seconds, options.max_seconds)
    return Recording(
        record=watched.recording,
        seconds=watched.seconds,
        was_watched=bool(watched.observed),
        rejection=watched.rejection,
        has_cues=bool(cues),
        segmentation=segmentation,
        seen=segmenter.seen,
        signing=segmenter.signing,
    )


def _notes(recordings: list[Recording], edited: list[str], options: SegmentOptions) -> list[str]:
    """Return the summary's notes on what was left out."""
    segmentations = [recording.segmentation for recording in recordings]
    notes = []
    if too_short := sum(found.too_short for found in segmentations):
        notes.append(f"left out {counted(too_short, 'span')} of signing under --min-seconds {options.min_seconds:g}")
    if unsigned := sum(found.unsigned_cues for found in segmentations):
        notes.append(f"left out {counted(unsigned, 'cue')} during which nobody signs")
    if shortened := sum(found.shortened_cues for found in segmentations):
        notes.append(
            f"shortened {counted(shortened, 'cue')} at a cut, so some of the text may not be signed in the row"
        )
    if edited:
        names = some(map(posixpath.basename, edited))
        notes.append(f"left {counted(len(edited), 'ELAN file')} alone that segment did not write as it is: {names}")
    return notes
