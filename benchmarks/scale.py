"""How a run grows with workers and clips, and what it survives.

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
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path

import av
import cv2
import psutil
from floors import decode_crop_encode, seconds_of

import signreel
from signreel.media.video import VideoReader, encode_video


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # of all its processes together, with shared pages counted in each

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, peak {self.peak_bytes / 1e9:.2f} GB"


def command(*args: object) -> list[str]:
    return [sys.executable, "-m", "signreel", "prepare", *map(str, args), "--quiet"]


def measured(*args: object) -> Cost:
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command(*args), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"the run ended with status {process.returncode}")
    return Cost(time.perf_counter() - started, peak)


def table_of(data: Path, scratch: Path, clips: int, end: str = "") -> Path:
    """The signer clips, over and over, each cut at `end` seconds."""
    paths = islice(cycle(sorted((data / "signers").iterdir())), clips)
    table = scratch / f"{clips}.csv"
    table.write_text("id,path,end\n" + "".join(f"{number},{path},{end}\n" for number, path in enumerate(paths)))
    return table


def workers(data: Path, scratch: Path) -> None:
    """Two cores may share hardware, so the same is measured for bare decoding and encoding."""
    table, paths = table_of(data, scratch, 400), sorted((data / "signers").iterdir()) * 5
    one, two = (measured(table, scratch / str(count), "--workers", count) for count in (1, 2))
    print(f"400 clips: one worker {one}; two {two}; {one.seconds / two.seconds:.2f}×")
    bare = []
    for count in (1, 2):
        with ProcessPoolExecutor(count, initializer=cv2.setNumThreads, initargs=(1,)) as pool:
            bare.append(seconds_of(lambda: list(pool.map(decode_crop_encode, paths))))
    print(f"The floor in two processes: {bare[0] / bare[1]:.2f}×")


def clips(data: Path, scratch: Path) -> None:
    for count in (200, 2000):
        print(f"{count} clips of 15 frames:", measured(table_of(data, scratch, count, "0.49"), scratch / str(count)))


def long_clip(data: Path, scratch: Path) -> None:
    frames = [cv2.resize(frame.rgb()[60:420], (1920, 1080)) for frame in VideoReader(f"{data}/signers/book.mkv").read()]
    (scratch / "long.mp4").write_bytes(encode_video(islice(cycle(frames), 1500), 30, crf=23))
    for keep in ("frames,motion", "frames,motion,landmarks,crops"):
        cost = measured(scratch / "long.mp4", scratch / keep, "--workers", 1, "--keep", keep)
        print(f"1,500 frames of 1080p, one worker, {keep}:", cost)


def recording(data: Path, path: Path, seconds: int) -> Path:
    """The signer clips one after another, at 720p and 25 frames a second, with a keyframe every 250 frames."""
    clips = (VideoReader(str(clip)).read() for clip in cycle(sorted((data / "signers").iterdir())))
    frames = (cv2.resize(frame.rgb()[60:420], (1280, 720)) for frame in chain.from_iterable(clips))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast", "g": "250", "sc_threshold": "0"})
        stream.width, stream.height = 1280, 720
        for frame in islice(frames, 25 * seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def subtitles(video: Path, starts: Iterable[float], seconds: float) -> Path:
    def clock(time: float) -> str:
        return f"{time // 3600:02.0f}:{time // 60 % 60:02.0f}:{time % 60:06.3f}"

    cues = (f"{clock(start)} --> {clock(start + seconds)}\nSIGN\n\n" for start in starts)
    (path := video.with_suffix(".vtt")).write_text("WEBVTT\n\n" + "".join(cues))
    return path


def spans(data: Path, scratch: Path) -> None:
    video = recording(data, scratch / "talk.mp4", 80)
    glosses = subtitles(video, (number * 2 / 5 for number in range(200)), 0.4)
    whole, cut = (measured(source, scratch / source.suffix[1:], "--workers", 1) for source in (video, glosses))
    print(f"80 s of 720p, one worker: whole {whole}; as 200 glosses {cut}; {cut.seconds / whole.seconds:.2f}×")


def hours(data: Path, scratch: Path) -> None:
    with (
        av.open(recording(data, scratch / "part.mp4", 60)) as part,
        av.open(video := scratch / "talk.mp4", "w") as whole,
    ):
        stream = whole.add_stream_from_template(part.streams.video[0])
        for minute in range(120):
            part.seek(0)
            for packet in (packet for packet in part.demux() if packet.size):
                later = round(60 * minute / packet.time_base)
                packet.stream, packet.pts, packet.dts = stream, packet.pts + later, packet.dts + later
                whole.mux(packet)
    cues = subtitles(video, range(0, 7200, 24), 1)
    one, two = (measured(cues, scratch / str(count), "--workers", count) for count in (1, 2))
    print(f"300 cues of 1 s in two hours of 720p: one worker {one}; two {two}; {one.seconds / two.seconds:.2f}×")


def planning(data: Path, scratch: Path) -> None:
    with (scratch / "million.csv").open("w") as table:
        table.write("id,path,label,split,signer,start,end,take\n")
        for row in range(1_000_000):
            video, start = scratch / f"videos/{row // 20}.mkv", row % 20 / 20
            if not row % 20:
                video.parent.mkdir(exist_ok=True)
                video.symlink_to(data / "signers/book.mkv")
            table.write(
                f"clip-{row},videos/{video.name},word {row % 5000},train,s{row % 300},{start},{start + 1},{row}\n"
            )
    print("--dry-run of a million rows:", measured(scratch / "million.csv", scratch / "out", "--dry-run"))


def kills(data: Path, scratch: Path) -> None:
    table, rng = table_of(data, scratch, 24, "0.49"), random.Random(0)
    whole = measured(table, scratch / "clean", "--shard-clips", 2).seconds
    expected, sound, unfinished = signreel.load(scratch / "clean").manifest.shards, 0, 0
    for attempt in range(20):
        call = command(table, out := scratch / str(attempt), "--shard-clips", 2)
        with subprocess.Popen(call, stdout=subprocess.DEVNULL, start_new_session=True) as process:
            time.sleep(rng.uniform(0.1, 0.95) * whole)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        unfinished += process.returncode != 0
        subprocess.run(call, stdout=subprocess.DEVNULL, check=True)
        signreel.verify(out)
        sound += signreel.load(out).manifest.shards == expected and len(os.listdir(out / "data")) == len(expected)
    print(f"{unfinished} of 20 runs were killed midway; after a rerun, {sound} of 20 had a clean run's shards exactly")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, clips, long_clip, spans, hours, planning, kills)}
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(sys.argv[1]).resolve(), Path(folder))
            sys.stdout.flush()
