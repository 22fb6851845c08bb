"""Make altered copies of videos, in the ways that copies on the web differ from their originals.

Usage: python benchmarks/copies.py OUT TABLE N. It copies N of the videos in TABLE, each in the next of the ways, and
writes OUT/clips.csv. A copy's id is its original's, followed by @ and the way.
"""

import csv
import random
import sys
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from signreel.media.video import VideoReader, encode_video

CRF = 30
MOST_HEIGHT = 480


@dataclass(frozen=True)
class Video:
    frames: list[np.ndarray]
    rate: int

    def map(self, change) -> "Video":
        return replace(self, frames=[change(frame) for frame in self.frames])


def read_video(path: Path) -> Video:
    """Return a video's RGB frames, shrunk if they are higher than MOST_HEIGHT."""
    frames = []
    times = []
    for frame in VideoReader(str(path)).read():
        scale = min(MOST_HEIGHT / frame.size[1], 1)
        frames.append(frame.rgb((round(frame.size[0] * scale), round(frame.size[1] * scale))))
        times.append(frame.seconds)
    even_times = np.linspace(times[0], times[-1], len(times))
    nearest = np.abs(even_times[:, None] - times).argmin(axis=1)
    return Video([frames[index] for index in nearest], round((len(times) - 1) / (times[-1] - times[0])))


def halved(video: Video) -> Video:
    return video.map(lambda frame: cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def squeezed(video: Video) -> Video:
    """Resize the picture to three quarters of its width, as a wrong aspect ratio does."""
    return video.map(lambda frame: cv2.resize(frame, None, fx=0.75, fy=1, interpolation=cv2.INTER_AREA))


def cropped(video: Video) -> Video:
    height, width = video.frames[0].shape[:2]
    return video.map(lambda frame: frame[height // 30 : height * 88 // 100, width * 15 // 100 : width * 90 // 100])


def mirrored(video: Video) -> Video:
    return video.map(lambda frame: frame[:, ::-1])


def resampled(video: Video) -> Video:
    rate = 15 if video.rate > 20 else 24
    picked = np.arange(0, len(video.frames) - 0.5, video.rate / rate).round().astype(int)
    return Video([video.frames[index] for index in picked], rate)


def retimed(video: Video) -> Video:
    """Play every frame, but at another rate."""
    return replace(video, rate=round(video.rate * 5 / 6))


def boxed(video: Video) -> Video:
    """Put the picture in a black frame, and lay a logo over its corner."""
    height, width = video.frames[0].shape[:2]

    def box(frame: np.ndarray) -> np.ndarray:
        frame = cv2.copyMakeBorder(frame, height // 8, height // 8, width // 4, width // 4, cv2.BORDER_CONSTANT)
        cv2.rectangle(frame, (width // 5, height * 7 // 8), (width * 6 // 10, height * 11 // 10), (200, 30, 30), -1)
        return cv2.putText(frame, "TV", (width // 4, height), cv2.FONT_HERSHEY_DUPLEX, height / 250, (255, 255, 255), 3)

    return video.map(box)


def trimmed(video: Video) -> Video:
    """Keep a stretch from the middle, and brighten it."""
    kept = video.frames[len(video.frames) * 3 // 10 : len(video.frames) * 9 // 10]
    return replace(video, frames=kept).map(lambda frame: cv2.convertScaleAbs(frame, alpha=1.1, beta=15))


def overlapping(video: Video) -> Video:
    """Keep the last 55%, and go on with other movement, which is the start played backwards."""
    cut = len(video.frames) * 45 // 100
    return replace(video, frames=video.frames[cut:] + video.frames[cut:0:-1])


def all_at_once(video: Video) -> Video:
    return halved(boxed(resampled(mirrored(trimmed(video)))))


WAYS = [halved, squeezed, cropped, mirrored, resampled, retimed, boxed, trimmed, overlapping, all_at_once]


def write_copy(video: Video, path: Path) -> None:
    """Encode a video coarsely, trimmed to even sides."""
    height, width = video.frames[0].shape[:2]
    even = video.map(lambda frame: frame[: height // 2 * 2, : width // 2 * 2])
    path.write_bytes(encode_video(even.frames, video.rate, crf=CRF))


def write_copies(table: Path, count: int, out: Path) -> Path:
    """Copy `count` of the table's videos into `out`, and return the table of the copies."""
    with table.open() as file:
        rows = random.Random(0).sample(list(csv.DictReader(file)), count)
    out.mkdir(parents=True, exist_ok=True)
    with (out / "clips.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "path"])
        for number, (row, way) in enumerate(zip(rows, cycle(WAYS))):
            write_copy(way(read_video(table.parent / row["path"])), out / f"{number}.mp4")
            writer.writerow([f"{row['id']}@{way.__name__}", f"{number}.mp4"])
    return out / "clips.csv"


if __name__ == "__main__":
    write_copies(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[1]))
