"""report.html: one self-contained page whose size does not grow with the corpus."""

import base64
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np

from signreel import storage, wording
from signreel.media.images import encode_image
from signreel.reports import TEMPLATES
from signreel.reports.pictures import COLOURS, clip_picture, matte_picture
from signreel.reports.run_page import write_run_report
from signreel.sets.clip import Clip
from signreel.sets.columns import Doubt
from signreel.sets.fates import Reject, read_rejects
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.run_record import RUN_RECORD, read_run_record

MOST_PICTURES = 12  # of doubtful clips, and again of the others
MOST_ROWS = 100  # in each table
_HISTOGRAM_BARS = 24

_DOUBT_TEXT = {
    Doubt.NO_FACE: ("no face", "No face was found, so the crop rests on motion or on other clips' faces."),
    Doubt.FACE_SELDOM: ("face seldom seen", "The face was found in under a third of the frames searched."),
    Doubt.RIVAL_TUBES: (
        "rival tubes",
        "Another face has at least a third of the signer's motion score.",
    ),
    Doubt.MOTION_OUTSIDE: (
        "motion outside the view",
        "Over a quarter of the clear motion is outside the view.",
    ),
    Doubt.TRUNCATED: ("truncated", "Frames that its label may need are lacking, so training leaves it out."),
    Doubt.DAMAGED: ("damaged", "The file is damaged here, so some pictures may be smeared or lost."),
    Doubt.CUT: ("cut", "The picture jumps from one frame to the next, as in a cut to another signer."),
    Doubt.MATTE_MISSES_FACE: ("matte misses the face", "The matte leaves out the face in over a tenth of its frames."),
    Doubt.MATTE_MISSES_MOTION: ("matte misses motion", "Over a tenth of the fast motion near the signer is cut away."),
    Doubt.MATTE_JUMPS: ("matte jumps", "The matte's area changes by over a fifth from one frame to the next."),
}


@dataclass
class _Census:
    """Positions of clips, grouped so that every split and every kind of doubt gets its turn in the pictures."""

    lengths: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    plain: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    doubtful: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    doubtful_rows: list[dict[str, object]] = field(default_factory=list)


def _take_census(clips: Clips) -> _Census:
    census = _Census()
    for position, row in enumerate(clips.columns("id", "split", "num_frames", "doubts")):
        census.lengths[row["split"]].append(row["num_frames"])
        if not row["doubts"]:
            census.plain[row["split"]].append(position)
            continue
        census.doubtful[row["doubts"][0]].append(position)
        if len(census.doubtful_rows) < MOST_ROWS:
            census.doubtful_rows.append(row)
    return census


def _sample(groups: Iterable[list[int]]) -> list[int]:
    """Positions taken from each group in turn; from anywhere in it, but the same on every run."""
    shuffled = [np.random.default_rng(0).permutation(group)[:MOST_PICTURES].tolist() for group in groups]
    in_turn = (position for position in chain.from_iterable(zip_longest(*shuffled)) if position is not None)
    return sorted(islice(in_turn, MOST_PICTURES))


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


def _figure(clip: Clip, source_root: str) -> dict[str, Any]:
    picture = (matte_picture if clip.encoded_masks else clip_picture)(clip, source_root)
    return {
        "id": clip.id,
        "label": clip.label,
        "split": clip.split,
        "frames": clip.num_frames,
        "size": f"{clip.width}×{clip.height}",
        "face_origin": clip.face_origin,
        "scores": [tube.score for tube in clip.tubes[:4]],
        "doubts": clip.doubts,
        "jpeg": base64.b64encode(encode_image(picture, quality=80)).decode(),
        "shape": picture.shape,
        "scene": clip.scene and clip.scene.name,
    }


def write_report(folder: str, manifest: Manifest, rejects: Iterable[Reject]) -> str:
    clips = Clips(folder, manifest)
    census = _take_census(clips)
    # Two at a time: decoding releases the GIL, but a clip may be a gigabyte.
    with ThreadPoolExecutor(2) as threads:
        doubtful, samples = (
            list(threads.map(lambda at: _figure(clips[at], manifest.source_root), _sample(groups.values())))
            for groups in (census.doubtful, census.plain)
        )
    doubtful.sort(key=lambda figure: not figure["doubts"][0].startswith("matte"))
    page = TEMPLATES.get_template("report.html.jinja").render(
        name=posixpath.basename(folder),
        set=manifest,
        lengths=_lengths(census.lengths),
        doubtful=doubtful,
        doubtful_rows=census.doubtful_rows,
        doubtful_count=sum(map(len, census.doubtful.values())),
        doubt_text=_DOUBT_TEXT,
        samples=samples,
        rejects=list(islice(rejects, MOST_ROWS)),
        most_rows=MOST_ROWS,
        colours=COLOURS,
        wording=wording,
    )
    location = storage.join(folder, REPORT)
    storage.write_bytes(location, page.encode(errors="replace"))
    return location


def report(path: storage.PathLike) -> str:
    """Write the report.html of the set or run at `path` again, and return where it is."""
    folder = storage.locate(path)
    if storage.find(storage.join(folder, RUN_RECORD)):
        return write_run_report(folder, read_run_record(folder))
    return write_report(folder, read_manifest(folder), read_rejects(folder))
