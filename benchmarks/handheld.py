"""Make stand-ins for phone clips of held letters: one real frame with a raised hand, filmed by an unsteady camera.

Usage: python benchmarks/handheld.py DATA OUT, where DATA holds signers/, scenes/ and fingertips.json.
OUT is then a folder of sound clips for doubts.py.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from signreel.media.images import decode_image
from signreel.media.video import VideoReader, encode_video

FRAME_RATE = 30
FRAMES = 60
TAKES = 2  # of each signer clip
SIZES = [(360, 640), (360, 640), (640, 360)]


def wander(rng: np.random.Generator, axes: int) -> np.ndarray:
    """Return (FRAMES, axes) offsets of about unit size: a slow drift, a tremor, and now and then one jerk."""
    drift = cv2.GaussianBlur(rng.normal(size=(FRAMES, axes)), (1, 31), 0, sigmaY=7)
    tremor = cv2.GaussianBlur(rng.normal(size=(FRAMES, axes)), (1, 5), 0, sigmaY=1)
    path = 5 * drift + 0.5 * tremor
    if rng.random() < 0.3:
        path[rng.integers(5, FRAMES - 5) :] += rng.normal(size=axes)
    return path - path.mean(axis=0)


def staged(frame: np.ndarray, face: np.ndarray, scene: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return a phone's picture of the signer, with `scene` where `frame` ends, and how near each pixel is."""
    width, height = SIZES[rng.integers(len(SIZES))]
    side = min(width, height) / rng.uniform(4.5, 8)
    zoom = side / (face[2] - face[0])
    x = width * rng.uniform(0.45, 0.55)
    y = height * rng.uniform(0.25, 0.35)
    placing = np.column_stack([np.eye(2) * zoom, (x, y) - zoom * (face[:2] + face[2:]) / 2])
    picture = cv2.resize(scene, (width, height), interpolation=cv2.INTER_AREA)
    cv2.warpAffine(frame, placing, (width, height), picture, borderMode=cv2.BORDER_TRANSPARENT)

    nearness = np.zeros((height, width), np.float32)
    nearness[int(0.85 * height) :] = rng.uniform(0, 2)  # a table
    nearness[:, : width // 10] = rng.uniform(0, 2)  # a door frame
    cv2.ellipse(nearness, (int(x), int(y + 3 * side)), (int(2.3 * side), int(4.2 * side)), 0, 0, 360, 1, -1)
    return picture, cv2.GaussianBlur(nearness, (0, 0), 3)


def filmed_by_hand(frame: np.ndarray, face: np.ndarray, scene: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield RGB frames with shake, roll, parallax, sensor noise and drifting exposure, each of a random strength."""
    rng = np.random.default_rng(seed)
    picture, nearness = staged(frame, face, scene, rng)
    height, width = nearness.shape
    shake_pixels = rng.uniform(1, 9)
    shifts = shake_pixels * wander(rng, 2)
    parallaxes = shake_pixels * rng.uniform(0, 0.6) * wander(rng, 2)
    rolls = shake_pixels * rng.uniform(0, 0.003) * wander(rng, 1)[:, 0]
    gains = 1 + rng.uniform(0, 0.08) * wander(rng, 1)[:, 0]
    noise = rng.uniform(1, 7) * rng.standard_normal((2 * height, width, 1), np.float32)

    ys, xs = np.indices(nearness.shape, np.float32)
    for shift, parallax, roll, gain in zip(shifts, parallaxes, rolls, gains, strict=True):
        from_xs = xs + shift[0] + parallax[0] * nearness - roll * (ys - height / 2)
        from_ys = ys + shift[1] + parallax[1] * nearness + roll * (xs - width / 2)
        maps = from_xs.astype(np.float32), from_ys.astype(np.float32)
        moved = cv2.remap(picture, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        first_row = rng.integers(height)
        exposed = moved * np.float32(gain) + noise[first_row : first_row + height]
        yield exposed.clip(0, 255).astype(np.uint8)


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    scenes = sorted((data / "scenes").rglob("*.jpg"))
    labels = json.loads((data / "fingertips.json").read_text())
    for number, (name, label) in enumerate(sorted(labels.items())):
        heights = {int(index): np.mean(tips, axis=0)[1] for index, tips in label["fingertips"].items()}
        highest = min(heights, key=heights.__getitem__)
        frame = list(VideoReader(str(data / "signers" / Path(name).name)).read())[highest].rgb()
        for take in range(TAKES):
            seed = TAKES * number + take
            scene = decode_image(scenes[seed % len(scenes)].read_bytes())
            frames = filmed_by_hand(frame, np.array(label["face"], float), scene, seed)
            (out / f"{Path(name).stem}-{take}.mp4").write_bytes(encode_video(frames, FRAME_RATE, crf=23))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
