"""How fast clips load, whole and in part, against bare JPEG decoding of the same frames.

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
EPOCHS = 5  # for the worker process, whose pipeline takes a batch to fill
SIXTEEN = np.linspace(0, 99, 16).round().astype(int)

Way = Callable[[], int]  # returns how many frames or clips it loaded


def compare(ways: dict[str, Way], unit: str) -> None:
    """Each is set against the first of its own round, since a machine's speed drifts."""
    rates = np.zeros((ROUNDS, len(ways)))
    for row in rates:
        for at, way in enumerate(ways.values()):
            started = time.perf_counter()
            row[at] = way() / (time.perf_counter() - started)
    print(f"| Way | {unit} a second | Against the first |\n|---|--:|--:|")
    for name, rate, ratio in zip(ways, np.median(rates, axis=0), np.median(rates / rates[:, :1], axis=0), strict=True):
        print(f"| {name} | {rate:,.0f} | {ratio:.2f}× |")
    print(flush=True)


def whole_clips(path: Path, column: str) -> Way:
    clips = signreel.load(path)
    return lambda: sum(len(clip[column]) for clip in clips)


def batches(path: Path, **options: object) -> Way:
    dataset = ClipDataset(path, **options)
    order = list(FrameBudgetSampler(dataset.lengths, 256)) * EPOCHS
    loader = DataLoader(dataset, batch_sampler=order, collate_fn=collate, num_workers=1, persistent_workers=True)
    return lambda: sum(int(batch["lengths"].sum()) for batch in loader)


def chosen(path: Path, indices: np.ndarray) -> Way:
    clips = signreel.load(path)
    return lambda: len([clip.read_frames(indices).shape for _ in range(4) for clip in clips])


def main(clips: Path, scratch: Path) -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    for name in ("jpeg", "h264"):
        signreel.prepare(clips, scratch / name, image_format=name)
    jpeg, h264 = scratch / "jpeg", scratch / "h264"
    images = [np.frombuffer(image, np.uint8) for clip in signreel.load(jpeg) for image in clip.encoded_frames]
    ways = {
        "Bare `cv2.imdecode`": lambda: sum(cv2.imdecode(image, cv2.IMREAD_COLOR_RGB).ndim == 3 for image in images),
        "`clip.frames`, JPEG": whole_clips(jpeg, "frames"),
        "`clip.frames`, H.264": whole_clips(h264, "frames"),
        "Batches of frames from one worker process, JPEG": batches(jpeg, columns=["frames"]),
        "The same with priors": batches(jpeg),
        "The same with priors, H.264": batches(h264),
    }
    compare(ways, "Frames")
    frames = cycle(chain.from_iterable(clip.frames for clip in signreel.load(jpeg)[:20]))
    (scratch / "long").mkdir()
    for number in range(8):
        (scratch / f"long/{number}.mp4").write_bytes(encode_video(islice(frames, 100), 25, crf=12))
    for name in ("jpeg", "h264"):
        signreel.prepare(scratch / "long", scratch / f"long-{name}", image_format=name, view="whole", keep="frames")
    ways = {
        "All 100 frames, JPEG": chosen(scratch / "long-jpeg", np.arange(100)),
        "16 spread over them, JPEG": chosen(scratch / "long-jpeg", SIXTEEN),
        "16 spread over them, H.264": chosen(scratch / "long-h264", SIXTEEN),
    }
    compare(ways, "Clips")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
