from collections import defaultdict

import numpy as np
import pytest
from builders import moving_patch, touch, write_frames, write_video
from corpora import write_text

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.datasets.splits import Splitter
from signreel.errors import ClipRejected, UsageError
from signreel.media.decoder import Decoder
from signreel.media.frames import Resampled, Span
from signreel.media.video import VideoReader
from signreel.options import SourceOptions


@pytest.mark.parametrize(("labels", "expected"), [("folder", ["top", "cat"]), ("stem", ["a", "b"]), ("none", ["", ""])])
def test_labels(tmp_path, labels, expected):
    touch(tmp_path, "top/a.mp4", "top/cat/b.mp4")
    assert [clip.label for clip in read_corpus(tmp_path / "top", labels=labels).clips] == expected


def splits_of(tmp_path, rows, by):
    table = write_text(tmp_path / "clips.csv", "path,signer,start", *rows)
    return read_corpus(table, splitter=Splitter("80/10/10", by)).clips


@pytest.mark.parametrize(("row", "by"), [("{n}.mp4,person{group},", "signer"), ("{group}.mp4,,{n}", "recording")])
def test_a_signer_or_a_video_is_in_one_split(tmp_path, row, by):
    splits = defaultdict(set)
    for clip in splits_of(tmp_path, [row.format(n=n, group=n % 40) for n in range(400)], by):
        splits[clip.signer or clip.path].add(clip.split)
    assert {len(each) for each in splits.values()} == {1}
    assert set.union(*splits.values()) == {"train", "dev", "test"}


def test_split_and_limit(tmp_path):
    touch(tmp_path, *(f"{split}/{n}.mp4" for split in ("train", "val", "test") for n in range(3)))
    assert [clip.id for clip in read_corpus(tmp_path, SourceOptions(limit=4)).clips] == [
        "test/0",
        "test/1",
        "train/0",
        "val/0",
    ]
    assert [clip.id for clip in read_corpus(tmp_path, SourceOptions(split=["val"], limit=2)).clips] == [
        "val/0",
        "val/1",
    ]
    with pytest.raises(UsageError, match="no such split; it has test, train, dev"):
        read_corpus(tmp_path, SourceOptions(split=["eval"]))


@pytest.mark.parametrize(
    ("rate", "fps", "picked"),
    [
        (30, 30, range(12)),
        (60, 30, range(0, 12, 2)),
        (30, 20, [0, 1, 3, 4, 6, 7, 9, 10]),
        (25, 1, [0]),
        (10, 20, np.repeat(range(12), 2)),
    ],
)
def test_fps_picks_the_nearest_frames(tmp_path, rate, fps, picked):
    path = str(write_video(tmp_path / "a.mkv", moving_patch(12), rate=rate))
    source = list(VideoReader(path).read())
    frames = list(Resampled(VideoReader(path), fps).read())
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(len(picked)) / fps)
    np.testing.assert_array_equal([frame.rgb() for frame in frames], [source[index].rgb() for index in picked])


def test_mixed_rates_are_shown_and_brought_to_one(tmp_path):
    write_video(tmp_path / "source/a.mkv", moving_patch(24), rate=60)
    write_video(tmp_path / "source/b.mp4", moving_patch(12), rate=30)
    write_frames(tmp_path / "source/c", moving_patch(10))
    summary = signreel.prepare(tmp_path / "source", tmp_path / "out", fps=15, workers=1)
    rates = "rates     all stored at 15 fps; the originals have 1 at 60 fps, 1 at 30 fps, 1 with no rate"
    assert rates in str(summary).splitlines()
    assert [clip.num_frames for clip in signreel.load(tmp_path / "out")] == [6, 6, 6]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.mpg", "mpeg2video")]
)
def test_a_span_costs_what_the_span_costs(tmp_path, monkeypatch, name, codec):
    path = write_video(
        tmp_path / name, list(moving_patch(20, size=(96, 64), start=(10, 20))) * 100, codec=codec, options={"g": "25"}
    )
    decoded = []
    decode = Decoder._decode
    monkeypatch.setattr(Decoder, "_decode", lambda self, packet: decoded.append(1) or decode(self, packet))
    assert len(list(VideoReader(str(path), Span(70.3, 70.7)).read())) == 10
    assert len(decoded) < 120


def test_a_span_is_truncated_only_if_the_break_lies_in_it(tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (100, 32, 32, 3), np.uint8)
    path = write_video(tmp_path / "a.mp4", frames, options={"g": "10"}, container_options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for span, truncated in ((Span(0.5, 1), False), (Span(1, 2.4), True)):
        reader = VideoReader(str(path), span)
        assert (len(list(reader.read())) > 10, reader.truncated) == (True, truncated)
    with pytest.raises(ClipRejected, match="breaks off before the span"):
        list(VideoReader(str(path), Span(3, 3.5)).read())


def test_a_dry_run_foresees_the_run_and_writes_nothing(demo, tmp_path):
    rows = (demo / "corpus/clips.csv").read_text().splitlines()
    table = write_text(tmp_path / "clips.csv", *rows, "gone.mp4,x,train,nobody")
    forecast = signreel.prepare(table, tmp_path / "out", source_root=demo / "corpus", dry_run=True, workers=1)
    manifest = signreel.load(demo / "set").manifest
    assert (forecast.clips, forecast.missing, forecast.estimate.frames) == (13, ["gone.mp4"], manifest.counts.frames)
    assert forecast.estimate.size_bytes == pytest.approx(manifest.size_bytes, rel=0.15)
    assert forecast.estimate.core_seconds > 0
    assert "gone.mp4" in str(forecast)
    assert not (tmp_path / "out").exists()
