"""Measure whether the default view finds the signer and keeps the fingers.

Usage: python benchmarks/framing.py DATA, where DATA holds signers/ and fingertips.json.
"""

import json
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from variations import VARIATIONS, Labelled

import signreel
from signreel.media.video import VideoReader, encode_video
from signreel.sets.loading import Clip
from signreel.vision.boxes import overlaps

LABELS = "fingertips.json"
Truth = tuple[np.ndarray, np.ndarray]  # the face box, and (N, 2) points that the view should hold


@dataclass(frozen=True)
class Figures:
    """These figures make one row of the table."""

    clips: int
    right_faces: int
    points_kept: float
    median_side_faces: float


def labels(data: Path) -> dict[str, Truth]:
    """Return the face and all the labelled fingertips of each signer clip, by its id."""
    return {
        Path(name).stem: (np.array(label["face"], float), np.concatenate(list(label["fingertips"].values())))
        for name, label in json.loads((data / LABELS).read_text()).items()
    }


def measure(pairs: Iterable[tuple[Clip, Truth]]) -> Figures:
    """Return the figures for some prepared clips, each of which comes with its truth."""
    has_right_face = []
    is_kept = []
    sides = []
    for clip, (face, points) in pairs:
        has_right_face.append(clip.face_box is not None and overlaps(np.array(clip.face_box), face)[0, 0] > 0.5)
        is_kept.extend(((points >= clip.view_box[:2]) & (points <= clip.view_box[2:])).all(axis=1))
        sides.append((clip.view_box[2] - clip.view_box[0]) / (face[2] - face[0]))
    return Figures(len(sides), int(sum(has_right_face)), float(np.mean(is_kept)), float(np.median(sides)))


def measure_folder(source: Path, out: Path, truths: dict[str, Truth], **options) -> Figures:
    """Prepare the videos of `source` with these options, and return their figures."""
    signreel.prepare(source, out, **options)
    return measure((clip, truths[clip.id]) for clip in signreel.load(out))


def measure_variation(name: str, data: Path, scratch: Path, only: Iterable[str] | None = None, **options) -> Figures:
    """Return the figures for one variation of all the signer clips, or of `only` those with these ids."""
    plain_truths = labels(data)
    labels_by_file = json.loads((data / LABELS).read_text())
    source = scratch / name
    source.mkdir()
    truths = {}
    for stem in only or plain_truths:
        frames = np.stack([frame.rgb() for frame in VideoReader(str(data / "signers" / f"{stem}.mkv")).read()])
        tips_by_frame = labels_by_file[f"{stem}.mkv"]["fingertips"]
        tip_frames = np.array([int(frame) for frame, tips in tips_by_frame.items() for _ in tips])
        varied = VARIATIONS[name](Labelled(frames, *plain_truths[stem], tip_frames))
        (source / f"{stem}.mp4").write_bytes(encode_video(varied.frames, 30, crf=23))
        truths[stem] = varied.face, varied.tips
    return measure_folder(source, scratch / f"{name}-set", truths, **options)


def measure_demo(out: Path) -> Figures:
    """Return the figures for a finished demo. The points are the corners of the spelling hand's box in each frame."""

    def truth(clip: Clip) -> Truth:
        with np.load(out / "truth" / f"{clip.id}.npz") as known:
            return known["face_boxes"].mean(axis=0), known["hand_boxes"].reshape(-1, 2)

    return measure((clip, truth(clip)) for clip in signreel.load(out / "set"))


def main(data: Path) -> None:
    def show(name: str, figures: Figures) -> None:
        faces = f"{figures.right_faces} of {figures.clips}"
        print(f"| {name} | {faces} | {figures.points_kept:.1%} | {figures.median_side_faces:.1f} |", flush=True)

    print("| Footage | Right face | Fingertips in view | Median side, in faces |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        show("as filmed", measure_folder(data / "signers", scratch / "set", labels(data)))
        for option, value in (("fps", 10), ("view", "body"), ("view", "hand")):
            figures = measure_folder(data / "signers", scratch / str(value), labels(data), **{option: value})
            show(f"as filmed, `--{option} {value}`", figures)
        for name in VARIATIONS:
            show(name.replace("_", " "), measure_variation(name, data, scratch))
        signreel.demo(scratch / "demo", clips=120, seed=1)
        show("drawn demo", measure_demo(scratch / "demo"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
