"""report.html: one self-contained page whose size does not grow with the corpus."""

import base64
import heapq
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from zlib import crc32

import numpy as np

from signreel import storage, wording
from signreel.arguments import command
from signreel.media.images import encode_image
from signreel.options import ReportOptions
from signreel.reports import TEMPLATES
from signreel.reports.pictures import COLOURS, clip_picture, matte_picture
from signreel.reports.run_page import write_run_report
from signreel.sets.columns import Doubt
from signreel.sets.fates import Lost, read_lost, rejected
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.leaks import leaks_in, unlearnable_labels
from signreel.sets.loading import Clip, Clips
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.run_record import RUN_RECORD, read_run_record
from signreel.sets.shards import Entry, ShardIndex, read_entries, read_index
from signreel.storage.records import read_cached, write_record

MOST_PICTURES = 12  # of doubtful clips, and again of the others
MOST_ROWS = 100  # in each table
_HISTOGRAM_BARS = 24
_PICTURES = "pictures.json"

# Each one's badge and its meaning, which the summary prints too. docs/checking.md has the thresholds.
DOUBT_TEXT = {
    Doubt.NO_FACE: ("no face", "No face was found, so the crop rests on motion or on other clips' faces."),
    Doubt.FACE_SELDOM: ("face seldom seen", "The signer's face was found in few of the frames."),
    Doubt.RIVAL_TUBES: ("rival face", "A second face was found, and could be the signer's."),
    Doubt.NOBODY_SIGNS: ("nobody signs", "Someone is in the picture, but was not seen to raise a hand."),
    Doubt.HAND_OUTSIDE: ("hand outside the view", "A raised hand was seen outside the stored picture."),
    Doubt.MOTION_OUTSIDE: ("motion outside the view", "Much of the movement is outside the stored picture."),
    Doubt.TRUNCATED: ("truncated", "Frames that its label may need are lacking, so training leaves it out."),
    Doubt.DAMAGED: ("damaged", "The file is damaged here, so some pictures may be smeared or lost."),
    Doubt.CUT: ("cut", "The picture jumps from one frame to the next, as in a cut to another signer."),
    Doubt.NO_BODY: ("no body", "The signer's body was found in few of the frames."),
    Doubt.HAND_MISSING: ("hand missing", "A raised hand often has no landmarks."),
    Doubt.MATTE_MISSES_FACE: ("matte misses the face", "The signer's face is often cut away."),
    Doubt.MATTE_MISSES_MOTION: ("matte misses motion", "Something fast, such as a hand, is cut away."),
    Doubt.MATTE_HAS_HOLES: ("matte has holes", "The new scene shows through the signer's body."),
    Doubt.MATTE_KEEPS_BACKGROUND: ("matte keeps background", "A part of the old background is left."),
    Doubt.MATTE_UNSURE: ("matte unsure", "Along much of the outline, the signer looks like the wall or a shadow."),
    Doubt.MATTE_JUMPS: ("matte jumps", "The signer's outline changes suddenly from one frame to the next."),
}


@dataclass(frozen=True, slots=True)
class _Candidate:
    position: int  # in the set
    index: ShardIndex
    row: int

    @property
    def entry(self) -> Entry:
        return self.index.entries[self.row]

    @property
    def key(self) -> str:
        """Of all that its picture shows."""
        return self.index.row_key(self.row, ("frames", "motion", "tubes", "view_box", "landmarks", "crops"))


@dataclass(frozen=True)
class _Picture:
    jpeg: str  # base64
    width: int
    height: int
    original_size: str
    face_origin: str | None
    scores: list[float]
    scene: str | None


@dataclass
class _Census:
    """Clips, grouped so that every split and every kind of doubt gets its turn in the pictures."""

    lengths: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    plain: defaultdict[str, list[_Candidate]] = field(default_factory=lambda: defaultdict(list))
    doubtful: defaultdict[str, list[_Candidate]] = field(default_factory=lambda: defaultdict(list))
    hands: defaultdict[str, np.ndarray] = field(default_factory=lambda: defaultdict(lambda: np.zeros(4, int)))
    entries: list[Entry] = field(default_factory=list)


def _take_census(clips: Clips, preferred: Collection[str]) -> _Census:
    """Each group keeps a few of its clips: those with `preferred` keys, and then the same ones in every run."""
    census, start = _Census(), 0
    for shard in clips.shards:
        index = read_index(clips.folder, shard)
        census.entries += read_entries(clips.folder, index)
        for at, entry in enumerate(index.entries):
            census.lengths[entry.split].append(entry.num_frames)
            if entry.hands_found and entry.hands_missed:
                census.hands[entry.split] += [*entry.hands_found, *entry.hands_missed]
            group = census.doubtful[entry.doubts[0]] if entry.doubts else census.plain[entry.split]
            group.append(_Candidate(start + at, index, at))
        for group in (*census.doubtful.values(), *census.plain.values()):
            group[:] = heapq.nsmallest(
                MOST_PICTURES, group, lambda c: (bool(preferred) and c.key not in preferred, crc32(c.entry.id.encode()))
            )
        start += shard.clips
    return census


def _sample(groups: Iterable[list[_Candidate]]) -> list[_Candidate]:
    in_turn = filter(None, chain.from_iterable(zip_longest(*groups)))
    return sorted(islice(in_turn, MOST_PICTURES), key=lambda each: each.position)


def _lengths(by_split: dict[str, list[int]]) -> dict[str, dict[str, object]]:
    longest = max(map(max, by_split.values()))
    described: dict[str, dict[str, object]] = {}
    for split, lengths in by_split.items():
        bars, _ = np.histogram(lengths, _HISTOGRAM_BARS, (0, longest))
        described[split] = {
            "least": min(lengths),
            "median": np.median(lengths),
            "most": max(lengths),
            "bars": (bars / bars.max()).tolist(),
            "axis_end": longest,
        }
    return described


def _draw(clip: Clip, source_root: str | None) -> _Picture:
    picture = (matte_picture if clip.encoded_masks else clip_picture)(clip, source_root)
    jpeg, scores = base64.b64encode(encode_image(picture, quality=80)).decode(), [t.score for t in clip.tubes or ()]
    size, scene = f"{clip.width}×{clip.height}", clip.scene.name if clip.scene else None
    return _Picture(jpeg, picture.shape[1], picture.shape[0], size, clip.face_origin, scores[:4], scene)


def write_report(
    folder: str, manifest: Manifest, rejects: Iterable[Lost], *, opens_video: bool = True, redraws: bool = False
) -> str:
    """The pictures are kept for the next report. One that may open no video shows those, where it can."""
    clips, kept_in = Clips(folder, manifest), storage.join(folder, WORK_FOLDER, _PICTURES)
    drawn = {} if redraws else read_cached(kept_in, dict[str, _Picture]) or {}
    census = _take_census(clips, () if opens_video else drawn)
    doubtful, samples = _sample(census.doubtful.values()), _sample(census.plain.values())
    doubtful.sort(key=lambda each: not each.entry.doubts[0].startswith("matte"))
    root = manifest.source_root if opens_video else None
    # Two at a time: decoding releases the GIL, but a clip may be a gigabyte.
    with ThreadPoolExecutor(2) as threads:
        pictures = dict(
            threads.map(lambda c: (c.key, drawn.get(c.key) or _draw(clips[c.position], root)), doubtful + samples)
        )
    write_record(kept_in, pictures)
    doubtful_rows = [entry for entry in census.entries if entry.doubts]
    page = TEMPLATES.get_template("report.html.jinja").render(
        name=posixpath.basename(folder),
        set=manifest,
        lengths=_lengths(census.lengths),
        doubtful=doubtful,
        doubtful_rows=doubtful_rows[:MOST_ROWS],
        doubtful_count=len(doubtful_rows),
        pictures=pictures,
        hands=census.hands,
        leaks=[*leaks_in(census.entries), *unlearnable_labels(census.entries)],
        columns=clips.column_names,
        doubt_text=DOUBT_TEXT,
        samples=samples,
        rejects=list(islice(rejects, MOST_ROWS)),
        most_rows=MOST_ROWS,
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
        return write_run_report(folder, read_run_record(folder))
    manifest = read_manifest(folder)
    return write_report(folder, manifest, rejected(read_lost(folder, manifest)), redraws=True)
