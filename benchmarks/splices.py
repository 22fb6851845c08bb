"""Make clips with a real cut: a second from the middle of one video, and then of another from the same source.

Usage: python benchmarks/splices.py OUT FOLDER... OUT is then a folder for doubts.py in which every clip deserves `cut`.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
from doubts import videos_in

from signreel.media.frames import Resampled, Span
from signreel.media.video import VideoReader, encode_video, measure

FRAME_RATE = 25
SPLICES = 10  # of each folder
HALF_SECONDS = 1  # on each side of the cut


def beside_the_middle(video: Path, *, is_before: bool) -> list[np.ndarray]:
    """Return the RGB frames just before or just after the middle of `video`, trimmed to even sides."""
    middle = measure(str(video))[0] / 2
    span = Span(max(middle - HALF_SECONDS, 0), middle) if is_before else Span(middle)
    frames = islice(Resampled(VideoReader(str(video), span), FRAME_RATE).read(), HALF_SECONDS * FRAME_RATE)
    return [frame.rgb()[: frame.size[1] // 2 * 2, : frame.size[0] // 2 * 2] for frame in frames]


def write_splices(folder: Path, out: Path) -> None:
    """Write up to SPLICES clips to `out`, each from two videos of `folder` that have the same size."""
    videos = videos_in(folder, None, seed=1)
    written = 0
    for first, second in zip(videos[::2], videos[1::2], strict=False):
        before = beside_the_middle(first, is_before=True)
        after = beside_the_middle(second, is_before=False)
        if before[0].shape == after[0].shape:
            (out / f"{folder.name}-{written}.mp4").write_bytes(encode_video(before + after, FRAME_RATE))
            written += 1
        if written == SPLICES:
            return


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for source in sys.argv[2:]:
        write_splices(Path(source).resolve(), Path(sys.argv[1]))
