"""`curate` beside `cp`, and the memory that exporting one long clip takes.

Usage: python benchmarks/copying.py CLIPS [GB], where CLIPS is a folder of videos. It needs four times GB of disk.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import signreel
from signreel.media.video import VideoReader, encode_video

LONG_FRAMES = 6000
# Through a small process, since a child's peak starts from the size of its parent.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measured(*command: object) -> tuple[float, float]:
    """Its seconds until all is on disk, and its peak memory in MB."""
    os.sync()
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *map(str, command)])
    os.sync()
    return time.perf_counter() - started, int(peak) / 1e3


def run(*args: object) -> tuple[float, float]:
    return measured(sys.executable, "-m", "signreel", *args, "--quiet")


def curating(clips: Path, scratch: Path, gigabytes: float) -> None:
    size = signreel.prepare(clips, scratch / "one").size_bytes
    print("| Set | `cp -r`, s | `curate --where`, s | Share of `cp`'s speed | Peak memory, MB |\n|---|--:|--:|--:|--:|")
    for share in (0.2, 1):
        numbers = range(round(share * gigabytes * 1e9 / size) or 1)
        copies = [shutil.copytree(scratch / "one", scratch / f"work/{n}", copy_function=os.link) for n in numbers]
        run("curate", *copies, merged := scratch / "work/merged", "--prefix-ids")
        plain, _ = measured("cp", "-r", merged, scratch / "work/cp")
        seconds, memory = run("curate", merged, scratch / "work/out", "--where", "num_frames > 0")
        made = signreel.load(merged)
        title = f"{made.manifest.size_bytes / 1e9:.1f} GB, {len(made):,} clips"
        print(f"| {title} | {plain:.1f} | {seconds:.1f} | {plain / seconds:.2f} | {memory:.0f} |", flush=True)
        shutil.rmtree(scratch / "work")


def exporting(clips: Path, scratch: Path) -> None:
    frames, sizes = [frame.rgb() for frame in VideoReader(str(min(clips.iterdir()))).read()], []
    for count in (10, LONG_FRAMES):
        (scratch / "clip.mp4").write_bytes(encode_video((frames[n % len(frames)] for n in range(count)), 30))
        sizes.append(signreel.prepare(scratch / "clip.mp4", scratch / f"set-{count}").size_bytes / 1e6)
    for name in ("tfrecord", "webdataset"):
        short, long = (
            run("export", scratch / f"set-{count}", scratch / f"{name}-{count}", "--format", name)[1]
            for count in (10, LONG_FRAMES)
        )
        times = (long - short) / sizes[1]
        print(f"{name}: a clip of {sizes[1]:.0f} MB takes {times:.1f} times that, over {short:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        curating(Path(sys.argv[1]), Path(folder), float(sys.argv[2]) if sys.argv[2:] else 8)
        exporting(Path(sys.argv[1]), Path(folder))
