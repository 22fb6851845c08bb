"""Time `audit` on a large set against loading its frames, and measure its memory.

Usage: python benchmarks/audit_scale.py SET WORK CLIPS... SET is a default set of real clips, and WORK gets a set for
each number of CLIPS. Each of their clips has frames drawn at random from all of SET's, since clips that were cut from a
few real ones would truly be copies of each other.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil

import signreel
from signreel.sets.columns import schema_of
from signreel.sets.folder import shard_file
from signreel.sets.loading import Clips
from signreel.sets.manifest import write_manifest
from signreel.sets.shards import ShardWriter, read_index, read_rows
from signreel.transforms.commit import count_clips

FRAMES = 25
RATE = 25
SHARD_CLIPS = 64
LOADED_CLIPS = 5000  # loading is timed on this many, spread over the set


def shuffled_rows(real: Clips) -> Iterator[dict]:
    """Yield rows without end."""
    rng = np.random.default_rng(0)
    rows = [row for shard in real.shards for row in read_rows(real.folder, shard)]
    all_frames = [frame for row in rows for frame in row["frames"]]
    for number, row in enumerate(cycle(rows)):
        frames = [all_frames[index] for index in rng.integers(len(all_frames), size=FRAMES)]
        yield with_frames(row, str(number), frames)


def with_frames(row: dict, clip_id: str, frames: list) -> dict:
    times = (np.arange(len(frames)) / RATE).tolist()
    source = row["source"] | {"frame_rate": RATE}
    return row | {"id": clip_id, "frames": frames, "num_frames": len(frames), "times": times, "source": source}


def write_set(real_folder: str, out: Path, clips: int) -> None:
    real = signreel.load(real_folder)
    rows = islice(shuffled_rows(real), clips)
    indexes = []
    for number in range(-(-clips // SHARD_CLIPS)):
        with ShardWriter(str(out), shard_file("train", f"{number:016x}"), schema_of(real.manifest.columns)) as writer:
            for row in islice(rows, SHARD_CLIPS):
                writer.add(row | {"split": "train", "tubes": []})
        indexes.append(read_index(str(out), writer.shard))
    shards = [index.shard for index in indexes]
    write_manifest(str(out), replace(real.manifest, shards=shards, counts=count_clips(indexes, [])))


def loading_seconds(folder: Path) -> float:
    """Return how long one process takes to load all the frames, going by some whole shards."""
    clips = signreel.load(folder)
    stride = max(len(clips) // LOADED_CLIPS, 1)
    positions = [position for position in range(len(clips)) if position // SHARD_CLIPS % stride == 0]
    started = time.perf_counter()
    for position in positions:
        assert clips[position].frames is not None
    return (time.perf_counter() - started) * len(clips) / len(positions)


def audited(folder: Path) -> tuple[float, float, int]:
    """Run the command, and return its seconds, its processor seconds and the peak bytes of all its processes."""
    before = os.times()
    process = psutil.Popen([sys.executable, "-m", "signreel", "audit", folder, "--quiet"], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    assert process.returncode == 0
    after = os.times()
    processor_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, processor_seconds, peak


def main(real: str, work: Path, sizes: list[int]) -> None:
    print("| Clips | Loading, s | `audit`, s | Ratio | Ratio of processor time | Peak memory, MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    for clips in sizes:
        folder = work.resolve() / str(clips)
        if not (folder / "manifest.json").exists():
            write_set(real, folder, clips)
        shutil.rmtree(folder / ".signreel", ignore_errors=True)
        loading = loading_seconds(folder)
        seconds, processor_seconds, peak = audited(folder)
        ratios = f"{seconds / loading:.2f} | {processor_seconds / loading:.2f}"
        print(f"| {clips:,} | {loading:.0f} | {seconds:.0f} | {ratios} | {peak / 1e6:,.0f} |")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), [int(size) for size in sys.argv[3:]])
