"""Time `prepare` on archives beside their unpacked folders, and on landmark files beside a plain script.

Usage: python benchmarks/packed.py CLIPS [URL], where CLIPS is a folder of videos. With the URL of an empty folder in an
object store, the archives are timed from there too.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from copying import run_signreel, usage_of

import signreel
from signreel import storage
from signreel.media.images import encode_image
from signreel.media.video import VideoReader

FRAME_FOLDER_COPIES = 5
LANDMARK_FILES = 2000
PLAIN_SCRIPT = """import pathlib, sys, numpy, pose_format
for path in pathlib.Path(sys.argv[1]).rglob("*.pose"):
    body = pose_format.Pose.read(path.read_bytes()).body
    name = "-".join(path.parts[-2:])
    points = body.data.filled(numpy.nan)
    numpy.savez_compressed(pathlib.Path(sys.argv[2], name), points=points, confidence=body.confidence)"""


def write_frame_folders(videos: Path, folder: Path) -> None:
    """Write each video as folders of small pictures, as PHOENIX has them, since many small members cost the most."""
    for video in sorted(videos.iterdir()):
        files = [encode_image(frame.rgb((210, 260))) for frame in VideoReader(str(video)).read()]
        for copy in range(FRAME_FOLDER_COPIES):
            (folder / f"{video.stem}-{copy}").mkdir(parents=True)
            for number, content in enumerate(files):
                (folder / f"{video.stem}-{copy}/{number:04}.jpg").write_bytes(content)


def uploaded(path: Path, url: str) -> str:
    """Copy a file or a folder below `url`, and return its location there."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        storage.write_bytes(f"{url}/{file.relative_to(path.parent)}", file.read_bytes())
    return f"{url}/{path.name}"


def seconds_of(source: object, out: Path, options: list[str]) -> float:
    """Prepare a source, and return how long that took."""
    seconds = run_signreel("prepare", source, out, *options).seconds
    shutil.rmtree(out)
    return seconds


def archives(clips: Path, scratch: Path, url: str | None) -> None:
    """Print the time that each kind of archive takes, as a multiple of its folder's."""
    videos = shutil.copytree(clips, scratch / "videos")
    write_frame_folders(videos, scratch / "frames")
    print("| Source | Options | Folder, s | zip | tar |\n|---|---|--:|--:|--:|")
    for folder in (videos, scratch / "frames"):
        packed = [Path(shutil.make_archive(str(folder), kind, scratch, folder.name)) for kind in ("zip", "tar")]
        places = {"on disk": [folder, *packed]}
        if url:
            places["in the store"] = [uploaded(path, url) for path in (folder, *packed)]
        for place, sources in places.items():
            for options in ([], ["--view", "native", "--keep", "frames"]):
                unpacked, *others = [seconds_of(source, scratch / "out", options) for source in sources]
                ratios = " | ".join(f"{seconds / unpacked:.2f}×" for seconds in others)
                name = f"{len(list(folder.rglob('*.*'))):,} {folder.name} {place}"
                print(f"| {name} | {' '.join(options) or 'default'} | {unpacked:.1f} | {ratios} |", flush=True)


def landmark_files(clips: Path, scratch: Path) -> None:
    """Print the time and the size of sets that are made of the clips' landmarks, repeated to LANDMARK_FILES files."""
    print("\n| Parts | Finding them, s | Size, MB |\n|---|--:|--:|")
    for parts in ("hands", "body,hands", "body,hands,contours", "body,hands,face"):
        out = scratch / parts
        seconds = run_signreel("prepare", clips, out, "--keep", "landmarks", "--landmark-parts", parts).seconds
        print(f"| {parts} | {seconds:.1f} | {signreel.load(out).manifest.size_bytes / 1e6:.2f} |", flush=True)

    signreel.export(out, scratch / "once", format="pose")
    files = sorted((scratch / "once").glob("*.pose"))
    for number in range(LANDMARK_FILES):
        (scratch / f"poses/{number // len(files)}").mkdir(parents=True, exist_ok=True)
        shutil.copy(files[number % len(files)], scratch / f"poses/{number // len(files)}")
    (scratch / "arrays").mkdir()
    usages = {
        "A plain script, from `.pose` to `.npz`": usage_of(
            sys.executable, "-c", PLAIN_SCRIPT, scratch / "poses", scratch / "arrays"
        ),
        "`prepare` of `.pose` files": run_signreel("prepare", scratch / "poses", scratch / "set"),
        "`export --format kaggle`": run_signreel("export", scratch / "set", scratch / "kaggle", "--format", "kaggle"),
        "`prepare` of that export": run_signreel("prepare", scratch / "kaggle", scratch / "back"),
    }
    frames = signreel.load(scratch / "set").manifest.counts.frames
    print(f"\n| {LANDMARK_FILES:,} clips with {frames:,} frames | Seconds | Peak memory, MB |\n|---|--:|--:|")
    for name, usage in usages.items():
        print(f"| {name} | {usage.seconds:.1f} | {usage.peak_megabytes:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        landmark_files(Path(sys.argv[1]), Path(temporary))
    with tempfile.TemporaryDirectory() as temporary:
        archives(Path(sys.argv[1]), Path(temporary), sys.argv[2] if len(sys.argv) > 2 else None)
