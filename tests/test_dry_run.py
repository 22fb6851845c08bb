"""A dry run names the clips that the real run rejects."""

from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from builders import TINY, graph_for, moving_patch, rejects_of, touch, write_corpus, write_frames, write_video

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord
from signreel.options import SourceOptions
from signreel.pipeline import screening
from signreel.stages import cost
from signreel.stages.requests import ClipRequest, Stored
from signreel.stages.worker import Worker
from signreel.weights import read_model

ROWS = {
    "whole,good.mp4,,": None,
    "span,good.mp4,0.2,0.6": None,
    "overlong,good.mp4,0.2,1.3": None,
    "frames,frames,,": None,
    "beyond,good.mp4,5,6": "empty_span",
    "mostly-beyond,good.mp4,0.8,3": "truncated",
    "beyond-frames,frames,5,6": "empty_span",
    "empty,empty.mp4,,": "unreadable",
    "empty-span,empty.mp4,0,1": "unreadable",
    "page,page.mp4,,": "unreadable",
    "unfinished,unfinished.mp4,,": "unreadable",
    "bad-frames,bad-frames,,": "unreadable",
}


@pytest.fixture
def table(tmp_path):
    good = write_video(tmp_path / "source/good.mp4", moving_patch(25))
    write_frames(tmp_path / "source/frames", moving_patch(3))
    touch(tmp_path, "source/bad-frames/1.png", "source/bad-frames/2.png")
    (tmp_path / "source/empty.mp4").touch()
    (tmp_path / "source/page.mp4").write_text("<html>Not found</html>")
    (tmp_path / "source/unfinished.mp4").write_bytes(good.read_bytes()[:1000])
    (tmp_path / "source/clips.csv").write_text("\n".join(["id,path,start,end", *ROWS, "gone,gone.mp4,,"]))
    return tmp_path / "source/clips.csv"


def test_a_dry_run_names_what_the_run_rejects_before_it_and_after_it(table, tmp_path):
    expected = {row.partition(",")[0]: reason for row, reason in ROWS.items() if reason}
    before = signreel.prepare(table, tmp_path / "out", dry_run=True, **TINY)
    assert "empty.mp4: the file is empty" in str(before)
    signreel.prepare(table, tmp_path / "out", max_rejects=1, **TINY)
    after = signreel.prepare(table, tmp_path / "out", dry_run=True, **TINY)

    assert {name: row["reason"] for name, row in rejects_of(tmp_path / "out").items()} == expected | {"gone": "missing"}
    for forecast in (before, after):
        assert {reject.id: reject.reason for reject in forecast.rejects} == expected
        assert (forecast.missing, forecast.unopened_files) == (["gone.mp4"], 0)
    assert (before.kept_clips, after.kept_clips) == (0, 4)


def test_an_empty_file_is_named_when_there_is_no_time_to_open_the_others(table, monkeypatch):
    monkeypatch.setattr(screening, "_SCREENING_SECONDS", 0)
    corpus = read_corpus(table, SourceOptions())
    rejects, unopened = screening.screen(corpus.root, corpus.clips, None)
    assert ([reject.id for reject in rejects], unopened) == (["empty", "empty-span"], 6)


def test_a_clip_that_is_too_long_at_the_rate_asked_for_is_named(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(30), rate=1)
    corpus = read_corpus(tmp_path / "source", SourceOptions())
    assert screening.screen(corpus.root, corpus.clips, None) == ([], 0)
    assert [reject.reason for reject in screening.screen(corpus.root, corpus.clips, 1000)[0]] == ["too_large"]


def test_the_size_comes_from_the_real_stages_and_is_left_out_if_no_span_comes_through(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(4))
    estimate = signreel.prepare(video, tmp_path / "out", view="face", dry_run=True, workers=1).estimate
    assert str(estimate) == "about 4 frames"


@pytest.mark.parametrize(("frames", "is_announced"), [(10, False), (200, True)])
def test_a_run_that_is_worth_it_announces_its_size(tmp_path, capsys, frames, is_announced):
    table = write_corpus(tmp_path / "source", [{"path": "a.mp4", "frames": frames}])
    signreel.prepare(table, tmp_path / "out", progress=True, **TINY)
    assert (f"to write: about {frames} frames and " in capsys.readouterr().err) == is_announced


def test_the_time_is_only_that_of_the_stages_that_will_run(tmp_path, monkeypatch):
    """Each activity is made to count as one second."""
    graph = graph_for(tmp_path, view="whole")
    write_video(tmp_path / "a.mp4", moving_patch(4))
    monkeypatch.setattr(
        cost, "Stopwatch", lambda: SimpleNamespace(seconds=defaultdict(lambda: 1), timing=nullcontext, activity="")
    )
    record = ClipRecord("a", "train", "", "a.mp4")
    stored = Stored("", None, 0, frozenset(graph.keys) - {"frames"}, ())
    worker = Worker(graph, read_model)
    fresh, adding = (worker(cost.CostRequest([ClipRequest(record, stored=each)], 4, 90)) for each in (None, stored))
    assert (fresh.seconds_per_frame, adding.seconds_per_frame) == (5 / 4, 2 / 4)
    assert fresh.bytes_per_frame == adding.bytes_per_frame
