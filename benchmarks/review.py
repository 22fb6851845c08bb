"""Measure `review` in Chromium: how soon the first screen plays, how soon a filter answers, and memory in scrolling.

Usage: python benchmarks/review.py SET WORK [CLIPS]. SET is a small set of real clips with frames, and WORK gets a set
of CLIPS clips, by default 100,000, that is made from it. It needs playwright, and Chromium on PATH.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, cycle, islice
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
import pyarrow as pa
from playwright.sync_api import Page, sync_playwright

import signreel
from signreel.media.images import encode_image
from signreel.sets.cells import to_cell
from signreel.sets.columns import schema_of
from signreel.sets.excerpts import Excerpt
from signreel.sets.folder import shard_file
from signreel.sets.kinds.pictures import as_pictures
from signreel.sets.loading import Clips
from signreel.sets.manifest import write_manifest
from signreel.sets.shards import ShardWriter, read_index, read_rows
from signreel.transforms.commit import count_clips

SHARD_CLIPS = 64
FULL_CLIPS = 1000  # so many clips of the large set have a real clip's frames, and the others have tiny ones
TINY_FRAMES = 4
TINY_SIDE = 16
LABELS = 2000
SIGNERS = 50
SCROLLED_SCREENS = 80
LAPTOP = {"width": 1440, "height": 900}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

SCREEN_IS_DRAWN = """() => {
    const grid = document.querySelector("#grid").getBoundingClientRect();
    const tiles = [...document.querySelectorAll(".tile")].filter((tile) => {
        const box = tile.getBoundingClientRect();
        return box.bottom > grid.top && box.top < grid.bottom;
    });
    return tiles.length > 0 && tiles.every((tile) => tile.querySelector("canvas.is-playing"));
}"""
FIRST_TILE_HAS_MOVED = """() => {
    const picture = document.querySelector(".tile canvas").toDataURL();
    window.firstPicture ??= picture;
    return picture !== window.firstPicture;
}"""
CHANGE_VIEW = """(view) => {
    window.oldTile = document.querySelector(".tile");
    location.hash = view;
}"""
HAS_NEW_TILES = """() => !window.oldTile.isConnected && document.querySelector(".tile[data-id]")"""
SCROLL = """async () => {
    const grid = document.querySelector("#grid");
    const before = grid.scrollTop;
    grid.scrollTop += grid.clientHeight;
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    return grid.scrollTop > before;
}"""


def large_rows(real: Clips) -> Iterator[dict]:
    """Yield rows without end. They have all of the real set's columns, so that the shards' footers are as large."""
    schema = schema_of(real.manifest.columns)
    emptied = {column.name: None for column in real.manifest.columns if column.per_frame}
    full_rows = []
    tiny_rows = []
    for row in (row for shard in real.shards for row in read_rows(real.folder, shard)):
        full = row | emptied | {"frames": row["frames"], "times": row["times"]}
        pictures = [np.full((TINY_SIDE, TINY_SIDE, 3), 60 * frame, np.uint8) for frame in range(TINY_FRAMES)]
        tiny = {
            "frames": as_pictures(list(map(encode_image, pictures))),
            "times": row["times"][:TINY_FRAMES],
            "tubes": [],
        }
        for rows, made in ((full_rows, full), (tiny_rows, full | tiny | {"num_frames": TINY_FRAMES})):
            cells = {name: pa.chunked_array([to_cell(made[name], schema.field(name).type)]) for name in made}
            rows.append(cells)  # Arrow cells are written without being converted again

    rng = np.random.default_rng(0)
    for number, row in enumerate(chain(islice(cycle(full_rows), FULL_CLIPS), cycle(tiny_rows))):
        signer = f"signer {rng.integers(SIGNERS)}"
        extra = f'{{"age": "{rng.integers(18, 80)}", "session": "s{number // 100}"}}'
        label = f"SIGN{rng.integers(LABELS)}"
        yield row | {
            "id": f"{signer}/take {number}",
            "split": "train",
            "label": label,
            "signer": signer,
            "extra": extra,
        }


def write_set(real_folder: Path, out: Path, clips: int) -> None:
    real = signreel.load(real_folder)
    rows = islice(large_rows(real), clips)
    indexes = []
    for number in range(-(-clips // SHARD_CLIPS)):
        with ShardWriter(str(out), shard_file("train", f"{number:016x}"), schema_of(real.manifest.columns)) as writer:
            for row in islice(rows, SHARD_CLIPS):
                writer.add(row, excerpt=Excerpt(row["id"]), media_key=row["id"])
        indexes.append(read_index(str(out), writer.shard))
    shards = [index.shard for index in indexes]
    write_manifest(str(out), replace(real.manifest, shards=shards, counts=count_clips(indexes, [])))


@contextmanager
def reviewing(folder: Path) -> Iterator[tuple[psutil.Popen, str]]:
    """Run the command with a new table, and yield its process and the page's address."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--table", f"{scratch}/table.csv", "--port", "0", "--no-browser"]
        process = psutil.Popen([sys.executable, "-m", "signreel", "review", folder, *options], stdout=subprocess.PIPE)
        try:
            yield process, process.stdout.readline().split()[-1].decode()
        finally:
            process.terminate()
            process.communicate()


def filter_seconds(page: Page, view: dict[str, str]) -> float:
    """Return how long the page takes from a change of view until it lists that view's clips and has their counts."""
    started = time.perf_counter()
    with page.expect_response(lambda response: "api/counts" in response.url):
        page.evaluate(CHANGE_VIEW, urlencode(view))
        page.wait_for_function(HAS_NEW_TILES)
    return time.perf_counter() - started


def views_of(folder: Path) -> list[dict[str, str]]:
    """Return a view for each kind of filter. Each is the first of its kind, which is the slowest."""
    clips = signreel.load(folder)
    clip = clips[len(clips) // 2]
    return [
        {"label": clip.label},
        {"split": clip.split, "status": "unseen", "doubt": "none"},
        {"text": clip.label[:-1]},
        {"where": "num_frames > 3 and label <> ''"},
        {"sort": "-id"},
        {"group": "label"},
        {"where": "not truncated and source.frame_rate > 1"},  # the shards' footers lack these columns
    ]


def megabytes(processes: list[psutil.Process]) -> float:
    """Return the memory that these processes do not share with others."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().uss
    return total / 1e6


def scrolling_megabytes(page: Page, server: psutil.Process) -> list[tuple[float, float]]:
    """Scroll down a screen at a time, and return the memory of the browser and of the server after each screen."""
    filter_seconds(page, {})
    sizes = []
    for _ in range(SCROLLED_SCREENS):
        if not page.evaluate(SCROLL):
            break
        page.wait_for_function(SCREEN_IS_DRAWN)
        browser = [process for process in psutil.Process().children(recursive=True) if "chrom" in process.name()]
        sizes.append((megabytes(browser), megabytes([server])))
    return sizes


def measure(page: Page, folder: Path) -> None:
    views = views_of(folder)
    print(f"\n{len(signreel.load(folder)):,} clips")
    started = time.perf_counter()
    with reviewing(folder) as (server, address):
        page.goto(address)
        page.wait_for_function(SCREEN_IS_DRAWN)
        seconds = time.perf_counter() - started
        processor_seconds = sum(server.cpu_times()[:2])
        print(f"first screen: {seconds:.1f} s, with {processor_seconds:.1f} s of the server's processor time")
        page.wait_for_function(FIRST_TILE_HAS_MOVED)

        for view in views[:-1]:
            print(f"{json.dumps(view)}: {filter_seconds(page, view):.2f} s")
        sizes = scrolling_megabytes(page, server)
        for screen in sorted({len(sizes) // 4, len(sizes) // 2, len(sizes) - 1}):
            print(
                "after {} screens: {:.0f} MB in the browser, {:.0f} MB in the server".format(screen + 1, *sizes[screen])
            )
        print(f"{json.dumps(views[-1])}, after the scrolling: {filter_seconds(page, views[-1]):.2f} s")

        ids = page.request.get(f"{address}api/ids").json()["ids"]
        page.request.post(f"{address}api/decide", data={"ids": ids[1:], "set": {"drop": "no"}}, timeout=0)
        started = time.perf_counter()
        assert page.request.post(f"{address}api/decide", data={"ids": ids[:1], "set": {"drop": "no"}}).ok
        print(f"one decision, with a row for every clip in the table: {time.perf_counter() - started:.3f} s")
        page.goto("about:blank")


def main(real: Path, work: Path, clips: int) -> None:
    large = work.resolve() / str(clips)
    if not (large / "manifest.json").exists():
        write_set(real, large, clips)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    for folder in (real, large):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(viewport=LAPTOP)
            measure(page, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 100_000)
