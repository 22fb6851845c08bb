"""What a rerun costs beside the first run, on every core.

Usage: python benchmarks/reruns.py CLIPS [COPIES], where CLIPS is a folder of videos.

Each time is that of `signreel.prepare` in a process that has already imported signreel.
"""

import sys
import tempfile
import time
from pathlib import Path

from sources import copied

import signreel


class Brightness(signreel.Stage):
    writes = (signreel.Column("brightness", "float32", (None,)),)

    def process(self, clip):
        return {"brightness": clip.frames[:, ::8, ::8].mean(axis=(1, 2, 3))}


def main(clips: Path, copies: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        paths = sorted(path.relative_to(source) for path in source.rglob("*.*"))

        def seconds(out: str, relabelled: int = 0, **options: object) -> float:
            step = len(paths) // relabelled if relabelled else 0
            rows = (f"{path},{'new' if step and n % step == 0 else 'old'},s{n % 10}\n" for n, path in enumerate(paths))
            (source / "clips.csv").write_text("path,label,signer\n" + "".join(rows))
            started = time.perf_counter()
            signreel.prepare(source / "clips.csv", Path(scratch, out), **options)
            return time.perf_counter() - started

        seconds("warm", limit=1)
        times = {
            f"Preparing {len(paths)} clips": (first := seconds("set")),
            "Nothing changed": seconds("set"),
            "Five labels changed": seconds("set", 5),
            "Every label changed": seconds("set", len(paths)),
            "New splits": seconds("set", splits="60/20/20"),
            "A stage added that reads the frames": seconds("set", splits="60/20/20", stages=[Brightness()]),
            "`--view whole --keep frames`, afresh": seconds("whole", view="whole", keep="frames"),
            "Then with `motion` too": seconds("whole", view="whole"),
        }
    print("| Run | Seconds | Times as fast |\n|---|--:|--:|")
    for name, each in times.items():
        print(f"| {name} | {each:.2f} | {first / each:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 5)
