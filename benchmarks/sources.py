"""The sources that the speed benchmarks make from a folder of videos."""

import shutil
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import cv2

from signreel.media.video import VideoReader, encode_video

COPIES = 3  # a command is timed on the clips once and on this many copies, and the difference leaves out start-up
SIZES = {"210×260": (210, 260), "640×480": (640, 480), "1080p": (1920, 1080)}


def count_frames(clips: Path) -> int:
    return sum(1 for path in clips.iterdir() for _ in VideoReader(str(path)).read())


def copied(clips: Path, copies: int, source: Path) -> Path:
    for copy in range(copies):
        shutil.copytree(clips, source / str(copy), copy_function=shutil.copyfile)
    return source


def resized(clips: Path, size: tuple[int, int], lengths: Sequence[int], folder: Path) -> Path:
    """An H.264 file of each length in frames, played to and fro from its middle, and cut or widened at the sides."""
    folder.mkdir(parents=True)
    for number, (path, length) in enumerate(zip(sorted(clips.iterdir()), lengths, strict=False)):
        frames = list(VideoReader(str(path)).read())
        width = round(frames[0].size[0] * size[1] / frames[0].size[1])
        extra, spare = (max(difference + 1, 0) // 2 for difference in (size[0] - width, width - size[0]))
        chosen = islice(cycle(frames + frames[::-1]), len(frames) // 2, len(frames) // 2 + length)
        scaled = (cv2.resize(frame.rgb(), (width, size[1])) for frame in chosen)
        fitted = (cv2.copyMakeBorder(each, 0, 0, extra, extra, cv2.BORDER_REPLICATE)[:, spare:] for each in scaled)
        (folder / f"{number}.mp4").write_bytes(encode_video((each[:, : size[0]] for each in fitted), 25))
    return folder
