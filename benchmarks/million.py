"""Measure the launcher, and count its requests to an object store, on sets of up to a million clips.

The store is SeaweedFS on this machine. Each clip is a file of its own there, and a table lists them. The launcher is
`signreel.prepare` in a new process. In the first run, tiny shards are generated in place of the workers' own, and that
time and those requests are left out.
"""

import argparse
import csv
import io
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from seaweed import BUCKET, Store

import signreel
from signreel import storage
from signreel.media.images import encode_image
from signreel.sets import shards
from signreel.sets.excerpts import Excerpt
from signreel.sets.folder import shard_file
from signreel.sets.manifest import Shard
from signreel.storage.records import as_json, digest, read_record
from signreel.transforms.engine import Engine
from signreel.transforms.jobs import Job
from signreel.transforms.sharding import ShardJob, table_row

OPTIONS = {"view": "whole", "keep": "frames", "size": 32}
# The launcher holds every clip's entry in its shard's index, so the entries get all that a default run's would have.
AS_WITH_A_FACE = {"width": 1280, "height": 720, "face_box": (590.5, 90.5, 700.5, 230.5), "face_origin": "detected"}
CLIPS_IN_A_FOLDER = 1000
UPLOADS_AT_ONCE = 4
SPAWN = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    megabytes: float
    requests: int


def path_of(number):
    return f"videos/{number // CLIPS_IN_A_FOLDER:04}/{number:07}.mp4"


def write_table(store, folder, clips, first_label="sign 0"):
    """Write a table of 2,000 labels and 500 signers, of whom a tenth are in the test split."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["path", "label", "signer", "split"])
    for number in range(clips):
        signer = number % 500
        label = f"sign {number % 2000}" if number else first_label
        writer.writerow([path_of(number), label, f"signer {signer}", "train" if signer % 10 else "test"])
    store.filesystem().pipe_file(f"{BUCKET}/{folder}/clips.csv", text.getvalue().encode())


def put_videos(store, folder, clips):
    """Put a few bytes in place of each video, since only the workers would open it."""

    def put_share(first):
        store.put_many((f"{folder}/{path_of(number)}" for number in range(first, clips, UPLOADS_AT_ONCE)), b"video")

    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as threads:
        list(threads.map(put_share, range(UPLOADS_AT_ONCE)))


def prepare_model_row(work):
    """Return the row and the entry that a real run makes of one tiny frame."""
    (work / "source/clip").mkdir(parents=True)
    (work / "source/clip/1.png").write_bytes(encode_image(np.full((32, 32, 3), 128, np.uint8)))
    signreel.prepare(work / "source", work / "set", **OPTIONS)
    (shard,) = signreel.load(work / "set").shards
    (entry,) = shards.read_index(str(work / "set"), shard).entries
    return pq.read_table(work / "set" / shard.file), msgspec.structs.replace(entry, **AS_WITH_A_FACE)


def generate_shard(model_row, model_entry, location):
    """Write a job's shard and receipt, with the model's frame in each row. ShardWriter is too slow for that."""
    job = read_record(location, ShardJob)
    requests = [clip[0] for clip in job.requests]
    rows = [table_row(request.record) for request in requests]
    table = model_row.take([0] * job.clips).replace_schema_metadata()
    for name in rows[0]:
        field = table.field(name)
        table = table.set_column(
            table.schema.get_field_index(name), field, pa.array([row[name] for row in rows], field.type)
        )
    entries = []
    for row, request in zip(rows, requests, strict=True):
        excerpt = Excerpt(recording=f"5-{digest(request.record.path)}")
        keys = {"media_key": request.media_key, "input_keys": request.input_keys}
        entries.append(msgspec.structs.replace(model_entry, **row, **keys, path=request.record.path, excerpt=excerpt))

    split = rows[0]["split"]
    file = shard_file(split, job.name)
    with storage.replacing(storage.join(job.out, file)) as target:
        sink = shards.HashingWriter(target)
        with shards._parquet_writer(sink, table.schema) as writer:
            writer.write_table(table, row_group_size=1)
            writer.add_key_value_metadata(
                {shards._FOOTER_INDEX: as_json(entries), shards._FOOTER_KEYS: as_json(job.keys)}
            )
    job._write_receipt(job.out, Shard(file, split, job.clips, job.clips, sink.size_bytes, sink.sha256), [], {})


def clocks():
    return np.array([time.monotonic(), time.process_time()])


def report(connection, began, *more):
    """Tell the benchmark that a step has ended, and wait until it has counted the requests."""
    peak_kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    connection.send((clocks() - began, peak_kilobytes / 1000, *more))
    connection.recv()
    return clocks()


def first_run(connection, source, out):
    began = clocks()

    def leave_jobs_to_benchmark(engine, jobs, title, shared=None):
        nonlocal began
        if jobs:
            began = report(connection, began, storage.in_parallel(out, Job.save, jobs))

    Engine.run = leave_jobs_to_benchmark
    signreel.prepare(source, out, **OPTIONS)
    report(connection, began)


def rerun(connection, source, out):
    began = clocks()
    summary = signreel.prepare(source, out, **OPTIONS)
    assert summary.kept_clips == summary.counts.written
    report(connection, began)


def load(connection, out, what):
    began = clocks()
    clips = signreel.load(out)
    clip = clips[len(clips) // 2] if what == "position" else clips[path_of(0).removesuffix(".mp4")]
    assert clip.frames.shape == (1, 32, 32, 3)
    report(connection, began)


def steps_of(store, function, *arguments):
    """Run `function` in a new process, and yield the cost of each step that it reports, with all else that it sends."""
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=function, args=(theirs, *arguments))
    requests_before = store.requests().total()
    process.start()
    theirs.close()
    while True:
        try:
            seconds, megabytes, *more = ours.recv()
        except EOFError:
            break
        yield Cost(*seconds, megabytes, store.requests().total() - requests_before), *more
        requests_before = store.requests().total()
        ours.send(None)
    process.join()
    assert process.exitcode == 0


def measure(store, clips, model):
    """Yield the name and the cost of each step for a corpus of so many clips."""
    folder = f"corpus-{clips}"
    source = f"{BUCKET}/{folder}/clips.csv"
    out = f"{BUCKET}/set-{clips}-{time.time_ns()}"
    if not store.filesystem().exists(source):
        put_videos(store, folder, clips)
    write_table(store, folder, clips)

    for cost, *saved_jobs in steps_of(store, first_run, source, out):
        yield "plan" if saved_jobs else "commit", cost
        if saved_jobs:
            with ProcessPoolExecutor(mp_context=SPAWN) as processes:
                list(processes.map(partial(generate_shard, *model), *saved_jobs, chunksize=16))
    for what in ("position", "id"):
        for (cost,) in steps_of(store, load, out, what):
            yield f"`load`, and one clip by its {what}", cost
    for (cost,) in steps_of(store, rerun, source, out):
        yield "a rerun with no change", cost
    write_table(store, folder, clips, first_label="another sign")
    for (cost,) in steps_of(store, rerun, source, out):
        yield "a rerun with one changed label", cost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path, metavar="WORK", help="a folder for the store, which takes 5 GB")
    parser.add_argument("--clips", type=int, nargs="+", default=[100_000, 1_000_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = prepare_model_row(Path(folder))
    print("| Clips | Step | Seconds | On the CPU | Peak MB | Requests |\n|--:|---|--:|--:|--:|--:|")
    with Store(arguments.work) as store:
        os.environ.update(store.environment)
        for clips in arguments.clips:
            for step, cost in measure(store, clips, model):
                figures = (
                    f"{cost.seconds:,.1f} | {cost.processor_seconds:,.1f} | {cost.megabytes:,.0f} | {cost.requests:,}"
                )
                print(f"| {clips:,} | {step} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
