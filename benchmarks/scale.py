"""Measure how a run grows with its workers and its clips, and what it survives.

Usage: python benchmarks/scale.py DATA [workers] [clips] [long_clip] [spans] [hours] [planning] [kills], where DATA
holds signers/.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
from floors import decode_crop_encode, seconds_of

import signreel
from signreel.media.frames import Frame
from signreel.media.video import VideoReader, encode_video

FIFTEEN_FRAMES = "0.49"  # a signer clip that is cut at so many seconds has fifteen frames
KILLED_RUNS = 20


@dataclass(frozen=True)
class Usage:
    """What one run of `prepare` took."""

    seconds: float
    peak_bytes: int  # of all its processes together, with shared pages counted in each

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, peak {self.peak_bytes / 1e9:.2f} GB"


def prepare_command(*arguments: object) -> list[str]:
    """Return the command line that runs `prepare`."""
    return [sys.executable, "-m", "signreel", "prepare", *map(str, arguments), "--quiet"]


def run_prepare(*arguments: object) -> Usage:
    """Run `prepare`, and look at its memory ten times a second."""
    started = time.perf_counter()
    peak_bytes = 0
    with psutil.Popen(prepare_command(*arguments), stdout=subprocess.DEVNULL) as launcher:
        while launcher.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = [launcher, *launcher.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
            time.sleep(0.1)
    if launcher.returncode:
        raise SystemExit(f"the run ended with status {launcher.returncode}")
    return Usage(time.perf_counter() - started, peak_bytes)


def one_worker_and_two(source: Path, scratch: Path) -> str:
    """Prepare a source with one worker and then with two, and say how they compare."""
    one = run_prepare(source, scratch / "1", "--workers", 1)
    two = run_prepare(source, scratch / "2", "--workers", 2)
    return f"one worker {one}; two {two}; {one.seconds / two.seconds:.2f}×"


def signer_clips(data: Path) -> list[Path]:
    """Return the real clips that every source here is made from."""
    return sorted((data / "signers").iterdir())


def table_of(data: Path, scratch: Path, clip_count: int, end: str = "") -> Path:
    """Write a table that lists the signer clips over and over, each cut at `end` seconds, and return it."""
    paths = islice(cycle(signer_clips(data)), clip_count)
    rows = [f"{number},{path},{end}\n" for number, path in enumerate(paths)]
    table = scratch / f"{clip_count}.csv"
    table.write_text("id,path,end\n" + "".join(rows))
    return table


def widescreen(frames: Iterable[Frame], size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Cut the signer clips' frames from 640×480 to 16:9, and scale them to `size`."""
    for frame in frames:
        yield cv2.resize(frame.rgb()[60:420], size)


def recording(data: Path, path: Path, seconds: int) -> Path:
    """Write the signer clips in a row at 720p and 25 frames a second, with a keyframe every 250 frames."""
    frames = chain.from_iterable(VideoReader(str(clip)).read() for clip in cycle(signer_clips(data)))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "g": "250", "sc_threshold": "0"})
        stream.width = 1280
        stream.height = 720
        for rgb in islice(widescreen(frames, (1280, 720)), 25 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())
    return path


def repeated(minute_long: Path, minutes: int, path: Path) -> Path:
    """Write a video of one minute over and over, without encoding it again."""
    with av.open(minute_long) as part, av.open(path, "w") as whole:
        stream = whole.add_stream_from_template(part.streams.video[0])
        for minute in range(minutes):
            part.seek(0)
            for packet in part.demux():
                if not packet.size:
                    continue
                ticks_before = round(60 * minute / packet.time_base)
                packet.stream = stream
                packet.pts += ticks_before
                packet.dts += ticks_before
                whole.mux(packet)
    return path


def subtitles(video: Path, starts: Iterable[float], length: float) -> Path:
    """Write a WebVTT file beside a video, with a cue of `length` seconds at each of `starts`."""

    def clock(seconds: float) -> str:
        return f"{seconds // 3600:02.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:06.3f}"

    cues = [f"{clock(start)} --> {clock(start + length)}\nSIGN\n\n" for start in starts]
    path = video.with_suffix(".vtt")
    path.write_text("WEBVTT\n\n" + "".join(cues))
    return path


def workers(data: Path, scratch: Path) -> None:
    """Print what a second worker gains. Two cores may share hardware, so the same is measured for the floor."""
    print(f"400 clips: {one_worker_and_two(table_of(data, scratch, 400), scratch)}")
    paths = signer_clips(data) * 5

    def floor_seconds(processes: int) -> float:
        with ProcessPoolExecutor(processes, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
            return seconds_of(lambda: list(pool.map(decode_crop_encode, paths)))

    print(f"The floor in two processes: {floor_seconds(1) / floor_seconds(2):.2f}×")


def clips(data: Path, scratch: Path) -> None:
    """Print what ten times as many clips cost."""
    for count in (200, 2000):
        table = table_of(data, scratch, count, end=FIFTEEN_FRAMES)
        print(f"{count} clips of 15 frames:", run_prepare(table, scratch / str(count)))


def long_clip(data: Path, scratch: Path) -> None:
    """Print what a clip costs that is too large to hold in memory."""
    frames = list(widescreen(VideoReader(f"{data}/signers/book.mkv").read(), (1920, 1080)))
    video = scratch / "long.mp4"
    video.write_bytes(encode_video(islice(cycle(frames), 1500), 30, crf=23))
    for keep in ("frames,motion", "frames,motion,landmarks,crops"):
        usage = run_prepare(video, scratch / keep, "--workers", 1, "--keep", keep)
        print(f"1,500 frames of 1080p, one worker, {keep}:", usage)


def spans(data: Path, scratch: Path) -> None:
    """Print what it costs to prepare a recording as many short spans, beside preparing it whole."""
    video = recording(data, scratch / "talk.mp4", 80)
    glosses = subtitles(video, starts=[number * 2 / 5 for number in range(200)], length=0.4)
    for name, options in (("default", ()), ("frames", ("--view=whole", "--keep=frames"))):
        whole = run_prepare(video, scratch / f"whole {name}", "--workers", 1, *options)
        cut = run_prepare(glosses, scratch / f"cut {name}", "--workers", 1, *options)
        print(f"80 s of 720p, one worker, {name}: whole {whole}; 200 glosses {cut}; {cut.seconds / whole.seconds:.2f}×")


def hours(data: Path, scratch: Path) -> None:
    """Print what a few short spans of a very long recording cost."""
    minute_long = recording(data, scratch / "part.mp4", 60)
    video = repeated(minute_long, 120, scratch / "talk.mp4")
    cues = subtitles(video, starts=range(0, 7200, 24), length=1)
    print(f"300 cues of 1 s in two hours of 720p: {one_worker_and_two(cues, scratch)}")


def planning(data: Path, scratch: Path) -> None:
    """Print what a dry run costs on a table of a million spans, twenty to each video."""
    spans_in_a_video = 20
    (scratch / "videos").mkdir()
    table = scratch / "million.csv"
    with table.open("w") as file:
        file.write("id,path,label,split,signer,start,end,take\n")
        for row in range(1_000_000):
            video_number, span_number = divmod(row, spans_in_a_video)
            path = f"videos/{video_number}.mkv"
            if span_number == 0:
                (scratch / path).symlink_to(data / "signers/book.mkv")
            start = span_number / spans_in_a_video
            file.write(f"clip-{row},{path},word {row % 5000},train,s{row % 300},{start},{start + 1},{row}\n")
    print("--dry-run of a million rows:", run_prepare(table, scratch / "out", "--dry-run"))


def kill_after(command: list[str], seconds: float) -> bool:
    """Start a command, and kill it and its workers after `seconds`. Return whether it was still running."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        time.sleep(seconds)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode != 0


def kills(data: Path, scratch: Path) -> None:
    """Print how often a run that is killed at a random moment, and then run again, gives a clean run's shards."""
    table = table_of(data, scratch, 24, end=FIFTEEN_FRAMES)
    clean_seconds = run_prepare(table, scratch / "clean", "--shard-clips", 2).seconds
    clean_shards = signreel.load(scratch / "clean").manifest.shards
    rng = random.Random(0)
    killed_midway = 0
    as_if_clean = 0
    for attempt in range(KILLED_RUNS):
        out = scratch / str(attempt)
        command = prepare_command(table, out, "--shard-clips", 2)
        if kill_after(command, rng.uniform(0.1, 0.95) * clean_seconds):
            killed_midway += 1
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        signreel.verify(out)
        has_no_strays = len(os.listdir(out / "data")) == len(clean_shards)
        if signreel.load(out).manifest.shards == clean_shards and has_no_strays:
            as_if_clean += 1
    print(
        f"{killed_midway} of {KILLED_RUNS} runs were killed midway; "
        f"after a rerun, {as_if_clean} of {KILLED_RUNS} had a clean run's shards exactly"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, clips, long_clip, spans, hours, planning, kills)}
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(sys.argv[1]).resolve(), Path(folder))
            sys.stdout.flush()
