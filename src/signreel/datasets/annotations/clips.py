"""Makes a clip of each annotation on the chosen tiers, and says what it had to leave out."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from signreel import storage
from signreel.datasets.annotations.document import Annotation, Document, one_line
from signreel.datasets.annotations.elan import read_elan
from signreel.datasets.annotations.subtitles import read_subtitles
from signreel.datasets.annotations.videos import Unsure, Videos, matches
from signreel.datasets.download import Download
from signreel.datasets.folder import files_below, read_folder
from signreel.datasets.record import ClipRecord, Corpus, as_extra, composed, number_repeats, printable, span_id
from signreel.errors import UsageError
from signreel.wording import counted, some

ANNOTATION_EXTENSIONS = (".eaf", ".srt", ".vtt")

_UNNAMED_TIER = "subtitles"
_MOST_TIERS_SHOWN = 40
_EXAMPLE_LENGTH = 24


def is_annotation(location: str) -> bool:
    return location.lower().endswith(ANNOTATION_EXTENSIONS)


def is_elan(location: str) -> bool:
    return location.lower().endswith(".eaf")


def read_document(location: str) -> Document:
    try:
        return read_elan(location) if is_elan(location) else read_subtitles(location)
    except (PermissionError, FileNotFoundError) as error:
        raise UsageError(f"{location} cannot be opened ({error.strerror})") from error


def as_clips(
    recording: ClipRecord, annotations: Iterable[Annotation], origin: float = 0, tier: str = ""
) -> Iterator[ClipRecord]:
    """`origin` is the time in the recording at which the annotations' clock starts."""
    suffix = f"#{one_line(tier)}" if tier else ""  # an id that ended in a space could not be written in a table
    for start, end, text, signer, extra in annotations:
        start, end = round(start + origin, 6), round(end + origin, 6)
        clip_id, more = span_id(recording.id, start, end), {**extra, "tier": tier} if tier else extra
        its = recording.path, recording.stamp, signer, as_extra(more), start, end
        yield ClipRecord(clip_id + suffix, recording.split, text, *its)


def untimed_note(counts: Counter[str]) -> list[str]:
    """`counts` are by file."""
    files = some(posixpath.basename(file) for file in +counts)
    return [f"left out {counted(counts.total(), 'annotation')} with no usable times, in {files}"] * bool(+counts)


class _Reader:
    def __init__(self, videos: Videos, choices: Sequence[str], only: ClipRecord | None, *, is_pair: bool) -> None:
        """With `only`, SOURCE is that video. If it `is_pair`ed with one file, their names need not agree."""
        self._videos, self._choices, self._only, self._is_pair = videos, choices, only, is_pair
        self.clips: list[ClipRecord] = []
        self.counts, self._examples = Counter[str](), dict[str, list[str]]()  # by tier
        self.untimed, self.without_tier = Counter[str](), list[str]()  # by file
        self.used_choices, self.must_choose = set[str](), False
        self.other_tiers: dict[str, None] = {}  # those of the files in which none was chosen
        self._elan_tiers = set[str]()
        self._subtitles: dict[str, dict[str, tuple[str, int]]] = defaultdict(dict)  # by video and tier: file and hash

    def listing(self) -> str:
        def shown(tier: str) -> str:
            examples = (text[:_EXAMPLE_LENGTH] + "..." * (len(text) > _EXAMPLE_LENGTH) for text in self._examples[tier])
            return f"{tier!r} ({self.counts[tier]:,}, such as {some(examples)})"

        more = len(self.counts) - _MOST_TIERS_SHOWN
        return "; ".join(map(shown, list(self.counts)[:_MOST_TIERS_SHOWN])) + f"; and {more:,} more" * (more > 0)

    def _chosen(self, all_tiers: dict[str, list[Annotation]], location: str) -> dict[str, str]:
        """The tiers to take, each with the pattern that the user gave for its video, if any."""
        tiers, chosen = {tier: its for tier, its in all_tiers.items() if its}, dict[str, str]()
        for tier, annotations in tiers.items():
            self.counts[tier] += len(annotations)
            self._examples.setdefault(tier, list(dict.fromkeys(each.text for each in annotations[:20]))[:2])
        self._elan_tiers.update(tiers if is_elan(location) else ())  # subtitles' languages have many spellings
        self.must_choose |= len(self._elan_tiers) > 1 and not self._choices
        for choice in () if self.must_choose else self._choices or ["*"]:
            pattern, _, camera = (choice, "", "") if choice in tiers else choice.partition("=")
            for tier in (tier for tier in tiers if matches(pattern, tier)):
                chosen[tier] = chosen.get(tier) or camera
                self.used_choices.add(choice)
        if not chosen:
            self.without_tier.append(printable(posixpath.basename(location)))
            self.other_tiers.update(dict.fromkeys(tiers))
        return chosen

    def _recording(self, path: str, location: str, *, may_be_renamed: bool = True) -> ClipRecord | None:
        if self._only:
            return self._only if self._videos.has(path) or (self._is_pair and may_be_renamed) else None
        return self._videos.find(path, location)

    def _elan_clips(self, location: str, document: Document) -> Iterator[ClipRecord]:
        chosen, videos = self._chosen(document.tiers, location), self._videos
        is_chosen = bool(self._only) and len({document.tiers[tier][0].signer for tier in chosen}) == 1
        own, is_present = posixpath.splitext(posixpath.basename(location))[0], any(map(videos.has, document.videos))
        for tier, camera in chosen.items():
            path = videos.of_tier(document, tier, location, camera or document.cameras.get(tier), is_chosen=is_chosen)
            is_renamed = not is_present and (is_chosen or len(document.videos) < 2)
            name = own if is_renamed and len(document.videos) < 2 and videos.has(own) else path
            if recording := self._recording(name, location, may_be_renamed=is_renamed):
                self.untimed[location] += document.untimed[tier]
                yield from as_clips(recording, document.tiers[tier], document.videos.get(path, 0), tier)

    def _subtitle_clips(self, location: str, document: Document) -> Iterator[ClipRecord]:
        name, language = self._videos.split_language(location)
        tier, cues = composed(printable(language)) or _UNNAMED_TIER, document.tiers[""]
        if self._chosen({tier: cues}, location) and (recording := self._recording(name, location)):
            held, content = self._subtitles[recording.path], hash(tuple(cue[:3] for cue in cues))
            other, its_content = held.setdefault(tier, (location, content))
            self.must_choose |= len(held) > 1 and not self._choices
            if its_content != content:
                raise Unsure(f"{other} and {location} are both subtitles of {recording.path}; give only one of them")
            self.untimed[location] += document.untimed[""]
            yield from as_clips(recording, cues if other == location else (), tier=tier if language else "")

    def add(self, location: str, document: Document) -> None:
        """All of a file's clips, or none."""
        self.clips += list((self._elan_clips if is_elan(location) else self._subtitle_clips)(location, document))


def _without_twins(clips: list[ClipRecord]) -> tuple[list[ClipRecord], list[str]]:
    """A two-handed sign stands on the tiers of both hands."""
    unique: dict[object, ClipRecord] = {}
    for clip in clips:
        unique.setdefault((clip.path, clip.start, clip.end, clip.label, clip.signer), clip)
    twins = len(clips) - len(unique)
    note = f"left out {counted(twins, 'annotation')} with the same span, text and signer as another"
    return list(unique.values()), [note] * bool(twins)


def annotation_files(download: Download) -> list[str]:
    if not download.options.annotations:
        return [download.source] if is_annotation(download.source) and not download.entry.is_folder else []
    ((location, entry),) = storage.located(download.options.annotations, "--annotations")
    files = list(filter(is_annotation, files_below(location) if entry.is_folder else [location]))
    if not files:
        raise UsageError(f"--annotations {location} {'holds' if entry.is_folder else 'is'} no .eaf, .srt or .vtt file")
    return files


def read_annotated(
    download: Download,
    files: Sequence[str],
    read: Callable[[str], Document] = read_document,
    default_tiers: Sequence[str] = (),
) -> Corpus:
    """A file that cannot be read gets a note, and the others go on."""
    is_one_video = not download.entry.is_folder and not is_annotation(download.source)
    footage = read_folder(download if is_one_video else download.of_media())
    choices, only = storage.listed(download.options.tier) or default_tiers, footage.clips[0] if is_one_video else None
    reader = _Reader(Videos(footage.root, footage.clips), choices, only, is_pair=len(files) == 1)
    faults, questions = list[str](), list[Unsure]()
    for location in files:
        try:
            reader.add(location, read(location))
        except Unsure as question:
            questions.append(question)
        except UsageError as fault:
            faults.append(printable(str(fault)))
    if reader.must_choose:
        raise UsageError(
            f"there are several tiers; choose with --tier, which may repeat and hold *: {reader.listing()}"
        )
    if reader.counts and (unused := [c for c in storage.listed(download.options.tier) if c not in reader.used_choices]):
        raise UsageError(f"--tier {unused[0]!r} matches no tier with annotations; there are {reader.listing()}")
    if questions:
        raise questions[0]
    if not reader.clips:
        cause = faults[0] if faults else f"{some(files)} hold no annotation with text for a video of SOURCE"
        raise UsageError(cause + f" ({counted(len(faults) - 1, 'more file')} cannot be read)" * (len(faults) > 1))
    clips, notes = _without_twins(reader.clips)
    notes = [f"left out: {fault}" for fault in faults] + untimed_note(reader.untimed) + notes
    if bare := reader.without_tier:
        others = f"; add --tier for their tiers {some(reader.other_tiers, 6)}" if reader.other_tiers else ""
        notes.append(f"{counted(len(bare), 'file')} had no annotation to take: {some(bare)}{others}")
    used = {clip.path for clip in clips}
    if unused := [printable(each.path) for each in footage.clips if each.path not in used]:
        notes.append(f"{counted(len(unused), 'video')} had no annotations: {some(unused)}")
    passed_over = Counter({kind: n for kind, n in footage.passed_over.items() if kind not in ANNOTATION_EXTENSIONS})
    return replace(footage, clips=number_repeats(clips), notes=notes, passed_over=passed_over)
