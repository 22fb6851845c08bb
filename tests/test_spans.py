"""Spans that are shifted, padded or cut as windows, and the decoder that they share."""

import gc
from contextlib import closing

import numpy as np
import pytest
from builders import TINY, column_of, graph_for, rejects_of, rows_of, touch, write_frames
from corpora import write_text
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numbered import number_in, numbered, write_numbered
from test_clock import KINDS, gop_options

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media import decoder
from signreel.media.frames import Span
from signreel.media.playback import Playback
from signreel.media.video import VideoReader, measure
from signreel.options import SourceOptions
from signreel.pipeline.inventory import Inventory
from signreel.pipeline.plan import make_plan
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.weights import read_model


def table_of(folder, *spans):
    return write_text(folder / "t.csv", "path,id,start,end", *(f"a.mp4,{n},{a},{b}" for n, (a, b) in enumerate(spans)))


def numbers_of(out):
    return {clip.id: [number_in(frame) for frame in clip.frames] for clip in signreel.load(out)}


def outcome(path, span, playback=None):
    reader = VideoReader(str(path), span, playback)
    try:
        frames = [(frame.seconds, frame.rgb().tobytes()) for frame in reader.read()]
    except ClipRejected as rejection:
        return str(rejection)
    return frames, reader.sha256, reader.truncated, reader.damaged, reader.frame_rate


@pytest.mark.parametrize(("extension", "codec"), KINDS)
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.booleans(), st.lists(st.tuples(st.integers(-2, 105), st.integers(0, 30)), min_size=5, max_size=10))
def test_a_shared_decoder_gives_what_a_new_one_would(tmp_path, extension, codec, is_open, pairs):
    if not (path := tmp_path / f"{is_open}.{extension}").exists():
        write_numbered(path, range(100), codec=codec, options=gop_options(codec, 16, 2, is_open))
    assert measure(str(path)) == pytest.approx((4, 25))
    spans = [Span(first / 25, (first + count) / 25) for first, count in sorted(pairs) + pairs[:2]]
    with closing(Playback(str(path))) as playback:
        assert [outcome(path, span, playback) for span in spans] == [outcome(path, span) for span in spans]


@pytest.mark.parametrize(
    "name", ["timing/interlaced.mpg", "awkward/discard_first_keyframe.mp4", "awkward/chrome57.webm"]
)
def test_so_it_does_on_real_files(data, name):
    spans = [Span(at / 10, at / 10 + 0.25) for at in range(12)]
    with closing(Playback(str(data / name))) as playback:
        assert [outcome(data / name, span, playback) for span in spans] == [outcome(data / name, s) for s in spans]


class InThisProcess:
    """Stands for the pool. A request that has the clip `fatal` ends its child."""

    def __init__(self, graph, fatal=None):
        self.worker = Worker(graph, read_model)
        self.fatal = fatal

    def map(self, requests):
        for request in requests:
            ids = [clip[0].record.id for clip in getattr(request, "clips", [request])]
            yield ClipRejected(Reason.CRASHED, "") if self.fatal in ids else self.worker(request)


def carry_out(table, fatal=None):
    """Return the ids of the clips that the table's jobs reject."""
    out = str(table.parent / "out")
    graph = graph_for(table.parent, "frames", view="whole", size=16)
    requests = [ClipRequest.of(graph, clip) for clip in read_corpus(table).clips]
    jobs = make_plan([(Inventory(out), requests)], graph, 64).jobs
    counted = []
    gc.freeze()  # as a child does, or each of the worker's collections would search all of pytest's objects
    try:
        for job in jobs:
            job.carry_out(InThisProcess(graph, fatal), counted.append)
    finally:
        gc.unfreeze()
    assert sum(counted) == len(requests)
    return [lost.id for job in jobs for lost in job.receipt_in(out).lost]


@pytest.mark.parametrize(("step", "keyframes", "most"), [(0.4, 250, 1.5 * 2000), (20, 25, 250)])
def test_spans_in_any_order_cost_little_more_decoding_than_their_frames(tmp_path, monkeypatch, step, keyframes, most):
    write_numbered(tmp_path / "a.mp4", range(2000), options=gop_options("libx264", keyframes, 2, False))
    starts = np.random.default_rng(0).permutation(np.arange(0, 80, step).round(1))
    fed, feed = [], decoder.Decoder._feed
    monkeypatch.setattr(decoder.Decoder, "_feed", lambda self, packet: fed.append(1) or feed(self, packet))
    assert carry_out(table_of(tmp_path, *((at, round(at + 0.6, 1)) for at in starts[starts < 79]))) == []
    assert len(fed) < most


def test_a_span_that_ends_its_child_takes_no_other_with_it(tmp_path):
    write_numbered(tmp_path / "a.mp4", range(30))
    assert carry_out(table_of(tmp_path, (0, 0.4), (0.4, 0.8), (0.8, 1.2)), fatal="1") == ["1"]


def test_the_rows_are_the_same_for_any_workers_and_keep_their_order(tmp_path):
    write_numbered(tmp_path / "a.mp4", range(100))
    table = table_of(tmp_path, (2, 2.4), (0, 0.4), (9, 10), (0.2, 3), (2, 2.2))
    for workers in (1, 2):
        signreel.prepare(table, tmp_path / str(workers), workers=workers, shard_clips=64 if workers == 1 else 1)
    assert signreel.load(tmp_path / "1").ids == ["0", "1", "3", "4"]
    assert rows_of(tmp_path / "1") == rows_of(tmp_path / "2")
    assert rejects_of(tmp_path / "1")["2"]["reason"] == "empty_span"


def test_only_what_the_label_needs_can_be_truncated(tmp_path):
    write_numbered(tmp_path / "a.mp4", range(50))
    table, out = table_of(tmp_path, (0.2, 0.4), (2, 2.2), (1.6, 2.48), (0, 0.12), (0, 0.8)), tmp_path / "out"
    signreel.prepare(table, out, shift=-0.2, pad=1, **TINY)
    assert {name: (its[0], its[-1]) for name, its in numbers_of(out).items()} == {
        "0": (0, 29), "1": (20, 49), "2": (10, 49), "4": (0, 39)
    }  # fmt: skip
    assert column_of(out, "truncated") == {"0": False, "1": False, "2": True, "4": True}
    assert "starts before the footage" in rejects_of(out)["3"]["detail"]
    boxes = write_text(tmp_path / "b.csv", "id,x0,y0,x1,y1", *(f"{name},0,0,96,64" for name in "0124"))
    signreel.recrop(out, boxes, tmp_path / "again", workers=1)
    assert numbers_of(tmp_path / "again") == numbers_of(out)
    signreel.prepare(table, out, shift=0.4, max_rejects=1, prune=True, **TINY)
    assert numbers_of(out)["0"] == list(range(15, 20))


def test_windows(tmp_path):
    write_numbered(tmp_path / "v/amy/a.mkv", range(53))
    write_frames(tmp_path / "v/amy/b", numbered(range(10)))
    touch(tmp_path, "v/amy/broken.mp4")
    summary = signreel.prepare(tmp_path / "v", tmp_path / "out", window=1, stride=0.8, pattern="{signer}/{}", **TINY)
    assert numbers_of(tmp_path / "out") == {
        "amy/a@0-1": list(range(25)),
        "amy/a@0.8-1.8": list(range(20, 45)),
        "amy/a@1.6-2.12": list(range(40, 53)),
        "amy/b@0-0.4": list(range(10)),
    }
    assert {(clip.label, clip.signer, clip.truncated) for clip in signreel.load(tmp_path / "out")} == {
        ("", "amy", False)
    }
    assert summary.counts.rejects == {"unreadable": 1}
    clips = read_corpus(tmp_path / "v/amy/a.mkv", SourceOptions(window=0.2, stride=1.06)).clips
    assert [(clip.start, clip.end) for clip in clips] == [(0, 0.2), (1.06, 1.26)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 1}, "--stride goes with --window"),
        ({"window": 0}, "--window must be a number from"),
        ({"shift": float("nan")}, "--shift must be a number from"),
        ({"pad": 1}, "each clip of SOURCE is a whole video"),
        ({"window": 1, "annotations": "."}, "leave out one of the two"),
    ],
)
def test_options_that_make_no_sense(tmp_path, options, message):
    touch(tmp_path, "v/a.mp4")
    with pytest.raises(UsageError, match=message):
        signreel.prepare(tmp_path / "v", tmp_path / "out", **options)
