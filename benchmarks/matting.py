"""The default matte beside the raw network and the published blur.

Usage: python benchmarks/matting.py DATA [FOOTAGE]

DATA holds signers/, fingertips.json, greenscreen/ and scenes/. FOOTAGE is a folder of other short videos of signing,
whose fingertips are labelled by signreel's own landmarks.
"""

import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import cv2
import numpy as np

import signreel
from signreel.datasets.record import ClipRecord
from signreel.machine import Stopwatch
from signreel.media.frames import Footage
from signreel.media.images import decode_image
from signreel.media.video import VideoReader, encode_video
from signreel.settings import MATTE_VERSIONS, Settings, Swap
from signreel.stages.base import FOOTAGE, Reading
from signreel.stages.evaluation import ClipInSet, Evaluation
from signreel.stages.faces import FACES
from signreel.stages.graph import Graph
from signreel.stages.motion import EXACT_MOTION
from signreel.stages.node import built_in_node
from signreel.stages.swap import SwapBackground, doubts_of, swapping_stages
from signreel.stages.worker import Worker
from signreel.synthetic.takes import cast, draw_take
from signreel.vision.detect import BlazePalm
from signreel.vision.landmarks.points import SHOULDERS, Landmarks
from signreel.vision.matte import chroma
from signreel.vision.matte.blend import blend, fit_scene, published_blur
from signreel.vision.matte.check import MatteCheck
from signreel.vision.matte.network import PersonNetwork
from signreel.weights import PALM, SELFIE, read_model

MATTES = ("raw network", "published blur", "default")
TUNED_SEED, HELD_OUT_SEED = 11, 40
GREEN_STARTS = (20, 60, 140, 180, 240, 300, 340, 400, 880, 1020)  # spans in which the screen fills the frame
GREEN_FRAMES = 40
HAND_MARGIN = 8
STILL_LEVELS = 2
WALLS = np.array([(40, 90, 200), (215, 210, 195)])
EDGE = np.ones((9, 9), np.uint8)


@dataclass
class Case:
    video: bytes
    alpha: np.ndarray | None = None
    hands: list[tuple[int, np.ndarray]] = field(default_factory=list)  # frame and box
    tips: list[tuple[int, int, int]] = field(default_factory=list)  # frame, x and y


@cache
def models() -> tuple[Graph, PersonNetwork, SwapBackground]:
    """Return the graph that finds motion and faces, the raw network and the swap stage, all ready to run."""
    settings = Settings.for_scenes(Swap("person", 0, "", False, False, MATTE_VERSIONS["person"]), "png")
    stages = swapping_stages("", settings, "", None)
    graph = Graph([built_in_node(stage) for stage in stages], ["tubes"])
    Worker(graph, read_model).set_up(graph.nodes)
    swap = SwapBackground.of(settings)
    swap.setup()
    return graph, PersonNetwork(read_model(SELFIE)), swap


def read_frames(path: Path) -> np.ndarray:
    return np.stack([frame.rgb() for frame in VideoReader(str(path)).read()])


def laid_over(scene: Path, frames: np.ndarray, alpha: np.ndarray) -> bytes:
    picture = fit_scene(decode_image(scene.read_bytes()), frames.shape[2:0:-1], published=False)
    return encode_video((blend(*pair, picture, published=False) for pair in zip(frames, alpha, strict=True)), 25)


def demo_cases(data: Path, seed: int = TUNED_SEED) -> Iterator[Case]:
    for take, scene in zip(cast(20, seed), sorted(data.glob("scenes/*/*.jpg")), strict=False):
        drawn = draw_take(take)
        yield Case(laid_over(scene, drawn.frames, drawn.alpha), drawn.alpha, list(enumerate(drawn.hand_boxes)))


def green_cases(data: Path, *, held_out: bool = False) -> Iterator[Case]:
    """The truth is our own chroma key, and the hands are model-labelled."""
    video, palms = read_frames(data / "greenscreen/video.mp4"), BlazePalm(read_model(PALM))
    backdrop = chroma.backdrop_colour(video[::100])
    scenes = sorted(data.glob("scenes/*/*.jpg"))
    for start, scene in zip(GREEN_STARTS, scenes[::-2] if held_out else scenes[::2], strict=True):
        span = video[start : start + GREEN_FRAMES]
        frames, alpha = map(np.stack, zip(*(chroma.key(frame, backdrop) for frame in span), strict=True))
        hands = [(index, box) for index, frame in enumerate(span) for box in palms.detect(frame)]
        yield Case(laid_over(scene, frames, alpha), alpha, hands)


def _shaking(index: int) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((320, 240), np.sin(index / 2.3), 1.05)
    matrix[:, 2] += 9 * np.sin(index / 1.7), 7 * np.sin(index / 2.9)
    return matrix


# For each way to alter the real clips: the new frame size, and each frame's affine map.
ALTERED: dict[str, tuple[tuple[int, int], Callable[[int], np.ndarray]]] = {
    "at PHOENIX's size": ((210, 260), lambda _: np.array([[0.54, 0, -55], [0, 0.54, 0]])),
    "handheld": ((640, 480), _shaking),
    "cut at the waist": ((720, 480), lambda _: np.array([[1.6, 0, -130], [0, 1.6, -10]])),
}


def signer_cases(data: Path, altered: str | None = None, only: Iterable[str] = ()) -> Iterator[Case]:
    labels = json.loads((data / "fingertips.json").read_text())
    for name in only or labels:
        path = data / "signers" / name
        tips = [(int(index), x, y) for index, points in labels[name]["fingertips"].items() for x, y in points]
        size, matrix = ALTERED[altered] if altered else ((640, 480), lambda _: np.eye(2, 3))
        tips = [(index, *np.rint(matrix(index) @ (x, y, 1)).astype(int)) for index, x, y in tips]
        tips = [(index, x, y) for index, x, y in tips if 0 <= x < size[0] and 0 <= y < size[1]]
        if not altered:
            yield Case(path.read_bytes(), tips=tips)
            continue
        frames = enumerate(read_frames(path))
        warped = (cv2.warpAffine(frame, matrix(index), size, borderMode=cv2.BORDER_REFLECT) for index, frame in frames)
        yield Case(encode_video(warped, 30), tips=tips)


def raised_fingertips(landmarks: Landmarks) -> Iterator[tuple[int, int, int]]:
    """Yield the frame, x and y of each fingertip of a hand that is at most 1.3 shoulder widths below the shoulders."""
    for index, body in enumerate(landmarks.body):
        left, right = body[SHOULDERS, :2]
        lowest = (left[1] + right[1]) / 2 + 1.3 * np.hypot(*(left - right))
        for hand in (landmarks.left_hand[index], landmarks.right_hand[index]):
            if hand[:, 1].mean() < lowest:
                for x, y in np.rint(hand[4::4, :2]).astype(int):
                    yield index, x, y


def footage_cases(folder: Path) -> Iterator[Case]:
    """Yield a case for each video in a folder, with model-labelled fingertips."""
    videos = {path.stem: path for path in folder.iterdir()}
    with tempfile.TemporaryDirectory() as out:
        signreel.prepare(folder, out, keep="landmarks", workers=1)
        for clip in signreel.load(out):
            tips = raised_fingertips(clip.landmarks)
            in_frame = [(index, x, y) for index, x, y in tips if 0 <= x < clip.width and 0 <= y < clip.height]
            yield Case(videos[clip.id].read_bytes(), tips=in_frame)


def raw_matte(network: PersonNetwork, rgb: np.ndarray) -> np.ndarray:
    """The network's own answer for a whole frame."""
    return cv2.convertScaleAbs(cv2.resize(network.chances(network.input_of(rgb)), rgb.shape[1::-1]), alpha=255)


def _matted(case: Case) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[str, float], bool]:
    """Return each matte's frames to blend, each matte, each step's seconds, and whether the default is doubted."""
    graph, network, swap = models()
    with tempfile.NamedTemporaryFile(suffix=".mkv") as file:
        Path(file.name).write_bytes(case.video)
        footage = Footage(VideoReader(file.name))
        frames = np.stack([frame.rgb() for frame in footage])
        times = [time.process_time()]
        clip = ClipInSet(ClipRecord("", "", "", file.name), {FOOTAGE: footage})
        evaluation = Evaluation(graph, [clip], Reading(Stopwatch()))
        tubes = evaluation.read(FACES, clip).tubes
        motion = evaluation.read(EXACT_MOTION, clip)
    times.append(time.process_time())
    raw = [raw_matte(network, frame) for frame in frames]
    times.append(time.process_time())
    blurred = list(map(published_blur, raw))
    times.append(time.process_time())
    check = MatteCheck(motion, tubes)
    clean, ours = zip(*swap.matted(footage, motion, tubes, check), strict=True)
    searching, raw_seconds, blurring, our_seconds = np.diff([*times, time.process_time()])
    seconds = dict(zip((*MATTES, "survey"), (raw_seconds, raw_seconds + blurring, our_seconds, searching), strict=True))
    blended = dict(zip(MATTES, (frames, frames, np.stack(clean)), strict=True))
    return blended, dict(zip(MATTES, map(np.stack, (raw, blurred, ours)), strict=True)), seconds, bool(doubts_of(check))


def measure(cases: Iterable[Case]) -> dict[str, dict[str, float]]:
    """By matte, the mean of each figure that the cases allow."""
    values: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        frames, mattes, seconds, is_doubted = _matted(case)
        values["default"]["doubted"].append(is_doubted)
        is_still = np.abs(np.diff(frames["raw network"][..., 1].astype(np.int16), axis=0)) <= STILL_LEVELS
        for name, matte in mattes.items():
            figures, is_kept = values[name], matte > 127
            figures["tips"] += [is_kept[index, y, x] for index, x, y in case.tips]
            figures["area"].append(is_kept.mean())
            figures["flicker"].append(np.abs(np.diff(matte.astype(np.int16), axis=0))[is_still].mean())
            if case.alpha is not None:
                figures["iou"].append((is_kept & (case.alpha > 127)).sum() / (is_kept | (case.alpha > 127)).sum())
            for index, box in case.hands:
                x0, y0, x1, y1 = (box + np.array([-1, -1, 1, 1]) * HAND_MARGIN).clip(0).astype(int)
                figures["hands"].append(cv2.absdiff(matte[index], case.alpha[index])[y0:y1, x0:x1].mean() / 255)
        for name, spent in seconds.items():
            values[name]["ms"] += [1000 * spent / len(matte)] * len(matte)
    return {name: {key: float(np.mean(each)) for key, each in its.items() if each} for name, its in values.items()}


def wall_left(cutouts: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """By matte, the share of the old wall's colour in the edge. The same frames are filmed before two walls."""
    shares, step = defaultdict(list), WALLS[1] - WALLS[0]
    for frames, alpha in cutouts:
        walls = (np.full(frames.shape[1:], colour, np.uint8) for colour in WALLS)
        filmed = ([blend(*pair, wall, published=False) for pair in zip(frames, alpha, strict=True)] for wall in walls)
        (first, first_mattes, *_), (second, second_mattes, *_) = (_matted(Case(encode_video(f, 25))) for f in filmed)
        for name in MATTES:
            mattes = np.stack([first_mattes[name], second_mattes[name]])
            edge = np.stack(
                [cv2.morphologyEx(each, cv2.MORPH_GRADIENT, EDGE) for each in np.uint8(mattes.max(0) > 127)]
            )
            change = (second[name][edge > 0].astype(float) - first[name][edge > 0]) @ step / (step @ step)
            shares[name].append(np.average(change, weights=mattes.min(axis=0)[edge > 0]))
    return {name: float(np.mean(each)) for name, each in shares.items()}


def cutouts(data: Path, count: int = 4) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Frames and their true alpha: of the keyed clip, and of drawn signers."""
    video = read_frames(data / "greenscreen/video.mp4")
    backdrop = chroma.backdrop_colour(video[::100])
    for start, take in zip(GREEN_STARTS[:count], cast(count, HELD_OUT_SEED), strict=True):
        keyed = (chroma.key(frame, backdrop) for frame in video[start : start + GREEN_FRAMES])
        yield tuple(map(np.stack, zip(*keyed, strict=True)))
        yield (drawn := draw_take(take)).frames, drawn.alpha


def main(data: Path, footage: Path | None = None) -> None:
    def show(title: str, figures: dict[str, dict[str, float]], key: str, form: str) -> None:
        print(f"| {title} |", *(f"{figures[name][key]:{form}} |" for name in MATTES), flush=True)

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    measure(signer_cases(data, only=["no.mkv"]))  # compiles
    print("| Figure | Raw network | Published blur | Default |\n|---|--:|--:|--:|")
    real = measure(signer_cases(data))
    show("Fingertips kept", real, "tips", ".2%")
    others = {name: measure(signer_cases(data, name)) for name in ALTERED}
    if footage:
        others["other footage"] = measure(footage_cases(footage))
    for name, figures in others.items():
        show(f"Fingertips kept, {name}", figures, "tips", ".2%")
    if footage:
        show("Share of the frame kept, other footage", others["other footage"], "area", ".1%")
    show("Share of the frame kept", real, "area", ".1%")
    show("The old wall's colour in the edge", {n: {"": s} for n, s in wall_left(cutouts(data)).items()}, "", ".1%")
    show("Flicker on still pixels, grey levels", real, "flicker", ".3f")
    for name, cases in (
        ("drawn signer", demo_cases(data)),
        ("drawn signer, held out", demo_cases(data, HELD_OUT_SEED)),
        ("keyed clip", green_cases(data)),
        ("keyed clip, held out", green_cases(data, held_out=True)),
    ):
        figures = measure(cases)
        show(f"IoU, {name}", figures, "iou", ".3f")
        show(f"Error around the hands, {name}", figures, "hands", ".3f")
    show("Time for a 640×480 frame, ms", real, "ms", ".1f")
    raw, ours, searching = (real[name]["ms"] for name in ("raw network", "default", "survey"))
    print(f"\nThe default takes {ours / raw:.2f}× the raw network's time.")
    print(f"Motion and faces take {searching:.1f} ms more with any matte: {(ours + searching) / raw:.2f}× with them.")
    for name, figures in {"as filmed": real, **others}.items():
        print(f"Clips with a doubt about the matte, {name}: {figures['default']['doubted']:.0%}")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
