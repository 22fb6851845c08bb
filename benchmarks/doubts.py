"""Count how often each doubt falls on sound clips, at their own frame rate and at 10 frames a second.

Usage: python benchmarks/doubts.py FOLDER..., where each folder holds the videos of one source. See --help.
"""

import argparse
import csv
import random
import tempfile
from collections import Counter
from pathlib import Path

import signreel
from signreel.media.video import VIDEO_EXTENSIONS, measure

RATES = {"own": None, "10 fps": 10}
Doubts = dict[str, list[str]]  # by the clip's path


def videos_in(folder: Path, sample: int | None, seed: int) -> list[Path]:
    """Return the videos below `folder`, or a random `sample` of them. A larger sample holds every smaller one."""
    videos = sorted(path for path in folder.resolve().rglob("*") if path.suffix.lower() in VIDEO_EXTENSIONS)
    random.Random(seed).shuffle(videos)
    return videos[:sample]


def write_table(videos: list[Path], most_seconds: float | None, table: Path) -> None:
    """Write a row for each video. One that is longer than `most_seconds` gives only that much of its middle."""
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["id", "path", "start", "end"])
        writer.writeheader()
        for number, video in enumerate(videos):
            row: dict[str, object] = {"id": number, "path": video}
            spare_seconds = measure(str(video))[0] - most_seconds if most_seconds else 0
            if most_seconds and spare_seconds > 0:
                row["start"] = round(spare_seconds / 2, 3)
                row["end"] = round(spare_seconds / 2 + most_seconds, 3)
            writer.writerow(row)


def doubts_of(videos: list[Path], fps: float | None, options: argparse.Namespace) -> Doubts:
    """Prepare the videos, and return the doubts of each. A reject's reason counts as a doubt."""
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "clips.csv")
        out = Path(scratch, "set")
        write_table(videos, options.seconds, table)
        summary = signreel.prepare(table, out, fps=fps, keep=options.keep, workers=options.workers, max_rejects=1)
        found = {row["id"]: list(row["doubts"]) for row in signreel.load(out).columns("id", "doubts")}
    for reject in summary.rejects:
        found[reject.id] = [f"rejected as {reject.reason}"]
    return {str(videos[int(number)]): doubts for number, doubts in found.items()}


def table_row(source: str, rate: str, found: Doubts) -> str:
    counts = Counter(doubt for doubts in found.values() for doubt in doubts)
    shares = ", ".join(f"`{doubt}` {count} ({count / len(found):.1%})" for doubt, count in counts.most_common())
    doubted = sum(bool(doubts) for doubts in found.values())
    return f"| {source} | {rate} | {len(found)} | {doubted} ({doubted / len(found):.1%}) | {shares} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="the sound clips of one source")
    parser.add_argument("--sample", type=int, metavar="N", help="take only N clips of each folder, at random")
    parser.add_argument("--seed", type=int, default=0, help="the same seed draws the same sample")
    parser.add_argument("--seconds", type=float, metavar="S", help="take only the middle S seconds of a longer clip")
    parser.add_argument(
        "--keep",
        default="frames,landmarks",
        help="as for prepare; frames alone is far quicker, and lacks the landmarks' doubts (default: %(default)s)",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="as for prepare")
    parser.add_argument("--list", action="store_true", help="also name each doubtful clip")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    sources = {folder: videos_in(folder, options.sample, options.seed) for folder in options.folders}
    for folder, videos in sources.items():
        if not videos:
            raise SystemExit(f"{folder} holds no video")

    print("| Source | Rate | Clips | With any doubt | Each doubt |\n|---|---|--:|--:|---|")
    in_all: dict[str, Doubts] = {rate: {} for rate in RATES}
    for folder, videos in sources.items():
        for rate, fps in RATES.items():
            found = doubts_of(videos, fps, options)
            in_all[rate].update(found)
            print(table_row(folder.resolve().name, rate, found), flush=True)
    for rate, found in in_all.items():
        print(table_row("All", rate, found))

    if options.list:
        print()
        for rate, found in in_all.items():
            for path, doubts in sorted(found.items()):
                if doubts:
                    print(f"{path} ({rate}): {', '.join(doubts)}")


if __name__ == "__main__":
    main()
