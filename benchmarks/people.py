"""Measure whether the signer is followed in an inset, beside a bystander, with a hidden face, and while drifting.

Usage: python benchmarks/people.py DATA FOLDER, where FOLDER holds videos of one signer each, and DATA has the
bystanders. Each video is made harder in each way. The truth is our own landmarks of the plain video.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

import signreel
from signreel.media.video import VideoReader, encode_video
from signreel.sets.loading import Clip

FACE_PIXELS = 70
WINDOW = 360, 420  # around a signer whose face has that size
RATE = 25
MOST_SECONDS = 2.4
WHO_DOUBTS = {"no_face", "face_seldom", "rival_tubes", "nobody_signs", "no_body"}
RESTING = "help", "no", "school", "want"  # signer clips whose first frames show someone at rest


@dataclass(frozen=True)
class Take:
    """A take is footage of one signer, with the truth about them."""

    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    noses: np.ndarray  # (T, 2), the signer's
    face_side: float
    hands: int  # how many were found in all the frames of the plain video


def frames_of(path: Path) -> np.ndarray:
    return np.stack([frame.rgb() for frame in VideoReader(str(path)).read()])


def to_and_fro(frames: np.ndarray, count: int) -> np.ndarray:
    """Return `count` frames, by playing these forwards and backwards in turn."""
    return np.stack(list(islice(cycle([*frames, *frames[::-1]]), count)))


def take_of(clip: Clip, path: Path) -> Take:
    """Cut the signer out of the video at `path`, whose landmarks `clip` has."""
    frames = list(VideoReader(str(path)).read())
    seconds = np.array([frame.seconds for frame in frames])
    count = min(clip.num_frames, round(MOST_SECONDS * RATE))
    first = (clip.num_frames - count) // 2
    chosen = slice(first, first + count)
    x0, y0, x1, y1 = clip.face_box
    zoom = FACE_PIXELS / (x1 - x0)
    shift = np.array([WINDOW[0] / 2, 1.2 * FACE_PIXELS]) - zoom * np.array([x0 + x1, y0 + y1]) / 2
    matrix = np.column_stack([np.eye(2), shift])
    pictures = []
    for time in clip.times[chosen]:
        rgb = frames[np.abs(seconds - time).argmin()].rgb()
        scaled = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        pictures.append(cv2.warpAffine(scaled, matrix, WINDOW, borderMode=cv2.BORDER_REPLICATE))
    hands = sum(int(clip.landmarks.found(hand)[chosen].sum()) for hand in ("left_hand", "right_hand"))
    return Take(np.stack(pictures), clip.landmarks.body[chosen, 0, :2] * zoom + shift, FACE_PIXELS, hands)


def laid_over(take: Take, ground: np.ndarray, zoom: float, corners: np.ndarray) -> Take:
    """Shrink the take and lay it over the frames `ground`, with its top left at one corner or at one in each frame."""
    frames = to_and_fro(ground, len(take.frames))
    corners = np.broadcast_to(np.rint(corners), (len(frames), 2))
    for frame, picture, corner in zip(frames, take.frames, corners, strict=True):
        small = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        matrix = np.column_stack([np.eye(2), corner])
        cv2.warpAffine(small, matrix, frame.shape[1::-1], frame, cv2.INTER_NEAREST, cv2.BORDER_TRANSPARENT)
    return replace(take, frames=frames, noses=take.noses * zoom + corners, face_side=take.face_side * zoom)


def in_inset(take: Take, ground: np.ndarray, rng: np.random.Generator) -> Take:
    """Put the signer in a corner of `ground`, or in the middle of its lower edge, at 30 to 50% of its height."""
    ground = np.stack([cv2.resize(frame, (960, 540)) for frame in ground[: len(take.frames)]])
    zoom = rng.uniform(0.3, 0.5) * 540 / WINDOW[1]
    place = [(0, 0), (1, 0), (0, 1), (1, 1), (0.5, 1), (0.75, 1)][rng.integers(6)]
    room = np.array([960, 540]) - zoom * np.array(WINDOW) - 20
    return laid_over(take, ground, zoom, 10 + room * place)


def inset_over_two_heads(take: Take, data: Path, rng: np.random.Generator) -> Take:
    """Put the signer in an inset over two larger people who only move their heads."""
    return in_inset(take, frames_of(next((data / "several-people").iterdir())), rng)


def inset_over_a_pan(take: Take, data: Path, rng: np.random.Generator) -> Take:
    """Put the signer in an inset over a photo that slides by three pixels a frame."""
    photos = sorted((data / "scenes").rglob("*.jpg"))
    photo = cv2.resize(cv2.imread(str(photos[rng.integers(len(photos))])), (1200, 540))[..., ::-1]
    pan = np.stack([photo[:, 3 * frame : 3 * frame + 960] for frame in range(len(take.frames))])
    return in_inset(take, pan, rng)


def beside_a_bystander(take: Take, data: Path, rng: np.random.Generator) -> Take:
    """Put the signer to the left or right of someone at rest, who is as large or up to twice as large."""
    resting = frames_of(data / f"signers/{rng.choice(RESTING)}.mkv")[:4, :, 150:490]
    is_left = rng.random() < 0.5
    margins = (WINDOW[0], 0) if is_left else (0, WINDOW[0])
    ground = np.pad(resting, ((0, 0), (0, 0), margins, (0, 0)), constant_values=128)
    zoom = rng.uniform(0.5, 1)
    return laid_over(take, ground, zoom, np.array([WINDOW[0] * (1 - zoom) if is_left else 340, 40]))


def _blurred(patch: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(patch, (0, 0), patch.shape[1] / 6)


def _pixelated(patch: np.ndarray) -> np.ndarray:
    blocks = cv2.resize(patch, (5, 6), interpolation=cv2.INTER_AREA)
    return cv2.resize(blocks, patch.shape[1::-1], interpolation=cv2.INTER_NEAREST)


def with_face(hide: Callable[[np.ndarray], np.ndarray], take: Take, data: Path, rng: np.random.Generator) -> Take:
    """Hide the signer's face behind a box that follows it, and is from a little to a half larger."""
    frames = take.frames.copy()
    half = rng.uniform(1.1, 1.5) * take.face_side / 2
    for frame, nose in zip(frames, take.noses, strict=True):
        x, y = nose if np.isfinite(nose).all() else np.nanmedian(take.noses, axis=0)
        x0, y0, x1, y1 = np.maximum([x - 0.9 * half, y - 1.2 * half, x + 0.9 * half, y + half], 0).astype(int)
        frame[y0:y1, x0:x1] = hide(frame[y0:y1, x0:x1])
    return replace(take, frames=frames)


def blurred_beside_a_bystander(take: Take, data: Path, rng: np.random.Generator) -> Take:
    return beside_a_bystander(with_face(_blurred, take, data, rng), data, rng)


def drifting(take: Take, data: Path, rng: np.random.Generator) -> Take:
    """Slide the signer across a grey picture by 4 to 10 pixels a frame, turning round at its edges."""
    path = rng.uniform(0, 880) + rng.uniform(4, 10) * np.arange(len(take.frames))
    corners = np.column_stack([np.abs(path % 880 - 440), np.full(len(path), 30)])
    return laid_over(take, np.full((1, 450, 800, 3), 128, np.uint8), 1, corners)


HARDER: dict[str, Callable[[Take, Path, np.random.Generator], Take]] = {
    "inset over two heads": inset_over_two_heads,
    "inset over a pan": inset_over_a_pan,
    "beside a bystander": beside_a_bystander,
    "face blurred": partial(with_face, _blurred),
    "face pixelated": partial(with_face, _pixelated),
    "face blacked out": partial(with_face, np.zeros_like),
    "face blurred, beside a bystander": blurred_beside_a_bystander,
    "drifting": drifting,
}


def tally(clip: Clip, take: Take) -> Counter:
    """Count the frames whose body is the signer's. A clip is right if nine in ten of its frames have that."""
    shoulders = clip.landmarks.body[:, 11:13, :2].mean(axis=1)
    expected = take.noses + np.array([0, 1.2 * take.face_side])
    is_known = np.isfinite(expected[:, 0])
    is_signers = np.hypot(*(shoulders - expected).T)[is_known] < take.face_side
    is_right = is_signers.mean() >= 0.9
    is_doubted = not WHO_DOUBTS.isdisjoint(clip.doubts)
    hands = sum(clip.hands_found) if is_signers.mean() > 0.5 else 0
    return Counter(
        clips=1,
        right=int(is_right),
        silent=int(not is_right and not is_doubted),
        doubted=int(is_right and is_doubted),
        hands=min(hands, take.hands),
        plain_hands=take.hands,
    )


def row_of(name: str, counts: Counter) -> str:
    right = f"{counts['right']} of {counts['clips']}"
    hands = counts["hands"] / counts["plain_hands"]
    return f"| {name} | {right} | {counts['doubted']} | {counts['silent']} | {hands:.0%} |"


def main(data: Path, folder: Path, scratch: Path) -> None:
    signreel.prepare(folder, scratch / "plain", keep="landmarks", fps=RATE)
    takes = [take_of(clip, folder / clip.source.path) for clip in signreel.load(scratch / "plain")]
    print("| Footage | Signer followed | Of those, doubted | Wrong, with no doubt | Hands |\n|---|--:|--:|--:|--:|")
    for kind, (name, make_harder) in enumerate(HARDER.items()):
        source = scratch / str(kind)
        source.mkdir()
        truths = []
        for number, take in enumerate(takes):
            harder = make_harder(take, data, np.random.default_rng([kind, number]))
            (source / f"{number}.mp4").write_bytes(encode_video(harder.frames, RATE, crf=23))
            truths.append(replace(harder, frames=harder.frames[:0].copy()))
        signreel.prepare(source, scratch / f"{kind}-set", keep="landmarks")
        clips = signreel.load(scratch / f"{kind}-set")
        counts = Counter()
        for clip in clips:
            counts.update(tally(clip, truths[int(clip.id)]))
        print(row_of(name, counts), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), Path(temporary))
