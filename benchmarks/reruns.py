"""Measure what a rerun costs beside the first run, on every core.

Usage: python benchmarks/reruns.py CLIPS [COPIES], where CLIPS is a folder of videos.

Each time is that of `signreel.prepare` in a process that has already imported signreel.
"""

import sys
import tempfile
from pathlib import Path

from floors import seconds_of
from sources import copied

import signreel

SIGNERS = 10


class Brightness(signreel.Stage):
    """A user's stage that reads the frames, and costs next to nothing itself."""

    writes = (signreel.Column("brightness", "float32", (None,)),)

    def process(self, clip):
        return {"brightness": clip.frames[:, ::8, ::8].mean(axis=(1, 2, 3))}


def write_table(table: Path, paths: list[Path], relabelled: int) -> None:
    """Write a table of `paths`, in which about `relabelled` clips from all through it have another label."""
    changed = range(0, len(paths), len(paths) // relabelled) if relabelled else ()
    lines = ["path,label,signer\n"]
    for number, path in enumerate(paths):
        label = "new" if number in changed else "old"
        lines.append(f"{path},{label},s{number % SIGNERS}\n")
    table.write_text("".join(lines))


def main(clips: Path, copies: int, scratch: Path) -> None:
    """Print the time of a first run, and of a rerun after each kind of change."""
    source = copied(clips, copies, scratch / "source")
    paths = sorted(path.relative_to(source) for path in source.rglob("*.*"))
    table = source / "clips.csv"

    def run(out: str, relabelled: int = 0, **options: object) -> float:
        write_table(table, paths, relabelled)
        return seconds_of(lambda: signreel.prepare(table, scratch / out, **options))

    run("warm", limit=1)
    first_run = run("set")
    times = {
        f"Preparing {len(paths)} clips": first_run,
        "Nothing changed": run("set"),
        "Five labels changed": run("set", relabelled=5),
        "Every label changed": run("set", relabelled=len(paths)),
        "New splits": run("set", splits="60/20/20"),
        "A stage added that reads the frames": run("set", splits="60/20/20", stages=[Brightness()]),
        "`--view whole --keep frames`, afresh": run("whole", view="whole", keep="frames"),
        "Then with `motion` too": run("whole", view="whole"),
    }
    print("| Run | Seconds | Times as fast |\n|---|--:|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} | {first_run / seconds:.1f} |")


if __name__ == "__main__":
    copy_count = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), copy_count, Path(folder))
