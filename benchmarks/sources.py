"""The sources that the speed benchmarks make from the signer clips."""

import shutil
from pathlib import Path

import cv2

from signreel.media.images import encode_image
from signreel.media.video import VideoReader, encode_video

COPIES = 3  # a command is timed on the clips once and on this many copies, and the difference leaves out start-up


def count_frames(clips: Path) -> int:
    return sum(
        1 for path in clips.iterdir() for _ in (path.iterdir() if path.is_dir() else VideoReader(str(path)).read())
    )


def copied(clips: Path, copies: int, source: Path) -> Path:
    for copy in range(copies):
        shutil.copytree(clips, source / str(copy), copy_function=shutil.copyfile)
    return source


def other_sources(clips: Path, scratch: Path) -> dict[str, Path]:
    """Some of the clips at 1080p, between bars; and as folders of JPEG frames, as ChicagoFSWild has them."""
    for number, path in enumerate(sorted(clips.iterdir())[:8]):
        frames = [frame.rgb() for frame in VideoReader(str(path)).read()]
        (folder := scratch / "frames" / path.stem).mkdir(parents=True)
        for index, frame in enumerate(frames):
            (folder / f"{index:04d}.jpg").write_bytes(encode_image(frame, quality=90))
        if number < 3:
            wide = (
                cv2.copyMakeBorder(cv2.resize(each, (1440, 1080)), 0, 0, 240, 240, cv2.BORDER_CONSTANT)
                for each in frames
            )
            (scratch / "wide").mkdir(exist_ok=True)
            (scratch / f"wide/{path.stem}.mp4").write_bytes(encode_video(wide, 30))
    return {"1080p video": scratch / "wide", "640×480 JPEG frames": scratch / "frames"}
