"""Write a set's report.html: one self-contained page, whose size does not grow with the set.

The page has each split's statistics, the labels' counts, the leaks (footage or signers that splits share), the rejected
clips, and pictures of a few doubtful clips and a few ordinary ones. A clip is doubtful if it has a "doubt", which is a
warning that it may be wrong. report.html.jinja lays the page out.

The clips are in Parquet files, called shards. Each shard's footer has an index, with an entry for each of its clips.
"""

import base64
import posixpath
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from zlib import crc32

import numpy as np

from signreel import storage, wording
from signreel.arguments import command
from signreel.auditing.record import Verdict
from signreel.media.images import encode_image
from signreel.options import ReportOptions
from signreel.reports import TEMPLATES
from signreel.reports.doubts import DOUBT_TEXT
from signreel.reports.pictures import COLOURS, clip_picture, matte_picture
from signreel.sets.fates import Lost, read_lost, rejected
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.leaks import Leaks, unlearnable_labels
from signreel.sets.loading import Clip, Clips
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.run_record import RUN_RECORD, read_run_record
from signreel.sets.shards import Entry, ShardIndex, read_index
from signreel.storage.records import read_cached, write_record

MOST_PICTURES = 12  # the page pictures at most this many doubtful clips, and at most this many ordinary ones
MOST_ROWS = 100  # each table shows at most this many rows

_ENOUGH_CANDIDATES = 10_000  # of one group; keeping a million would take 160 MB
_HISTOGRAM_BARS = 24
_MOST_TUBE_SCORES = 4  # a caption gives the scores of at most this many tubes, which are faces tracked through a clip
_PICTURE_QUALITY = 80
_PICTURE_CACHE = "pictures.json"
_PICTURED_COLUMNS = ("frames", "motion", "tubes", "view_box", "landmarks", "crops")
_CLIPS_DRAWN_AT_ONCE = 2  # decoding releases the GIL, but one clip may take a gigabyte


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A clip that may be pictured."""

    position_in_set: int
    index: ShardIndex
    position_in_shard: int

    @property
    def entry(self) -> Entry:
        """What the shard's footer says of the clip."""
        return self.index.entries[self.position_in_shard]

    @property
    def signer(self) -> str:
        """The clip's signer. A clip that has none gives its recording, since one recording mostly shows one signer."""
        return self.entry.signer or self.entry.excerpt.recording

    @property
    def key(self) -> str:
        """A key that changes when anything in the clip's picture may have changed."""
        return self.index.row_key(self.position_in_shard, _PICTURED_COLUMNS)


@dataclass(frozen=True)
class _Picture:
    """A clip's picture, with those facts for its caption that the shard's footer lacks. It is cached as JSON."""

    jpeg: str  # in base64
    width: int
    height: int
    original_size: str
    face_origin: str | None
    scores: list[float]  # for each tracked face, how much that person seems to sign; the signer's comes first
    scene: str | None  # the name of the new background, if the clip's background was swapped


@dataclass(frozen=True)
class _Lengths:
    """How long one split's clips are, in frames."""

    least: int
    median: float
    most: int
    bars: list[float]  # a histogram, in which the tallest bar is 1
    axis_end: int  # where the histogram ends, which is the same for all splits


@dataclass(frozen=True)
class _Labels:
    """How many clips have each label."""

    clips: Counter[str]
    clips_by_split: Counter[tuple[str, str]]  # by label and split
    unlabelled: int

    @classmethod
    def of(cls, entries: list[Entry]) -> "_Labels":
        labelled = [entry for entry in entries if entry.label]
        return cls(
            clips=Counter(entry.label for entry in labelled),
            clips_by_split=Counter((entry.label, entry.split) for entry in labelled),
            unlabelled=len(entries) - len(labelled),
        )

    @property
    def lone(self) -> int:
        """How many labels have only one clip."""
        return sum(count == 1 for count in self.clips.values())


class _Census:
    """What the page needs to know of all a set's clips. It is read from the shards' footers, with no decoding.

    Candidates for the pictures are kept in groups, so that every split and every kind of doubt can be represented.
    Those whose keys are `preferred` rank first.
    """

    def __init__(self, indexes: Iterable[ShardIndex], preferred: Collection[str]) -> None:
        self._preferred = preferred
        self.entries: list[Entry] = []
        self.lengths_by_split: defaultdict[str, list[int]] = defaultdict(list)
        # Each array counts frames: [left hand found, right found, left raised but missed, right raised but missed].
        self.hand_frames_by_split: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        self.plain_by_split: defaultdict[str, list[_Candidate]] = defaultdict(list)
        self.doubtful_by_doubt: defaultdict[str, list[_Candidate]] = defaultdict(list)

        for index in indexes:
            self._add_shard(index)

    def _add_shard(self, index: ShardIndex) -> None:
        first_position = len(self.entries)
        self.entries += index.entries
        for position, entry in enumerate(index.entries):
            self.lengths_by_split[entry.split].append(entry.num_frames)
            if entry.hands_found and entry.hands_missed:
                self.hand_frames_by_split[entry.split] += [*entry.hands_found, *entry.hands_missed]
            group = self.doubtful_by_doubt[entry.doubts[0]] if entry.doubts else self.plain_by_split[entry.split]
            group.append(_Candidate(first_position + position, index, position))
            if len(group) == 2 * _ENOUGH_CANDIDATES:
                group[:] = self.ranked(group)[:_ENOUGH_CANDIDATES]

    def ranked(self, group: list[_Candidate]) -> list[_Candidate]:
        """Return the preferred candidates first, and else go by a hash of the id, for a fair and repeatable sample."""

        def rank(candidate: _Candidate) -> tuple[bool, int]:
            is_passed_over = bool(self._preferred) and candidate.key not in self._preferred
            return is_passed_over, crc32(candidate.entry.id.encode())

        return sorted(group, key=rank)


def _choose(ranked_groups: Iterable[list[_Candidate]]) -> list[_Candidate]:
    """Take a candidate from each group in turn until there are enough, and return them in the order of the set.

    Each turn takes the group's first clip of a signer who has been pictured least.
    """
    waiting = deque(ranked_groups)
    times_pictured: Counter[str] = Counter()
    chosen: list[_Candidate] = []
    while waiting and len(chosen) < MOST_PICTURES:
        group = waiting.popleft()
        counts = [times_pictured[candidate.signer] for candidate in group]
        candidate = group.pop(counts.index(min(counts)))
        chosen.append(candidate)
        times_pictured[candidate.signer] += 1
        if group:
            waiting.append(group)
    return sorted(chosen, key=lambda candidate: candidate.position_in_set)


def _describe_lengths(lengths_by_split: Mapping[str, list[int]]) -> dict[str, _Lengths]:
    longest = max(max(lengths) for lengths in lengths_by_split.values())
    described = {}
    for split, lengths in lengths_by_split.items():
        clips_in_bar, _ = np.histogram(lengths, _HISTOGRAM_BARS, (0, longest))
        described[split] = _Lengths(
            least=min(lengths),
            median=float(np.median(lengths)),
            most=max(lengths),
            bars=(clips_in_bar / clips_in_bar.max()).tolist(),
            axis_end=longest,
        )
    return described


def _draw(clip: Clip, source_root: str | None) -> _Picture:
    """Draw a clip's matte (the mask of the signer) if it has one, and otherwise what was detected in the clip."""
    rgb = matte_picture(clip, source_root) if clip.encoded_masks else clip_picture(clip, source_root)
    tubes = clip.tubes or []
    return _Picture(
        jpeg=base64.b64encode(encode_image(rgb, quality=_PICTURE_QUALITY)).decode(),
        width=rgb.shape[1],
        height=rgb.shape[0],
        original_size=f"{clip.width}×{clip.height}",
        face_origin=clip.face_origin,
        scores=[tube.score for tube in tubes[:_MOST_TUBE_SCORES]],
        scene=clip.scene.name if clip.scene else None,
    )


def _pictures_of(
    chosen: list[_Candidate], clips: Clips, source_root: str | None, cached: Mapping[str, _Picture]
) -> dict[str, _Picture]:
    """Return the chosen clips' pictures by key. Only those that are not `cached` are drawn."""

    def picture_of(candidate: _Candidate) -> _Picture:
        return cached.get(candidate.key) or _draw(clips[candidate.position_in_set], source_root)

    with ThreadPoolExecutor(_CLIPS_DRAWN_AT_ONCE) as threads:
        pictures = list(threads.map(picture_of, chosen))
    return {candidate.key: picture for candidate, picture in zip(chosen, pictures, strict=True)}


def write_report(
    folder: str,
    manifest: Manifest,
    rejects: Iterable[Lost],
    *,
    opens_video: bool = True,
    redraws: bool = False,
    leaks: Leaks | None = None,
    indexes: Iterable[ShardIndex] = (),
) -> str:
    """Write the report of the set in `folder`, and return its location.

    Pictures are cached for the next report. If `redraws` is true, the cache is ignored and all are drawn again.

    If `opens_video` is false, no original video is opened, and the report prefers clips that have a cached picture.

    A caller that has the set's `leaks` or its shards' `indexes` already may pass them, which saves getting them again.
    """
    clips = Clips(folder, manifest)
    cache_location = storage.join(folder, WORK_FOLDER, _PICTURE_CACHE)
    cached: dict[str, _Picture] = {}
    if not redraws:
        cached = read_cached(cache_location, dict[str, _Picture]) or {}

    known = {index.shard: index for index in indexes}
    unread = [shard for shard in clips.shards if shard not in known]
    known.update(zip(unread, storage.in_parallel(folder, partial(read_index, folder), unread), strict=True))
    census = _Census((known[shard] for shard in clips.shards), preferred=() if opens_video else cached)
    samples = _choose(map(census.ranked, census.plain_by_split.values()))
    doubtful = _choose(map(census.ranked, census.doubtful_by_doubt.values()))
    doubtful.sort(key=lambda candidate: not candidate.entry.doubts[0].startswith("matte"))  # bad mattes come first

    source_root = manifest.source_root if opens_video else None
    pictures = _pictures_of(doubtful + samples, clips, source_root, cached)
    write_record(cache_location, pictures)

    if leaks is None:
        leaks = Leaks.among(census.entries)
    doubtful_entries = [entry for entry in census.entries if entry.doubts]
    verdict = Verdict.of(folder, manifest, census.entries)
    page = TEMPLATES.get_template("report.html.jinja").render(
        name=posixpath.basename(folder),
        set=manifest,
        columns=clips.column_names,
        lengths=_describe_lengths(census.lengths_by_split),
        labels=_Labels.of(census.entries),
        hands=census.hand_frames_by_split,
        leaks=[*leaks.lines, *verdict.leaks, *unlearnable_labels(census.entries)],
        audit=verdict.lines,
        doubtful=doubtful,
        doubtful_rows=doubtful_entries[:MOST_ROWS],
        doubtful_count=len(doubtful_entries),
        samples=samples,
        pictures=pictures,
        rejects=list(islice(rejects, MOST_ROWS)),
        most_rows=MOST_ROWS,
        doubt_text=DOUBT_TEXT,
        colours=COLOURS,
        wording=wording,
    )
    location = storage.join(folder, REPORT)
    storage.write_bytes(location, page.encode(errors="replace"))
    return location


@command(ReportOptions)
def report(options: ReportOptions) -> str:
    """Write the report.html of the set or run at `path` again, and return where it is."""
    folder = storage.locate(options.path)
    if storage.find(storage.join(folder, RUN_RECORD)):
        from signreel.reports.run_page import write_run_report  # the commands that make sets need not load this

        return write_run_report(folder, read_run_record(folder))
    manifest = read_manifest(folder)
    return write_report(folder, manifest, rejected(read_lost(folder, manifest)), redraws=True)
