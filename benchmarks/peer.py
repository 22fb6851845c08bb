"""signreel beside video2dataset, on the work that both can do: decode, resize to 224 wide, and write Parquet shards.

Usage: python benchmarks/peer.py CLIPS ENV, where CLIPS is a folder of videos.

video2dataset is installed into the virtual environment ENV (6 GB) if it is not there, and needs `ffmpeg` on PATH.
Everything is pinned to one core. Time is that of the processor, since video2dataset idles between polls, and
start-up is left out as in prepare.py.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from sources import COPIES, copied, count_frames

RELEASE = "video2dataset==1.3.0"
REQUIREMENTS = (RELEASE, "pyarrow<22")  # the latest does not import beside the NumPy 1 that it pins
CONFIG = {
    "subsampling": {"ResolutionSubsampler": {"args": {"width": 224, "resize_mode": "scale"}}},
    "reading": {"yt_args": {}, "timeout": 60, "sampler": None},
    "storage": {"number_sample_per_shard": 64, "oom_shard_count": 5, "captions_are_subtitles": False},
    "distribution": {"processes_count": 1, "thread_count": 1, "subjob_size": 1000, "distributor": "multiprocessing"},
}
# Its own command line, with the attribute for lack of which this release fails whenever it resizes.
PROGRAM = """
from video2dataset.main import main
from video2dataset.subsamplers import ResolutionSubsampler

ResolutionSubsampler.encode_formats = {"video": "mp4"}
if __name__ == "__main__":
    main()
"""
OFFLINE = {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}
SIGNREEL = (sys.executable, "-m", "signreel")

Command = Callable[[Path, Path], list[object]]  # of the source and OUT; it may first write beside OUT


def why_not_installed(env: Path) -> str | None:
    if not shutil.which("ffmpeg"):
        return "ffmpeg is not on PATH"
    if (env / "bin/video2dataset").exists():
        return None
    subprocess.run([sys.executable, "-m", "venv", env], check=True)
    pip = subprocess.run(
        [env / "bin/pip", "install", "--quiet", *REQUIREMENTS], capture_output=True, text=True, check=False
    )
    return f"it did not install ({pip.stderr.strip().splitlines()[-1]})" if pip.returncode else None


def video2dataset(env: Path) -> Command:
    def command(source: Path, out: Path) -> list[object]:
        (paths := out.with_name("paths.txt")).write_text("".join(f"{path}\n" for path in source.glob("*/*")))
        (config := out.with_name("config.yaml")).write_text(json.dumps(CONFIG))
        (program := out.with_name("program.py")).write_text(PROGRAM)
        formats = ["--input_format=txt", "--output_format=parquet", f"--tmp_dir={out.parent}"]
        return [env / "bin/python", program, paths, f"--output_folder={out}", f"--config={config}", *formats]

    return command


def prepare(image_format: str) -> Command:
    options = ["--view", "whole", "--keep", "frames", "--image-format", image_format, "--quiet"]
    return lambda source, out: [*SIGNREEL, "prepare", source, out, *options]


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(command: Command, clips: Path, copies: int) -> tuple[float, int]:
    """Seconds, and the bytes of its shards."""
    with tempfile.TemporaryDirectory() as scratch:
        source, out = copied(clips, copies, Path(scratch, "source")), Path(scratch, "out")
        call, before = list(map(str, command(source, out))), children_seconds()
        subprocess.run(call, check=True, capture_output=True, env={**os.environ, **OFFLINE, "HF_HOME": scratch})
        seconds, shards = children_seconds() - before, list(out.rglob("*.parquet"))
        rows = [row for shard in shards for row in pq.read_table(shard).to_pylist()]
        if sum(row.get("status", "success") == "success" for row in rows) != len(list(source.glob("*/*"))):
            raise SystemExit(f"{' '.join(call)} did not write every clip")
        return seconds, sum(shard.stat().st_size for shard in shards)


def main(clips: Path, env: Path) -> None:
    if cause := why_not_installed(env):
        print(f"{RELEASE} was not run: {cause}")
        return
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    times = []
    frames = count_frames(clips)
    print("| Command | ms a frame | Times as fast | kB a frame |\n|---|--:|--:|--:|")
    for name, command in (
        ("`video2dataset`", video2dataset(env)),
        ("`signreel prepare --view whole --keep frames`", prepare("jpeg")),
        ("The same with `--image-format h264`", prepare("h264")),
    ):
        cost(command, clips, 1)  # a first start is slower, and would hide the time of the copies
        (once, size), (several, _) = cost(command, clips, 1), cost(command, clips, COPIES)
        times.append((several - once) / ((COPIES - 1) * frames))
        print(
            f"| {name} | {1000 * times[-1]:.1f} | {times[0] / times[-1]:.1f}× | {size / frames / 1000:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
