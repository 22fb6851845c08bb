"""A real S3 server with many keys, large files and faults."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import million
import numpy as np
import pytest
from builders import TINY, moving_patch, upload, write_frames, write_video
from launching import CLIPS, failure_of, launch, launched, receipts_in, shard_hashes, wait_until_midway

import signreel
from signreel import storage
from signreel.datasets.corpus import read_corpus
from signreel.media.frames import Span
from signreel.media.video import VideoReader
from signreel.sets.ownership import Locked, locked
from signreel.storage import remote

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def source(s3, demo):
    return f"{upload(demo / 'corpus', f'{s3}/faults/corpus')}/clips.csv"


@pytest.fixture(scope="module")
def undisturbed(s3, source):
    return shard_hashes(launch(source, f"{s3}/faults/undisturbed"))


def test_thousands_of_keys_are_listed_by_the_page(seaweed, s3):
    flat = [f"flat/{number:04}" for number in range(1500)]
    nested = [f"nested/{number:04}/clip" for number in range(1100)]
    seaweed.put_many((f"many/{clip_id}.mp4" for clip_id in flat + nested), b"video")
    assert len(storage.entries(f"{s3}/many/flat")) == len(flat)
    assert sum(entry.is_folder for entry in storage.entries(f"{s3}/many/nested")) == len(nested)

    before = seaweed.requests().total()
    clips = read_corpus(f"{s3}/many").clips
    assert [clip.id for clip in clips] == flat + nested
    assert seaweed.requests().total() - before < 100
    assert clips[-1].stamp == storage.find(f"{s3}/many/{nested[-1]}.mp4").stamp


def test_a_table_s_media_is_the_same_whether_or_not_the_store_may_be_listed(seaweed, s3, monkeypatch):
    videos = [f"videos/{number}.mp4" for number in range(100)]
    others = ["frames/a/1.png", "frames/a/2.png", "frames/a/notes.txt", "frames/a.txt", "videos/bare.MOV", "videos/1/x"]
    seaweed.put_many((f"table/{key}" for key in videos + others), b"media")
    paths = [*videos, "frames/a", "videos/bare", "videos/gone.mp4", f"{s3}/ready"]
    storage.write_bytes(f"{s3}/table/clips.csv", "\n".join(["path", *paths]).encode())

    before = seaweed.requests().total()
    listed = read_corpus(f"{s3}/table/clips.csv").clips
    assert seaweed.requests().total() - before < len(videos) / 2
    assert [clip.path for clip in listed if clip.stamp == storage.MISSING] == ["videos/gone.mp4"]

    def refuse(*_):
        raise PermissionError("Access Denied")

    monkeypatch.setattr(storage, "walk", refuse)
    assert read_corpus(f"{s3}/table/clips.csv").clips == listed


def test_a_set_inside_its_source_is_not_taken_for_footage(s3, tmp_path):
    write_frames(tmp_path / "word/clip", moving_patch(2))
    source = upload(tmp_path, f"{s3}/inside")
    signreel.prepare(source, f"{source}/out", **TINY)
    storage.write_bytes(f"{source}/out/a/stray.mp4", b"video")
    assert [clip.id for clip in read_corpus(source).clips] == ["word/clip"]


def test_reruns_make_requests_by_the_shard_and_not_by_the_clip(seaweed, tmp_path):
    clips = 1280
    costs = dict(million.measure(seaweed, clips, million.prepare_model_row(tmp_path)))
    assert len(costs) == 6
    assert max(cost.requests for cost in costs.values()) < clips / 4


def test_a_large_file_goes_up_in_parts_and_is_not_seen_until_it_is_whole(s3):
    content = np.random.default_rng(0).bytes(120 * 2**20)
    with storage.replacing(f"{s3}/large") as file:
        file.write(content)
        assert storage.find(f"{s3}/large") is None
    assert storage.find(f"{s3}/large").stamp.endswith('-3"')  # an ETag ends in the number of parts
    assert storage.read_range(f"{s3}/large", 50 * 2**20 - 5, 50 * 2**20 + 5) == content[50 * 2**20 - 5 :][:10]
    assert storage.read_bytes(f"{s3}/large") == content
    storage.remove(f"{s3}/large")


def test_of_runs_that_start_together_only_one_gets_the_lease(s3):
    runs = 8
    together = Barrier(runs, timeout=30)

    def gets_lease(_):
        together.wait()
        with suppress(Locked), locked(f"{s3}/contested"):
            together.wait()
            return True
        together.wait()
        return False

    with ThreadPoolExecutor(runs) as threads:
        assert sum(threads.map(gets_lease, range(runs))) == 1


def test_a_store_that_stalls_only_delays_the_run(seaweed, s3, source, undisturbed):
    out = f"{s3}/faults/stalled"
    with launched(source, out) as run:
        wait_until_midway(out)
        with seaweed.stalled():
            time.sleep(20)  # which is longer than s3fs waits for an answer
        assert not failure_of(run)
    assert shard_hashes(out) == undisturbed


def test_a_store_that_restarts_costs_no_clip_and_no_finished_shard(seaweed, s3, source, undisturbed):
    out = f"{s3}/faults/restarted"
    with launched(source, out) as run:
        wait_until_midway(out)
        seaweed.kill()
        seaweed.start()
        failure = failure_of(run)
    if failure:
        assert (len(failure.splitlines()), "s3://bucket/faults" in failure) == (1, True), failure
        assert 0 < receipts_in(out) <= CLIPS
        launch(source, out)
    assert shard_hashes(out) == undisturbed


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("start", [None, 2])
def test_a_failed_read_inside_ffmpeg_is_never_taken_for_damage(s3, tmp_path, monkeypatch, name, start):
    frames = np.random.default_rng(0).integers(0, 255, (80, 64, 64, 3), np.uint8)
    write_video(tmp_path / name, frames, options={"g": "10", "crf": "5"})
    location = f"{upload(tmp_path, f'{s3}/reads')}/{name}"
    monkeypatch.setattr(remote, "READ_AHEAD_BYTES", 2**15)  # so that a small file takes many reads
    read_bytes = remote.read_bytes

    def read_with_failure(failing_request):
        numbers = itertools.count()

        def read_or_fail(url, *limits):
            if next(numbers) == failing_request:
                raise OSError(f"{url}: the connection was reset")
            return read_bytes(url, *limits)

        monkeypatch.setattr(remote, "read_bytes", read_or_fail)
        reader = VideoReader(location, Span(start))
        times = [frame.seconds for frame in reader.read()]
        return (times, reader.sha256, reader.damaged, reader.truncated), next(numbers)

    expected, requests = read_with_failure(None)
    assert requests > 5
    for request in range(requests):
        try:
            outcome, _ = read_with_failure(request)
        except OSError as error:
            outcome = expected if "the connection was reset" in str(error) else error
        assert outcome == expected, request
