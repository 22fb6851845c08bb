"""Time signreel beside video2dataset, on the work that both can do: decode, resize to 224 wide, and write Parquet.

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
# This is video2dataset's own command line. The release lacks an attribute, and without it fails whenever it resizes.
PROGRAM = """
from video2dataset.main import main
from video2dataset.subsamplers import ResolutionSubsampler

ResolutionSubsampler.encode_formats = {"video": "mp4"}
if __name__ == "__main__":
    main()
"""
OFFLINE = {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}
SIGNREEL = (sys.executable, "-m", "signreel")

# A command gives the arguments that turn a source into OUT. It may first write files that it needs beside OUT.
Command = Callable[[Path, Path], list[object]]


def install_peer(env: Path) -> str | None:
    """Install video2dataset into `env` unless it is there. Return why it cannot be run, or None if it can."""
    if not shutil.which("ffmpeg"):
        return "ffmpeg is not on PATH"
    if (env / "bin/video2dataset").exists():
        return None
    subprocess.run([sys.executable, "-m", "venv", env], check=True)
    install = [env / "bin/pip", "install", "--quiet", *REQUIREMENTS]
    pip = subprocess.run(install, capture_output=True, text=True, check=False)
    if pip.returncode:
        return f"it did not install ({pip.stderr.strip().splitlines()[-1]})"
    return None


def video2dataset(env: Path) -> Command:
    """Return the command that runs video2dataset from the virtual environment `env`."""

    def command(source: Path, out: Path) -> list[object]:
        paths = out.with_name("paths.txt")
        config = out.with_name("config.yaml")
        program = out.with_name("program.py")
        paths.write_text("".join(f"{path}\n" for path in source.glob("*/*")))
        config.write_text(json.dumps(CONFIG))
        program.write_text(PROGRAM)
        formats = ["--input_format=txt", "--output_format=parquet", f"--tmp_dir={out.parent}"]
        return [env / "bin/python", program, paths, f"--output_folder={out}", f"--config={config}", *formats]

    return command


def prepare(image_format: str) -> Command:
    """Return the command that has signreel do the same work."""
    options = ["--view", "whole", "--keep", "frames", "--image-format", image_format, "--quiet"]
    return lambda source, out: [*SIGNREEL, "prepare", source, out, *options]


def children_seconds() -> float:
    """Return the processor's time in all the child processes that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def count_written(shards: list[Path]) -> int:
    """Return how many clips the shards hold. video2dataset gives a clip that failed a row too, with its status."""
    rows = [row for shard in shards for row in pq.read_table(shard).to_pylist()]
    return sum(row.get("status", "success") == "success" for row in rows)


def cost(command: Command, clips: Path, copies: int) -> tuple[float, int]:
    """Run a command on so many copies of the clips. Return the processor's seconds, and the bytes of the shards."""
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        out = Path(scratch, "out")
        arguments = [str(argument) for argument in command(source, out)]
        seconds_before = children_seconds()
        subprocess.run(arguments, check=True, capture_output=True, env={**os.environ, **OFFLINE, "HF_HOME": scratch})
        seconds = children_seconds() - seconds_before

        shards = list(out.rglob("*.parquet"))
        if count_written(shards) != len(list(source.glob("*/*"))):
            raise SystemExit(f"{' '.join(arguments)} did not write every clip")
        return seconds, sum(shard.stat().st_size for shard in shards)


def main(clips: Path, env: Path) -> None:
    """Print the table, with a row for video2dataset and one for each of signreel's formats."""
    if cause := install_peer(env):
        print(f"{RELEASE} was not run: {cause}")
        return
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    frames = count_frames(clips)
    commands = {
        "`video2dataset`": video2dataset(env),
        "`signreel prepare --view whole --keep frames`": prepare("jpeg"),
        "The same with `--image-format h264`": prepare("h264"),
    }
    print("| Command | ms a frame | Times as fast | kB a frame |\n|---|--:|--:|--:|")
    peer_milliseconds = None
    for name, command in commands.items():
        cost(command, clips, 1)  # a first start is slower, and would hide the time of the copies
        seconds_for_one, size_bytes = cost(command, clips, 1)
        seconds_for_several, _ = cost(command, clips, COPIES)
        milliseconds = 1000 * (seconds_for_several - seconds_for_one) / ((COPIES - 1) * frames)
        if peer_milliseconds is None:
            peer_milliseconds = milliseconds
        kilobytes = size_bytes / frames / 1000
        print(
            f"| {name} | {milliseconds:.1f} | {peer_milliseconds / milliseconds:.1f}× | {kilobytes:.1f} |", flush=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
