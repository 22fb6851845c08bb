"""Score `segment` on spliced recordings, or on the true signs of a real one, or time it against `prepare`."""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.options import SourceOptions
from signreel.segmenting.signing import joined

STEP = 0.01  # in seconds
COLLAR_SECONDS = 0.25  # the lenient figures pass over this much at each side of every start and end of signing
DISSOLVE_SHARE = 0.1  # a row may have this much of a dissolve's end, which cannot be seen
LAGS = [-2, 0, 1.5, 3, 4.5, 6]
LAG_SPREAD = 0.5
TIMED_ROUNDS = 3


def rows_of(table: Path, video: Path) -> list[dict]:
    with table.open() as file:
        rows = [row for row in csv.DictReader(file) if Path(row["path"]).name == video.name]
    return [row | {name: float(row[name]) for name in ("start", "end", "x0", "y0", "x1", "y1")} for row in rows]


def is_of(row: dict, box: list) -> bool:
    """Say whether a row's box has its middle in the true box, and is not far larger."""
    left, top, right, bottom = box
    is_inside = left < (row["x0"] + row["x1"]) / 2 < right and top < (row["y0"] + row["y1"]) / 2 < bottom
    return is_inside and row["x1"] - row["x0"] < 2 * (right - left)


def count_seconds(rows: list[dict], truth: dict, totals: Counter) -> None:
    """Add up the seconds of signing and of rows, and those that agree. A dissolve's seconds are nobody's signing."""
    times = np.arange(0, max(until for *_, until in truth["signing"]) + 60, STEP)

    def during(start: float, end: float) -> np.ndarray:
        return (start <= times) & (times < end)

    is_dissolving = np.any([during(*span) for span in truth["transitions"]], axis=0)
    ends = [time for _, _, *span in truth["signing"] for time in span]
    is_clear = ~np.any([during(time - COLLAR_SECONDS, time + COLLAR_SECONDS) for time in ends], axis=0)

    def add(name: str, is_counted: np.ndarray) -> None:
        totals[name] += is_counted.sum() * STEP
        totals[name, "lenient"] += (is_counted & is_clear).sum() * STEP

    for kind, box, start, end in truth["signing"]:
        is_signing = during(start, end) & ~is_dissolving
        is_found = is_signing & np.any([during(row["start"], row["end"]) & is_of(row, box) for row in rows], axis=0)
        add("signing", is_signing)
        add("found", is_found)
        if (missed := (is_signing & ~is_found).sum() * STEP) > 2 * COLLAR_SECONDS:
            print(f"  missed {missed:.1f} s of {start:.1f}-{end:.1f} ({kind})")
    for row in rows:
        is_kept = during(row["start"], row["end"])
        is_right = is_kept & np.any([during(*span) & is_of(row, box) for _, box, *span in truth["signing"]], axis=0)
        add("kept", is_kept)
        add("right", is_right)
        if (wrong := (is_kept & ~is_right).sum() * STEP) > 3 * COLLAR_SECONDS:
            print(f"  {wrong:.1f} s of {row['id']} is not signing")


def count_crossings(rows: list[dict], truth: dict, totals: Counter) -> None:
    for start, end in truth["transitions"]:
        faint = DISSOLVE_SHARE * (end - start) + STEP / 2
        totals["transitions"] += 1
        for row in rows:
            if row["start"] < end - faint and start + faint < row["end"]:
                print(f"  {row['id']} meets the transition at {start}-{end}")
                totals["crossing" if row["start"] < start and end < row["end"] else "touching"] += 1


def as_clock(seconds: float) -> str:
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"


def count_cues(video: Path, truth: dict, folder: Path, totals: Counter) -> None:
    """Write cues that come early by each of the lags, and count those that `segment` puts back on their signing."""
    spans = joined(sorted((start, end) for _, _, start, end in truth["signing"] if end - start > 1), -STEP)
    draws = random.Random(0)
    for lag in LAGS:
        lines = ["WEBVTT"]
        for number, (start, end) in enumerate(spans):
            early = lag + draws.uniform(-LAG_SPREAD, LAG_SPREAD)
            if start >= early:
                lines.append(f"{as_clock(start - early)} --> {as_clock(end - early)}\n{number}")
                totals["cues"] += 1
        cues = folder / f"{video.stem}.vtt"
        cues.write_text("\n\n".join(lines))
        table = folder / f"{video.stem}.csv"
        found_lag = signreel.segment(video, table, annotations=cues).lags[video.stem]
        totals["no evidence"] += found_lag is None
        for row in rows_of(table, video):
            start, end = spans[int(row["label"])]
            shared = min(end, row["end"]) - max(start, row["start"])
            totals["fitted"] += shared / (max(end, row["end"]) - min(start, row["start"])) > 0.5


def score_spliced(folder: Path) -> None:
    scored = folder / "scored"
    totals: Counter = Counter()
    for video in sorted(folder.glob("*.mp4")):
        truth = json.loads(video.with_suffix(".json").read_text())
        table = scored / f"{video.stem}.csv"
        totals["seconds"] += signreel.segment(video, table).seconds
        rows = rows_of(table, video)
        totals["rows"] += len(rows)
        count_seconds(rows, truth, totals)
        count_crossings(rows, truth, totals)
        count_cues(video, truth, scored, totals)

    print(
        f"{totals['seconds']:.0f} s, with {totals['signing']:.0f} s of signing and {totals['transitions']} transitions"
    )
    for text, part, whole in [("Signing found", "found", "signing"), ("Found that is signing", "right", "kept")]:
        lenient = totals[part, "lenient"] / totals[whole, "lenient"]
        print(f"{text}: {totals[part] / totals[whole]:.1%}, or {lenient:.1%} with the collar")
    print(f"Of {totals['rows']} rows, {totals['crossing']} cross a transition and {totals['touching']} reach into one")
    print(
        f"Cues with an IoU over 0.5: {totals['fitted']} of {totals['cues']}; no evidence {totals['no evidence']} times"
    )


def spans_in(video: Path, elan: Path, tier: str) -> list[tuple[float, float]]:
    """Return the start and end in seconds of each annotation on a tier."""
    annotated = read_corpus(video, SourceOptions(corpus="annotations", annotations=elan, tier=tier))
    return [(clip.start, clip.end) for clip in annotated.clips]


def score_signs(video: Path, elan: Path, sign_tier: str, sentence_tier: str) -> None:
    """Part a recording into rows of up to 8 s, and set those against its true signs and sentences."""
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "spans.csv")
        signreel.segment(video, table, max_seconds=8)
        rows = rows_of(table, video)
    signs, sentences = (spans_in(video, elan, tier) for tier in (sign_tier, sentence_tier))
    whole = sum(any(row["start"] <= start and end <= row["end"] for row in rows) for start, end in signs)
    print(f"{whole} of {len(signs)} signs lie whole inside one of {len(rows)} rows")
    inner_ends = np.array([row["end"] for row in rows[:-1]])
    any_times = np.arange(rows[0]["start"], rows[-1]["end"], STEP)
    for name, times in {"the rows' inner ends": inner_ends, "all moments": any_times}.items():
        distances = np.abs(times[:, None] - np.ravel(sentences)).min(axis=1)
        print(f"From {name} to a sentence's end: median {np.median(distances):.2f} s, most {max(distances):.2f} s")


def time_against_prepare(video: Path) -> None:
    """Run the two commands by turns with one worker, and print the least time of each."""
    seconds: dict[str, list[float]] = {"segment": [], "prepare": []}
    for _ in range(TIMED_ROUNDS):
        for command, out in {"segment": "spans.csv", "prepare": "set"}.items():
            with tempfile.TemporaryDirectory() as scratch:
                arguments = [command, video, Path(scratch, out), "--workers", "1", "--quiet"]
                started = time.perf_counter()
                subprocess.run([sys.executable, "-m", "signreel", *arguments], check=True, capture_output=True)
                seconds[command].append(time.perf_counter() - started)
    segmenting, preparing = map(min, seconds.values())
    print(f"segment {segmenting:.1f} s, prepare {preparing:.1f} s, ratio {segmenting / preparing:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spliced", type=Path, help="a folder of what recordings.py wrote, which gains scored/")
    parser.add_argument("--signs", nargs=4, metavar=("VIDEO", "EAF", "SIGN_TIER", "SENTENCE_TIER"))
    parser.add_argument("--time", type=Path, metavar="VIDEO")
    call = parser.parse_args()
    if call.spliced:
        score_spliced(call.spliced.resolve())
    if call.signs:
        video, elan, *tiers = call.signs
        score_signs(Path(video), Path(elan), *tiers)
    if call.time:
        time_against_prepare(call.time)
