"""Make the sources that the speed benchmarks run on, from a folder of videos."""

import shutil
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from signreel.media.video import VideoReader, encode_video

COPIES = 3  # a command is timed on the clips once and on this many copies, and the difference leaves out start-up
SIZES = {"210×260": (210, 260), "640×480": (640, 480), "1080p": (1920, 1080)}
RATE = 25


def count_frames(clips: Path) -> int:
    """Return how many frames the videos in a folder have together."""
    return sum(1 for path in clips.iterdir() for _ in VideoReader(str(path)).read())


def copied(clips: Path, copies: int, source: Path) -> Path:
    """Fill the folder `source` with numbered copies of the folder `clips`, and return it."""
    for number in range(copies):
        shutil.copytree(clips, source / str(number), copy_function=shutil.copyfile)
    return source


def fitted(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale a picture to the height of `size`, and then cut or widen it at both sides to the width."""
    width, height = size
    scaled_width = round(rgb.shape[1] * height / rgb.shape[0])
    scaled = cv2.resize(rgb, (scaled_width, height))
    margin = (abs(width - scaled_width) + 1) // 2
    if scaled_width > width:
        return scaled[:, margin : margin + width]
    return cv2.copyMakeBorder(scaled, 0, 0, margin, margin, cv2.BORDER_REPLICATE)[:, :width]


def resized(clips: Path, size: tuple[int, int], lengths: Sequence[int], folder: Path) -> Path:
    """Fill `folder` with an H.264 video of `size` for each of the `lengths` in frames, and return it.

    Each is made from another of the clips, which is played to and fro from its middle.
    """
    folder.mkdir(parents=True)
    for number, (path, length) in enumerate(zip(sorted(clips.iterdir()), lengths, strict=False)):
        frames = list(VideoReader(str(path)).read())
        middle = len(frames) // 2
        played = islice(cycle(frames + frames[::-1]), middle, middle + length)
        pictures = (fitted(frame.rgb(), size) for frame in played)
        (folder / f"{number}.mp4").write_bytes(encode_video(pictures, RATE))
    return folder
