"""Time every command and Python function, on one short clip and on thousands, beside the floor of its job.

Usage: python benchmarks/commands.py CLIPS SCENES [one] [many], where CLIPS is a folder of videos and SCENES one of
pictures. All use every core, the floors too. A command's time is of its whole process. A function's is of a second
call, in a process that has imported what it needs.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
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
MANY_CLIPS = 2000
MANY_CLIPS_FRAMES = 10
DISTINCT_CLIPS = 20  # the many clips are copies of so many
SLOW_JOB_STRIDE = 10  # the jobs that run a network on every frame take one in so many of the many clips
FLOOR_CLIPS = 40  # a floor is timed on so many clips, and scaled up to all
USUAL_SIZE = "640×480"  # the jobs that read a set are timed at this size alone

# Among a job's arguments, these stand for its own folder: a new one, or a fresh copy of the default set.
OUT = "OUT"
COPY = "COPY"

Floor = Callable[[], float]  # does the least that a job must do, and returns the seconds that this took


class Case(NamedTuple):
    """One job to time. It writes into a folder that has its name."""

    name: str
    arguments: Sequence[object]
    floor: Floor | None = None


def floor_of(function: Callable[[Any], None], items: Sequence[Any]) -> Floor:
    """Return the floor of calling `function` on each of `items`, on every core."""
    sample = items[:FLOOR_CLIPS]

    def floor() -> float:
        with ThreadPoolExecutor(min(available_cores(), len(sample))) as threads:
            list(threads.map(function, sample))  # this loads each thread's networks
            seconds = seconds_of(lambda: list(threads.map(function, sample)))
        return seconds * len(items) / len(sample)

    return floor


def floor_of_copying(folder: Path) -> Floor:
    """Return the floor of copying a folder, until the copy is on the disk."""

    def copy_to(target: str) -> None:
        shutil.copytree(folder, target, dirs_exist_ok=True)
        os.sync()

    def floor() -> float:
        os.sync()
        with tempfile.TemporaryDirectory(dir=folder.parent) as target:
            return seconds_of(lambda: copy_to(target))

    return floor


def write_source(videos: Path, count: int, home: Path) -> list[Path]:
    """Write `count` copies of the videos into `home`, with a table of clips and one of boxes. Return the copies."""
    originals = sorted(videos.iterdir())
    (home / "videos").mkdir(parents=True)
    paths = []
    rows = []
    for number in range(count):
        # An empty MP4 box makes each copy a recording of its own, or `remove` would take all the copies of one.
        numbered_box = b"\0\0\0\x10free" + number.to_bytes(8)
        path = home / f"videos/{number}.mp4"
        path.write_bytes(originals[number % len(originals)].read_bytes() + numbered_box)
        paths.append(path)
        rows.append(f"{number},videos/{number}.mp4,W{number % 5},s{number % 10},50,20,180,150\n")
    (home / "clips.csv").write_text("id,path,label,signer,a,b,c,d\n" + "".join(rows))
    (home / "boxes.csv").write_text("id,path,label,signer,x0,y0,x1,y1\n" + "".join(rows))
    return paths


def for_slow_jobs(paths: list[Path]) -> list[Path]:
    """Return the clips that a job takes if it runs a network on every frame."""
    return paths[: max(len(paths) // SLOW_JOB_STRIDE, 1)]


def video_cases(home: Path, paths: list[Path], scenes: Path) -> Iterator[Case]:
    """Yield the jobs that decode video. The first two make the sets that later jobs read."""
    table = home / "clips.csv"
    few = for_slow_jobs(paths)
    limit = f"--limit={len(few)}"
    (home / "few").mkdir()
    for path in few:
        shutil.copyfile(path, home / "few" / path.name)
    cropping = floor_of(floors.decode_crop_encode, paths)
    landmarks = floor_of(floors.landmark_networks, few)
    matting = floor_of(floors.person_network, few)
    yield Case("prepare", ["prepare", table, OUT], cropping)
    yield Case("prepare --keep landmarks", ["prepare", table, OUT, "--keep=landmarks", limit], landmarks)
    yield Case("prepare --view whole --keep frames", ["prepare", table, OUT, "--view=whole", "--keep=frames"], cropping)
    yield Case("recrop", ["recrop", home / "prepare", home / "boxes.csv", OUT], cropping)
    yield Case("segment", ["segment", home / "few", f"{OUT}/table.csv"], floor_of(floors.decode_crop_encode, few))
    yield Case("scenes", ["scenes", table, OUT, "--backgrounds", scenes, limit], matting)


def set_cases(home: Path, paths: list[Path]) -> Iterator[Case]:
    """Yield the jobs whose time hardly depends on the size of the source's frames."""
    table = home / "clips.csv"
    default_set = home / "prepare"
    landmark_set = home / "prepare --keep landmarks"
    copying = floor_of_copying(default_set)
    yield Case("prepare, with nothing changed", ["prepare", table, default_set])
    yield Case("prepare --dry-run", ["prepare", table, OUT, "--dry-run"])
    yield Case("curate", ["curate", default_set, OUT, "--where", "num_frames > 0"], copying)
    for name, source in (
        ("tfrecord", default_set),
        ("webdataset", default_set),
        ("pose", landmark_set),
        ("kaggle", landmark_set),
    ):
        yield Case(f"export --format {name}", ["export", source, OUT, "--format", name], floor_of_copying(source))
    yield Case("curate --trim", ["curate", landmark_set, OUT, "--trim"], floor_of_copying(landmark_set))
    poses = home / "export --format pose"
    yield Case("prepare, of .pose files", ["prepare", poses, OUT], floor_of_copying(poses))
    if len(paths) > 1:
        yield Case("remove", ["remove", COPY, "--signer", "s1"], copying)
    yield Case("audit", ["audit", COPY])
    yield Case("verify", ["verify", default_set], copying)
    yield Case("report", ["report", default_set])
    yield Case("score", ["score", table, table, "--metric", "wer"])

    dev_set = home / "dev"
    (home / "dev.csv").write_text("id,split\n0,dev\n")
    signreel.curate(landmark_set, dev_set, table=home / "dev.csv")
    run = home / "train"
    few = for_slow_jobs(paths)
    yield Case("train", ["train", "isolated", landmark_set, OUT, "--dev", dev_set, "--epochs=1"])
    yield Case("evaluate", ["evaluate", run, landmark_set, "--split", "train"])
    yield Case("transcribe", ["transcribe", run, *few], floor_of(floors.landmark_networks, few))
    yield Case("demo", ["demo", OUT, "--clips", len(few)])


def as_command(arguments: list[str]) -> None:
    """Run a command line in a process of its own."""
    done = subprocess.run([sys.executable, "-m", "signreel", *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{arguments[:5]}: {done.stderr[-500:]}")


def as_function(arguments: list[str]) -> None:
    """Call the Python function that a command line stands for, in this process."""
    name, keywords = parse(arguments)
    keywords.pop("progress", None)
    getattr(signreel, name)(**keywords)


def timed(case: Case, home: Path, call: Callable[[list[str]], object]) -> float:
    """Give a job its folder afresh, and return how long `call` takes on the job's arguments."""
    out = home / case.name
    shutil.rmtree(out, ignore_errors=True)
    if COPY in case.arguments:
        shutil.copytree(home / "prepare", out)
    arguments = [re.sub(f"^({OUT}|{COPY})", lambda _: str(out), str(argument)) for argument in case.arguments]
    os.sync()
    return seconds_of(lambda: call(arguments))


def cell(case: Case, home: Path, *, is_one: bool) -> str:
    """Time a job, and return its cell of the table. The function is timed beside the command only on one clip."""
    if is_one:
        timed(case, home, as_function)  # this imports what the function needs
        function_seconds = timed(case, home, as_function)
        text = f"{timed(case, home, as_command):.2f} / {function_seconds:.2f}"
    else:
        text = f"{timed(case, home, as_command):.1f}"
    if case.floor:
        text += f" ({case.floor():.2f})"
    return text


def loading_cell(folder: Path) -> str:
    """Time the three ways to load a set's frames, each as the better of two tries, and return their cell."""
    from signreel.training import ClipDataset, ClipStream

    ways = (
        lambda: sum(len(clip.frames) for clip in signreel.load(folder)),
        lambda: sum(len(item["frames"]) for item in ClipDataset(folder, columns=["frames"])),
        lambda: sum(len(item["frames"]) for item in ClipStream(folder, columns=["frames"])),
    )
    images = [clip.encoded_frames for clip in signreel.load(folder)]
    floor = seconds_of(lambda: list(map(floors.decode_jpegs, images)))
    times = [min(seconds_of(way), seconds_of(way)) for way in ways]
    return " / ".join(f"{seconds:.3f}" for seconds in times) + f" ({floor:.3f})"


def column(size_name: str, clips: Path, scenes: Path, home: Path, *, is_one: bool) -> Iterator[tuple[str, str]]:
    """Yield each job's name and cell, for videos of one size."""
    lengths = [ONE_CLIP_FRAMES] if is_one else [MANY_CLIPS_FRAMES] * DISTINCT_CLIPS
    videos = resized(clips, SIZES[size_name], lengths, home / "made")
    paths = write_source(videos, 1 if is_one else MANY_CLIPS, home)
    for case in video_cases(home, paths, scenes):
        yield case.name, cell(case, home, is_one=is_one)
    if size_name == USUAL_SIZE:
        for case in set_cases(home, paths):
            yield case.name, cell(case, home, is_one=is_one)
        yield "load / ClipDataset / ClipStream", loading_cell(home / "prepare")


def print_table(clips: Path, scenes: Path, scratch: Path, *, is_one: bool) -> None:
    """Print the table for one clip or for many, with a row for each job and a column for each size."""
    cells_by_job = defaultdict(dict)
    for size_name in SIZES:
        home = scratch / size_name
        for job, text in column(size_name, clips, scenes, home, is_one=is_one):
            cells_by_job[job][size_name] = text
            print(size_name, job, text, file=sys.stderr)
        shutil.rmtree(home)
    title = "One clip: seconds of the command / the function" if is_one else "Many clips: seconds"
    print(f"| {title} (the floor) | {' | '.join(SIZES)} |\n|---|--:|--:|--:|")
    for job, cells in cells_by_job.items():
        row = [cells.get(size_name, "") for size_name in SIZES]
        print(f"| `{job}` | {' | '.join(row)} |")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[3:] or ("one", "many"):
        with tempfile.TemporaryDirectory() as folder:
            print_table(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), Path(folder), is_one=part == "one")
