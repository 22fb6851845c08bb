"""Measure how the time of `remove`, and of a rerun after it, grows with the number of spans in one recording.

Usage: python benchmarks/removing.py [SPANS...]

Two signers take turns, and each turn overlaps the next. One of them is removed. Each time is that of the Python
function, in a process that has already imported signreel.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from floors import seconds_of

import signreel
from signreel.media.video import encode_video

RATE = 25
SMALL = {"view": "whole", "size": 16, "keep": "frames", "workers": 1}


def conversation(folder: Path, spans: int) -> Path:
    """Write a tiny video and a table of its turns, each two frames long, and return the table."""
    frames = (np.full((16, 16, 3), number % 256, np.uint8) for number in range(spans + 1))
    (folder / "talk.mp4").write_bytes(encode_video(frames, RATE))
    lines = ["id,path,start,end,signer\n"]
    for number in range(spans):
        signer = "amy" if number % 2 else "bo"
        lines.append(f"{number},talk.mp4,{number / RATE},{(number + 2) / RATE},{signer}\n")
    table = folder / "turns.csv"
    table.write_text("".join(lines))
    return table


def print_row(spans: int, scratch: Path) -> None:
    """Prepare a conversation of so many spans, and time a removal from it and a rerun."""
    table = conversation(scratch, spans)
    out = scratch / "set"
    signreel.prepare(table, out, **SMALL)
    removing = seconds_of(lambda: signreel.remove(out, signer="amy", workers=1))
    rerun = seconds_of(lambda: signreel.prepare(table, out, **SMALL))
    print(f"| {spans:,} | {removing:.1f} | {rerun:.1f} |", flush=True)


def main(span_counts: list[int]) -> None:
    """Print the table, with a row for each number of spans."""
    print("| Spans | `remove`, s | A rerun after it, s |\n|--:|--:|--:|")
    for spans in span_counts:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(spans, Path(scratch))


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [2_000, 20_000])
