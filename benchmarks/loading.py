"""Measure how fast clips load, whole and in part, against bare JPEG decoding of the same frames.

Usage: python benchmarks/loading.py CLIPS, where CLIPS is a folder of videos.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import chain, cycle, islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

import signreel
from signreel.media.video import encode_video
from signreel.training import ClipDataset, FrameBudgetSampler, collate

ROUNDS = 9
EPOCHS = 5  # a worker process is timed over so many, since its pipeline takes a batch to fill
BATCH_FRAMES = 256
LONG_CLIPS = 8
LONG_FRAMES = 100
READS_OF_A_LONG_CLIP = 4

Way = Callable[[], int]  # a way to load, which returns how many frames or clips it loaded


def compare(ways: dict[str, Way], unit: str) -> None:
    """Print each way's median speed. Each is set against the first of its own round, since a machine's speed drifts."""
    rates = np.zeros((ROUNDS, len(ways)))
    for round_rates in rates:
        for number, way in enumerate(ways.values()):
            started = time.perf_counter()
            loaded = way()
            round_rates[number] = loaded / (time.perf_counter() - started)
    median_rates = np.median(rates, axis=0)
    median_ratios = np.median(rates / rates[:, :1], axis=0)
    print(f"| Way | {unit} a second | Against the first |\n|---|--:|--:|")
    for name, rate, ratio in zip(ways, median_rates, median_ratios, strict=True):
        print(f"| {name} | {rate:,.0f} | {ratio:.2f}× |")
    print(flush=True)


def bare_decoding(path: Path) -> Way:
    """Return the way that decodes a set's JPEG files, which are in memory already, with OpenCV alone."""
    images = [np.frombuffer(image, np.uint8) for clip in signreel.load(path) for image in clip.encoded_frames]

    def decode() -> int:
        for image in images:
            cv2.imdecode(image, cv2.IMREAD_COLOR_RGB)
        return len(images)

    return decode


def whole_clips(path: Path) -> Way:
    """Return the way that takes each clip's frames from `signreel.load`."""
    clips = signreel.load(path)
    return lambda: sum(len(clip["frames"]) for clip in clips)


def batches(path: Path, **options: object) -> Way:
    """Return the way that takes batches from one worker process of a DataLoader."""
    dataset = ClipDataset(path, **options)
    order = list(FrameBudgetSampler(dataset.lengths, BATCH_FRAMES)) * EPOCHS
    loader = DataLoader(dataset, batch_sampler=order, collate_fn=collate, num_workers=1, persistent_workers=True)
    return lambda: sum(int(batch["lengths"].sum()) for batch in loader)


def chosen_frames(path: Path, count: int) -> Way:
    """Return the way that reads `count` frames, evenly spread, from each of a set's long clips."""
    clips = signreel.load(path)
    indices = np.linspace(0, LONG_FRAMES - 1, count).round().astype(int)

    def read() -> int:
        for _ in range(READS_OF_A_LONG_CLIP):
            for clip in clips:
                clip.read_frames(indices)
        return READS_OF_A_LONG_CLIP * len(clips)

    return read


def write_long_clips(short_set: Path, folder: Path) -> None:
    """Fill `folder` with long videos, made by running together the frames of a set's first clips."""
    frames = cycle(chain.from_iterable(clip.frames for clip in signreel.load(short_set)[:20]))
    folder.mkdir()
    for number in range(LONG_CLIPS):
        (folder / f"{number}.mp4").write_bytes(encode_video(islice(frames, LONG_FRAMES), 25, crf=12))


def main(clips: Path, scratch: Path) -> None:
    """Print one table for loading whole clips, and one for loading some frames of each."""
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    jpeg = scratch / "jpeg"
    h264 = scratch / "h264"
    signreel.prepare(clips, jpeg, image_format="jpeg")
    signreel.prepare(clips, h264, image_format="h264")
    whole_ways = {
        "Bare `cv2.imdecode`": bare_decoding(jpeg),
        "`clip.frames`, JPEG": whole_clips(jpeg),
        "`clip.frames`, H.264": whole_clips(h264),
        "Batches of frames from one worker process, JPEG": batches(jpeg, columns=["frames"]),
        "The same with priors": batches(jpeg),
        "The same with priors, H.264": batches(h264),
    }
    compare(whole_ways, "Frames")

    long_videos = scratch / "long"
    long_jpeg = scratch / "long-jpeg"
    long_h264 = scratch / "long-h264"
    write_long_clips(jpeg, long_videos)
    signreel.prepare(long_videos, long_jpeg, image_format="jpeg", view="whole", keep="frames")
    signreel.prepare(long_videos, long_h264, image_format="h264", view="whole", keep="frames")
    partial_ways = {
        f"All {LONG_FRAMES} frames, JPEG": chosen_frames(long_jpeg, LONG_FRAMES),
        "16 spread over them, JPEG": chosen_frames(long_jpeg, 16),
        "16 spread over them, H.264": chosen_frames(long_h264, 16),
    }
    compare(partial_ways, "Clips")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
