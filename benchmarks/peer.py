"""video2dataset beside signreel on the work that both can do: decode, resize to 224 and write shards, on one core.

Usage: python benchmarks/peer.py DATA PYTHON, where PYTHON is the interpreter of an environment that has video2dataset.
It needs ffmpeg on PATH. Start-up is left out as in prepare.py.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from prepare import COPIES, copied, signreel_seconds

import signreel

CONFIG = {
    "subsampling": {"ResolutionSubsampler": {"args": {"video_size": 168, "resize_mode": ["scale"]}}},
    "reading": {
        "yt_args": {"download_size": 360, "download_audio_rate": 44100, "yt_metadata_args": None},
        "timeout": 60,
        "sampler": None,
    },
    "storage": {"number_sample_per_shard": 64, "oom_shard_count": 5, "captions_are_subtitles": False},
    "distribution": {"processes_count": 1, "thread_count": 1, "subjob_size": 1000, "distributor": "multiprocessing"},
}


def their_seconds(python: str, source: Path, scratch: Path) -> float:
    videos = sorted(source.rglob("*.mp4"))
    (scratch / "urls.csv").write_text("\n".join(["url", *map(str, videos)]))
    (scratch / "config.yaml").write_text(json.dumps(CONFIG))
    call = "video2dataset('urls.csv', 'theirs', 'webdataset', 'csv', config='config.yaml', tmp_dir='.')"
    started = time.perf_counter()
    subprocess.run(
        [python, "-c", f"from video2dataset import video2dataset; {call}"], cwd=scratch, check=True, stdout=sys.stderr
    )
    seconds, written = time.perf_counter() - started, 0
    for shard in (scratch / "theirs").glob("*.tar"):
        with tarfile.open(shard) as files:
            written += sum(name.endswith(".mp4") for name in files.getnames())
    assert written == len(videos), f"it wrote {written} of {len(videos)} clips"
    return seconds


def all_seconds(python: str, clips: Path, copies: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        scratch, one = Path(folder), ("--workers", 1, "--quiet")
        source = copied(clips, copies, scratch / "source")
        preparing = signreel_seconds("prepare", source, scratch / "set", "--view", "whole", *one)
        prepared = signreel.load(scratch / "set")
        (scratch / "boxes.csv").write_text("\n".join(["id,x0,y0,x1,y1", *(f"{i},0,0,640,480" for i in prepared.ids)]))
        return {
            "frames": prepared.manifest.counts.frames,
            "video2dataset, to H.264 in tar": their_seconds(python, source, scratch),
            "`recrop` of whole frames, to JPEG in Parquet": signreel_seconds(
                "recrop", scratch / "set", scratch / "boxes.csv", scratch / "out", *one
            ),
            "`prepare --view whole`, which adds motion and faces": preparing,
        }


def main(data: Path, python: str) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as clips:
        for path in (data / "signers").iterdir():  # it takes no Matroska
            subprocess.run(["ffmpeg", "-v", "error", "-i", path, "-c", "copy", f"{clips}/{path.stem}.mp4"], check=True)
        once, several = (all_seconds(python, Path(clips), copies) for copies in (1, COPIES))
    frames = several.pop("frames") - once["frames"]
    print("| Tool | ms a frame |\n|---|--:|")
    for name in several:
        print(f"| {name} | {1000 * (several[name] - once[name]) / frames:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), os.path.abspath(sys.argv[2]))
