"""`signreel prepare` with default settings against a plain script, both pinned to one core, and where its time goes.

Usage: python benchmarks/prepare.py DATA, where DATA holds signers/.

Start-up is left out by timing the whole command on the clips once and on three copies of them, and taking the
difference.
"""

import cProfile
import os
import pstats
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
from plain_script import prepare_video
from sources import COPIES, copied, count_frames, other_sources

from signreel.datasets.corpus import read_corpus
from signreel.options import KeepOptions, SourceOptions
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph
from signreel.stages.worker import Task, Worker
from signreel.weights import read_model

# Each stage is the time in these functions, given by their file and name.
STAGES = {
    "Decode": [("frames.py", "_decode")],
    "Grey": [("display.py", "grey"), ("frame_folder.py", "grey")],
    "Flow": [("stream.py", "push")],
    "Prior": [("prior.py", "push")],  # less the flow, which it calls
    "Faces": [("faces.py", "_detect"), ("faces.py", "_found")],
    "Body": [("poses.py", "at")],
    "Crop": [("cutting.py", "view_of"), ("display.py", "region"), ("frames.py", "region")],
    "Encode": [("images.py", "encode_image")],
}


def signreel_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "signreel", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def command_seconds(clips: Path, copies: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        return signreel_seconds("prepare", source, Path(scratch, "out"), "--workers", 1, "--quiet")


def stage_shares(clips: Path) -> list[float]:
    corpus, profile = read_corpus(clips, SourceOptions(limit=6)), cProfile.Profile()
    worker = Worker(preparing_graph(corpus.root, Settings(), KeepOptions()), read_model)
    worker([Task(corpus.clips[0])])
    profile.runcall(lambda: [worker([Task(clip)]) for clip in corpus.clips])
    stats = pstats.Stats(profile)
    spent = {(Path(file).name, name): times[3] for (file, _, name), times in stats.stats.items()}
    seconds = {stage: sum(spent.get(function, 0) for function in functions) for stage, functions in STAGES.items()}
    seconds["Prior"] -= seconds["Flow"]
    return [each / stats.total_tt for each in (*seconds.values(), stats.total_tt - sum(seconds.values()))]


def compare(name: str, clips: Path, plain_clips: int) -> None:
    started = time.perf_counter()
    frames = sum(len(prepare_video(path)) for path in sorted(clips.iterdir())[:plain_clips])
    plain = (time.perf_counter() - started) / frames
    shares = " | ".join(f"{share:.0%}" for share in stage_shares(clips))  # which also fills the caches
    once, several = command_seconds(clips, 1), command_seconds(clips, COPIES)
    ours = (several - once) / ((COPIES - 1) * count_frames(clips))
    print(f"| {name} | {1000 * plain:.1f} | {1000 * ours:.1f} | {plain / ours:.1f}× | {shares} |", flush=True)


def main(data: Path) -> None:
    clips = data / "signers"
    with tempfile.TemporaryDirectory() as scratch:
        runs = [signreel_seconds("prepare", clips / "eat.mkv", f"{scratch}/{n}") for n in range(3)]
        helping, second = signreel_seconds("--help"), min(runs[1:])
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        cv2.setNumThreads(1)
        print(f"| Source | Plain script, ms a frame | signreel, ms a frame | Ratio | {' | '.join(STAGES)} | Other |")
        print("|---|" + "--:|" * (4 + len(STAGES)))
        compare("640×480 video", clips, 5)
        for name, source in other_sources(clips, Path(scratch)).items():
            compare(name, source, 1)
    print(f"\n`--help` takes {helping:.2f} s, and a second run on one short clip {second:.1f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
