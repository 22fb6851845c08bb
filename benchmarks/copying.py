"""Time `curate` beside `cp`, and measure the memory that exporting one long clip takes.

Usage: python benchmarks/copying.py CLIPS [GB], where CLIPS is a folder of videos. It needs four times GB of disk.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import signreel
from signreel.media.video import VideoReader, encode_video

SHORT_FRAMES = 10
LONG_FRAMES = 6000
# A command is started from this small program, since a child's peak memory starts from the size of its parent.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Usage(NamedTuple):
    """What one command took."""

    seconds: float  # until all that it wrote was on the disk
    peak_megabytes: float


def usage_of(*command: object) -> Usage:
    """Run a command, and return what it took."""
    os.sync()
    started = time.perf_counter()
    peak_kilobytes = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *map(str, command)])
    os.sync()
    return Usage(time.perf_counter() - started, int(peak_kilobytes) / 1e3)


def run_signreel(*arguments: object) -> Usage:
    """Run a signreel command, and return what it took."""
    return usage_of(sys.executable, "-m", "signreel", *arguments, "--quiet")


def curating(clips: Path, scratch: Path, gigabytes: float) -> None:
    """Print how fast `curate` copies a set of `gigabytes`, and a set of a fifth of that."""
    small_set = scratch / "one"
    small_bytes = signreel.prepare(clips, small_set).size_bytes
    work = scratch / "work"
    merged = work / "merged"
    print("| Set | `cp -r`, s | `curate --where`, s | Share of `cp`'s speed | Peak memory, MB |\n|---|--:|--:|--:|--:|")
    for share in (0.2, 1):
        copy_count = max(round(share * gigabytes * 1e9 / small_bytes), 1)
        copies = [shutil.copytree(small_set, work / str(number), copy_function=os.link) for number in range(copy_count)]
        run_signreel("curate", *copies, merged, "--prefix-ids")

        cp = usage_of("cp", "-r", merged, work / "cp")
        curate = run_signreel("curate", merged, work / "out", "--where", "num_frames > 0")
        large_set = signreel.load(merged)
        title = f"{large_set.manifest.size_bytes / 1e9:.1f} GB, {len(large_set):,} clips"
        times = f"{cp.seconds:.1f} | {curate.seconds:.1f} | {cp.seconds / curate.seconds:.2f}"
        print(f"| {title} | {times} | {curate.peak_megabytes:.0f} |", flush=True)
        shutil.rmtree(work)


def exporting(clips: Path, scratch: Path) -> None:
    """Print how much more memory each export takes for a long clip than for a short one."""
    frames = [frame.rgb() for frame in VideoReader(str(min(clips.iterdir()))).read()]
    video = scratch / "clip.mp4"
    for name, length in (("short", SHORT_FRAMES), ("long", LONG_FRAMES)):
        video.write_bytes(encode_video(islice(cycle(frames), length), 30))
        signreel.prepare(video, scratch / name)
    clip_megabytes = signreel.load(scratch / "long").manifest.size_bytes / 1e6
    for export in ("tfrecord", "webdataset"):
        short = run_signreel("export", scratch / "short", scratch / f"{export}-short", "--format", export)
        long = run_signreel("export", scratch / "long", scratch / f"{export}-long", "--format", export)
        multiple = (long.peak_megabytes - short.peak_megabytes) / clip_megabytes
        print(
            f"{export}: a clip of {clip_megabytes:.0f} MB takes {multiple:.1f} times that, "
            f"over {short.peak_megabytes:.0f} MB."
        )


if __name__ == "__main__":
    largest_gigabytes = float(sys.argv[2]) if len(sys.argv) > 2 else 8
    with tempfile.TemporaryDirectory() as folder:
        curating(Path(sys.argv[1]), Path(folder), largest_gigabytes)
        exporting(Path(sys.argv[1]), Path(folder))
