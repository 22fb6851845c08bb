"""Make a clip of each annotation on the chosen tiers of ELAN and subtitle files, and say what had to be left out.

A tier is a named layer of annotations, such as the glosses. For subtitles, each language counts as a tier. SOURCE is
what the user gave the command: a folder of videos, one video, or one annotation file.
"""

import errno
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from signreel import storage
from signreel.datasets.annotations.document import ONLY_TIER, Annotation, Document, file_stem, one_line
from signreel.datasets.annotations.elan import read_elan
from signreel.datasets.annotations.elan_boxes import PERSON_TYPE
from signreel.datasets.annotations.overlaps import annotate, tiers_beside
from signreel.datasets.annotations.subtitles import read_subtitles
from signreel.datasets.annotations.tiers import TierChooser
from signreel.datasets.annotations.videos import UserMustChoose, Videos, path_for_camera
from signreel.datasets.archives import as_unpacked
from signreel.datasets.download import Download
from signreel.datasets.folder import files_below, read_folder
from signreel.datasets.record import ClipRecord, Corpus, as_extra, composed, printable, span_id, suffix_repeated_ids
from signreel.datasets.spans import TIME_DIGITS
from signreel.errors import UsageError
from signreel.wording import counted, some

ANNOTATION_EXTENSIONS = (".eaf", ".srt", ".vtt")

SUBTITLES_TIER = "subtitles"  # the tier's name for a subtitle file whose file name has no language
_MOST_FAULTS_SHOWN = 5  # of those in single annotations


def is_annotation(location: str) -> bool:
    """Say whether a file is named as an ELAN file or as subtitles."""
    return location.lower().endswith(ANNOTATION_EXTENSIONS)


def is_elan(location: str) -> bool:
    """Say whether a file is named as an ELAN file."""
    return location.lower().endswith(".eaf")


def annotation_files(download: Download) -> list[str]:
    """Return the files that `--annotations` names, or else SOURCE if that is an annotation file, or else nothing."""
    if not download.options.annotations:
        is_annotation_file = is_annotation(download.source) and not download.entry.is_folder
        return [download.source] if is_annotation_file else []
    location, entry = as_unpacked(storage.locate(download.options.annotations, follow_last_link=False), "--annotations")
    candidates = files_below(location) if entry.is_folder else [location]
    files = list(filter(is_annotation, candidates))
    if not files:
        raise UsageError(f"--annotations {location} {'holds' if entry.is_folder else 'is'} no .eaf, .srt or .vtt file")
    return files


def read_document(location: str) -> Document:
    """Read an ELAN file or subtitles, as the file's name says. Raise UsageError if the file cannot be read."""
    try:
        return read_elan(location) if is_elan(location) else read_subtitles(location)
    except (PermissionError, FileNotFoundError) as error:
        # The errors of archives and object stores may have no `strerror`.
        usual_code = errno.ENOENT if isinstance(error, FileNotFoundError) else errno.EACCES
        cause = error.strerror or os.strerror(usual_code)
        raise UsageError(f"{location} cannot be opened ({cause})") from error


def read_annotated(
    download: Download,
    files: Sequence[str],
    read: Callable[[str], Document] = read_document,
    default_tiers: Sequence[str] = (),
) -> Corpus:
    """List the clips that the annotation `files` mark in the videos of SOURCE.

    A file that cannot be read gets a note, and the others are still read. A published corpus may pass its own `read`
    function, and `default_tiers` to use when the user gives no `--tier`.
    """
    is_one_video = not download.entry.is_folder and not is_annotation(download.source)
    footage = read_folder(download if is_one_video else download.of_media())
    chooser = TierChooser(storage.listed(download.options.tier), default_tiers)
    cutter = _ClipCutter(footage, chooser, download.options.pad, is_one_video=is_one_video, is_one_file=len(files) == 1)
    clips = []
    faults = []
    ambiguities = []
    for location in files:
        try:
            clips += cutter.clips_of(location, read(location))
        except UserMustChoose as ambiguity:
            ambiguities.append(ambiguity)
        except UsageError as fault:
            faults.append(printable(str(fault)))
    # Only now is it known which tiers have text in no file, so those that the user wants need a second reading.
    if textless_tiers := chooser.named_textless_tiers():
        return read_annotated(download, files, partial(_read_with_textless, read, textless_tiers), default_tiers)
    chooser.check_choices()
    if ambiguities:
        raise ambiguities[0]
    if not clips:
        raise _no_clips(files, faults or cutter.faults[:1], chooser.advice_on_textless_tiers())

    cutter.annotate_cues()
    unique_clips = _without_duplicates(clips)
    notes = [f"left out: {fault}" for fault in faults]
    notes += untimed_notes(cutter.untimed_by_file)
    notes += cutter.notes_on_boxes()
    if repeat_count := len(clips) - len(unique_clips):
        notes.append(f"left out {counted(repeat_count, 'annotation')} with the same span, text and signer as another")
    notes += chooser.notes()
    notes += _notes_on_unused_videos(footage.clips, unique_clips)
    passed_over = footage.passed_over.copy()
    for extension in ANNOTATION_EXTENSIONS:
        del passed_over[extension]
    return replace(footage, clips=suffix_repeated_ids(unique_clips), notes=notes, passed_over=passed_over)


def _read_with_textless(read: Callable[[str], Document], tiers: Collection[str], location: str) -> Document:
    """Read a file, and let the annotations of the given `tiers` count although they have no text."""
    document = read(location)
    for tier in document.textless.keys() & tiers:
        document.tiers[tier] = document.textless.pop(tier)
    return document


def as_clips(
    recording: ClipRecord, annotations: Iterable[Annotation], origin: float = 0, tier: str = ""
) -> Iterator[ClipRecord]:
    """Yield a clip of `recording` for each annotation. A `tier` is named in the clips' ids and in their `extra`.

    `origin` is the time in the recording, in seconds, at which the annotations' clock starts.
    """
    id_suffix = f"#{one_line(tier)}" if tier else ""  # an id that ended in a space could not be written in a table
    for annotation in annotations:
        start = round(annotation.start + origin, TIME_DIGITS)
        end = round(annotation.end + origin, TIME_DIGITS)
        extra = {**annotation.extra, "tier": tier} if tier else annotation.extra
        yield ClipRecord(
            id=span_id(recording.id, start, end) + id_suffix,
            split=recording.split,
            label=annotation.text,
            path=recording.path,
            stamp=recording.stamp,
            signer=annotation.signer,
            extra=as_extra(extra),
            start=start,
            end=end,
            box=annotation.box,
        )


def untimed_notes(untimed_by_file: Counter[str]) -> list[str]:
    """Return a note for the summary if any file had annotations whose times could not be used."""
    names = [posixpath.basename(file) for file, count in untimed_by_file.items() if count]
    if not names:
        return []
    return [f"left out {counted(untimed_by_file.total(), 'annotation')} with no usable times, in {some(names)}"]


class _SubtitleFile(NamedTuple):
    """The first subtitle file for each video and language is remembered in this form."""

    location: str
    cues_hash: int  # a later file with the same hash is a copy


class _ClipCutter:
    """A cutter makes the clips of one annotation file after another, from the recordings below SOURCE."""

    def __init__(
        self, footage: Corpus, chooser: TierChooser, pad: float, *, is_one_video: bool, is_one_file: bool
    ) -> None:
        """Index the `footage`. If the user gave one video and one annotation file, their names need not match."""
        self.untimed_by_file = Counter[str]()  # how many annotations on the chosen tiers had no usable times
        self.faults: list[str] = []  # one for each annotation on the chosen tiers that has a fault
        self._borrowed_boxes_by_file = Counter[str]()
        self._videos = Videos(footage.root, footage.clips)
        self._source_video = footage.clips[0] if is_one_video else None
        self._is_one_file = is_one_file
        self._chooser = chooser
        self._pad = pad
        self._cues = defaultdict[str, dict[str, list[Annotation]]](dict)  # by the video's path, and by language
        self._clips_of_cues = defaultdict[str, list[ClipRecord]](list)  # by the video's path
        self._elan_tiers = set[str]()
        self._subtitle_files = defaultdict[str, dict[str, _SubtitleFile]](dict)  # by the video's path, and by tier

    def clips_of(self, location: str, document: Document) -> list[ClipRecord]:
        """Return the clips of the annotation file at `location`. Raise UsageError if their video is ambiguous."""
        if is_elan(location):
            return self._elan_clips(location, document)
        return self._subtitle_clips(location, document)

    def annotate_cues(self) -> None:
        """Give the clips of subtitles their annotations, in every language. Call this once all the files are read."""
        for path, clips in self._clips_of_cues.items():
            annotate(clips, self._cues[path], self._pad)

    def notes_on_boxes(self) -> list[str]:
        """Return notes for the summary if any annotations had a mistyped box, or none."""
        notes = [f"left out: {fault}" for fault in self.faults[:_MOST_FAULTS_SHOWN]]
        if unshown_count := len(self.faults) - len(notes):
            notes.append(f"left out {counted(unshown_count, 'more annotation')} with a mistyped box")
        if borrowed_count := self._borrowed_boxes_by_file.total():
            files = some(map(posixpath.basename, self._borrowed_boxes_by_file))
            notes.append(f"{counted(borrowed_count, 'annotation')} with no box got the nearest on its tier, in {files}")
        return notes

    def _elan_clips(self, location: str, document: Document) -> list[ClipRecord]:
        """Return the clips on the chosen tiers of an ELAN file, each in the video that shows its tier."""
        # The tiers that `segment` wrote belong together, so the user need not choose among them.
        filled_tiers = [tier for tier, annotations in document.tiers.items() if annotations]
        self._elan_tiers.update(PERSON_TYPE if tier in document.people else tier for tier in filled_tiers)
        self._chooser.note_alternatives(len(self._elan_tiers))
        self._chooser.note_textless(document.textless)
        cameras_by_tier = self._chooser.choose(document.tiers, location)

        signers = {document.tiers[tier][0].signer for tier in cameras_by_tier}
        source_shows_tier = self._source_video is not None and len(signers) == 1
        # If none of the file's videos is there, its video may have been renamed since, often to the file's own name.
        lacks_videos = not any(map(self._videos.has, document.videos))
        names_several_videos = len(document.videos) > 1
        may_be_renamed = lacks_videos and (source_shows_tier or not names_several_videos)
        is_named_like_file = lacks_videos and not names_several_videos and self._videos.has(file_stem(location))

        clips: list[ClipRecord] = []
        for tier, given_camera in cameras_by_tier.items():
            if camera := given_camera or document.cameras.get(tier):
                path = path_for_camera(document, camera, location)
            else:
                path = self._videos.path_for_tier(document, tier, location, source_shows_tier=source_shows_tier)
            name = file_stem(location) if is_named_like_file else path
            if recording := self._recording(name, location, may_be_renamed=may_be_renamed):
                self.untimed_by_file[location] += document.untimed[tier]
                annotations = self._faultless(document.tiers[tier], tier, location)
                origin = document.videos.get(path, 0)
                tier_clips = list(as_clips(recording, annotations, origin, tier))
                annotate(tier_clips, tiers_beside(document, tier), self._pad, origin)
                clips += tier_clips
        return clips

    def _faultless(self, annotations: Iterable[Annotation], tier: str, location: str) -> Iterator[Annotation]:
        """Yield the annotations that have no fault, and remember what the summary has to say about them all."""
        for annotation in annotations:
            if annotation.fault:
                place = f"the annotation at {annotation.start:.10g} s on the tier {tier!r} of {printable(location)}"
                self.faults.append(f"{place}: {annotation.fault}")
                continue
            if annotation.borrows_box:
                self._borrowed_boxes_by_file[location] += 1
            yield annotation

    def _subtitle_clips(self, location: str, document: Document) -> list[ClipRecord]:
        """Return a clip for each cue of a subtitle file, or none if its language is not chosen or it is a copy."""
        name, language = self._videos.split_language(location)
        tier = composed(printable(language)) or SUBTITLES_TIER
        cues = document.tiers[ONLY_TIER]
        if not self._chooser.choose({tier: cues}, location):
            with suppress(UsageError):  # it is no fault if the video of a file that was not chosen is in doubt
                if recording := self._recording(name, location, may_be_renamed=False):
                    self._cues[recording.path].setdefault(tier, cues)
            return []
        recording = self._recording(name, location, may_be_renamed=True)
        if recording is None:
            return []

        # Different videos may spell one language differently, as en and en-GB. So the user has to choose a tier only if
        # a single video has several.
        files_by_tier = self._subtitle_files[recording.path]
        cues_hash = hash(tuple((cue.start, cue.end, cue.text) for cue in cues))
        first = files_by_tier.setdefault(tier, _SubtitleFile(location, cues_hash))
        self._chooser.note_alternatives(len(files_by_tier))
        if first.cues_hash != cues_hash:
            raise UserMustChoose(
                f"{first.location} and {location} are both subtitles of {recording.path}; give only one of them"
            )
        self.untimed_by_file[location] += document.untimed[ONLY_TIER]
        is_copy = first.location != location
        if is_copy:
            return []
        clips = list(as_clips(recording, cues, tier=tier if language else ""))
        self._cues[recording.path][tier] = cues
        self._clips_of_cues[recording.path] += clips
        return clips

    def _recording(self, path: str, location: str, *, may_be_renamed: bool) -> ClipRecord | None:
        """Return the recording that the file at `location` means by `path`, or None if SOURCE is another video."""
        if self._source_video is None:
            return self._videos.find(path, location)
        if self._videos.has(path) or (self._is_one_file and may_be_renamed):
            return self._source_video
        return None


def _no_clips(files: Sequence[str], faults: Sequence[str], advice: str) -> UsageError:
    """Return the error for annotation files that gave no clip, which names the first of their `faults`, if any."""
    if not faults:
        return UsageError(f"{some(files)} hold no annotation with text for a video of SOURCE{advice}")
    if len(faults) == 1:
        return UsageError(faults[0])
    return UsageError(f"{faults[0]} ({counted(len(faults) - 1, 'more file')} cannot be read)")


def _without_duplicates(clips: list[ClipRecord]) -> list[ClipRecord]:
    """Keep only the first of any clips with the same span, text, signer and box, as a sign on both hands' tiers."""
    unique_clips: dict[object, ClipRecord] = {}
    for clip in clips:
        unique_clips.setdefault((clip.path, clip.start, clip.end, clip.label, clip.signer, clip.box), clip)
    return list(unique_clips.values())


def _notes_on_unused_videos(recordings: list[ClipRecord], clips: list[ClipRecord]) -> list[str]:
    """Return a note for the summary if any of the recordings has no clip."""
    used_paths = {clip.path for clip in clips}
    unused = [printable(recording.path) for recording in recordings if recording.path not in used_paths]
    return [f"{counted(len(unused), 'video')} had no annotations: {some(unused)}"] if unused else []
