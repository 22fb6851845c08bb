"""Every command and Python function, on one short clip and on thousands, beside the floor of its job.

Usage: python benchmarks/commands.py CLIPS SCENES [one] [many], where CLIPS is a folder of videos and SCENES one of
pictures. All use every core, the floors too. A command's time is of its whole process. A function's is of a second
call, in a process that has imported what it needs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import floors
from floors import seconds_of
from sources import SIZES, resized

import signreel
from signreel.cli.parser import parse
from signreel.machine import available_cores

ONE_CLIP_FRAMES = 50
MANY, MANY_FRAMES, DISTINCT = 2000, 10, 20
SLOW_SHARE = 10  # the jobs that run a network on every frame take one in so many of the many clips
FLOOR_CLIPS = 40  # a floor is timed on these, and scaled


class Job(NamedTuple):
    name: str
    arguments: Sequence[object]  # OUT stands for a new folder, and COPY for a copy of the default set
    floor: Callable[[], float] | None = None


def floor_of(function: Callable[[Any], None], items: Sequence[Any]) -> Callable[[], float]:
    def floor() -> float:
        with ThreadPoolExecutor(min(available_cores(), len(sample := items[:FLOOR_CLIPS]))) as threads:
            times = [seconds_of(lambda: list(threads.map(function, sample))) for _ in range(2)]
        return times[1] * len(items) / len(sample)

    return floor


def copying(folder: Path) -> Callable[[], float]:
    def floor() -> float:
        os.sync()
        with tempfile.TemporaryDirectory(dir=folder.parent) as copy:
            return seconds_of(lambda: (shutil.copytree(folder, copy, dirs_exist_ok=True), os.sync()))

    return floor


def write_source(videos: Path, count: int, home: Path) -> list[Path]:
    files, paths = sorted(videos.iterdir()), [home / f"videos/{number}.mp4" for number in range(count)]
    paths[0].parent.mkdir(parents=True)
    for number, path in enumerate(paths):
        # The tail makes each a recording of its own, or `remove` would take all the copies of one.
        path.write_bytes(files[number % len(files)].read_bytes() + b"\0\0\0\x10free" + number.to_bytes(8))
    rows = "".join(f"{n},videos/{n}.mp4,W{n % 5},s{n % 10},50,20,180,150\n" for n in range(count))
    (home / "clips.csv").write_text("id,path,label,signer,a,b,c,d\n" + rows)
    (home / "boxes.csv").write_text("id,path,label,signer,x0,y0,x1,y1\n" + rows)
    return paths


def video_jobs(home: Path, paths: list[Path], scenes: Path) -> Iterator[Job]:
    """The first two make the sets that later jobs read."""
    table, cropping, few = home / "clips.csv", floor_of(floors.decode_crop_encode, paths), len(paths) // SLOW_SHARE or 1
    landmarks, person = (floor_of(each, paths[:few]) for each in (floors.landmark_networks, floors.person_network))
    yield Job("prepare", ["prepare", table, "OUT"], cropping)
    yield Job("prepare --keep landmarks", ["prepare", table, "OUT", "--keep=landmarks", f"--limit={few}"], landmarks)
    yield Job(
        "prepare --view whole --keep frames", ["prepare", table, "OUT", "--view=whole", "--keep=frames"], cropping
    )
    yield Job("recrop", ["recrop", home / "prepare", home / "boxes.csv", "OUT"], cropping)
    yield Job("scenes", ["scenes", table, "OUT", "--backgrounds", scenes, f"--limit={few}"], person)


def set_jobs(home: Path, paths: list[Path], scenes: Path) -> Iterator[Job]:
    """Their time does not depend on the source's size, or hardly."""
    made, points, run = home / "prepare", home / "prepare --keep landmarks", home / "train"
    table, few = home / "clips.csv", paths[: len(paths) // SLOW_SHARE or 1]
    yield Job("prepare, with nothing changed", ["prepare", table, made])
    yield Job("prepare --dry-run", ["prepare", table, "OUT", "--dry-run"])
    yield Job("curate", ["curate", made, "OUT", "--where", "num_frames > 0"], copying(made))
    for name, source in (("tfrecord", made), ("webdataset", made), ("pose", points)):
        yield Job(f"export --format {name}", ["export", source, "OUT", "--format", name], copying(source))
    if len(paths) > 1:
        yield Job("remove", ["remove", "COPY", "--signer", "s1"], copying(made))
    yield Job("verify", ["verify", made], copying(made))
    yield Job("report", ["report", made])
    yield Job("score", ["score", table, table, "--metric", "wer"])
    (home / "dev.csv").write_text("id,split\n0,dev\n")
    signreel.curate(points, dev := home / "dev", table=home / "dev.csv")
    yield Job("train", ["train", "continuous", points, "OUT", "--dev", dev, "--preset=landmarks", "--epochs=1"])
    yield Job("evaluate", ["evaluate", run, points, "--split", "train"])
    yield Job("transcribe", ["transcribe", run, *few], floor_of(floors.landmark_networks, few))
    yield Job("demo", ["demo", "OUT", "--clips", len(few)])


def timed(job: Job, home: Path, call: Callable[[list[str]], object]) -> float:
    out = home / job.name
    shutil.rmtree(out, ignore_errors=True)
    if "COPY" in job.arguments:
        shutil.copytree(home / "prepare", out)
    os.sync()
    return seconds_of(partial(call, [str(out if each in ("OUT", "COPY") else each) for each in job.arguments]))


def as_command(arguments: list[str]) -> None:
    done = subprocess.run([sys.executable, "-m", "signreel", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{arguments[:5]}: {done.stderr[-500:]}")


def as_function(arguments: list[str]) -> None:
    name, keywords = parse(arguments)
    getattr(signreel, name)(**{key: value for key, value in keywords.items() if key != "progress"})


def cell(job: Job, home: Path, *, is_one: bool) -> str:
    times = [timed(job, home, call) for call in ([as_function] * 2 * is_one + [as_command])]
    floor = f" ({job.floor():.2f})" if job.floor else ""
    return " / ".join(f"{seconds:.2f}" if is_one else f"{seconds:.1f}" for seconds in times[:-3:-1]) + floor


def loading_cell(made: Path) -> str:
    from signreel.training import ClipDataset, ClipStream

    ways = (
        lambda: sum(len(clip.frames) for clip in signreel.load(made)),
        lambda: sum(len(item["frames"]) for item in ClipDataset(made, columns=["frames"])),
        lambda: sum(len(item["frames"]) for item in ClipStream(made, columns=["frames"])),
    )
    images = [clip.encoded_frames for clip in signreel.load(made)]
    floor = seconds_of(lambda: list(map(floors.decode_jpegs, images)))
    return " / ".join(f"{min(seconds_of(way), seconds_of(way)):.3f}" for way in ways) + f" ({floor:.3f})"


def table(clips: Path, scenes: Path, scratch: Path, *, is_one: bool) -> None:
    rows = defaultdict(dict)
    for name, size in SIZES.items():
        home, lengths = scratch / name, [ONE_CLIP_FRAMES] if is_one else [MANY_FRAMES] * DISTINCT
        paths = write_source(resized(clips, size, lengths, home / "made"), 1 if is_one else MANY, home)
        for jobs in (video_jobs, set_jobs)[: 1 + (name == "640×480")]:
            for job in jobs(home, paths, scenes):
                rows[job.name][name] = cell(job, home, is_one=is_one)
                print(name, job.name, rows[job.name][name], file=sys.stderr)
        if name == "640×480":
            rows["load / ClipDataset / ClipStream"][name] = loading_cell(home / "prepare")
        shutil.rmtree(home)
    title = (
        "One clip: seconds of the command / the function (the floor)" if is_one else "Many clips: seconds (the floor)"
    )
    print(f"| {title} | {' | '.join(SIZES)} |\n|---|--:|--:|--:|")
    for job, cells in rows.items():
        print(f"| `{job}` | {' | '.join(cells.get(name, '') for name in SIZES)} |")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[3:] or ("one", "many"):
        with tempfile.TemporaryDirectory() as folder:
            table(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), Path(folder), is_one=part == "one")
