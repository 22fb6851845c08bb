"""How `remove`, and a rerun after it, grow with the number of spans in one recording.

Usage: python benchmarks/removing.py [SPANS...]

Two signers take turns, and each turn overlaps the next. One of them is removed. Each time is that of the Python
function, in a process that has already imported signreel.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import signreel
from signreel.media.video import encode_video

RATE = 25
SMALL = {"view": "whole", "size": 16, "keep": "frames", "workers": 1}


def conversation(folder: Path, spans: int) -> Path:
    """Write a tiny video and a table of its turns, and return the table."""
    frames = (np.full((16, 16, 3), number % 256, np.uint8) for number in range(spans + 1))
    (folder / "talk.mp4").write_bytes(encode_video(frames, RATE))
    rows = [f"{n},talk.mp4,{n / RATE},{(n + 2) / RATE},{'amy' if n % 2 else 'bo'}\n" for n in range(spans)]
    table = folder / "turns.csv"
    table.write_text("id,path,start,end,signer\n" + "".join(rows))
    return table


def seconds(command: Callable[..., object], *args: object, **options: object) -> float:
    started = time.perf_counter()
    command(*args, **options)
    return time.perf_counter() - started


def main(sizes: list[int]) -> None:
    print("| Spans | `remove`, s | A rerun after it, s |\n|--:|--:|--:|")
    for spans in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            table = conversation(Path(scratch), spans)
            out = Path(scratch, "set")
            signreel.prepare(table, out, **SMALL)
            removing = seconds(signreel.remove, out, signer="amy", workers=1)
            rerun = seconds(signreel.prepare, table, out, **SMALL)
        print(f"| {spans:,} | {removing:.1f} | {rerun:.1f} |", flush=True)


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [2_000, 20_000])
