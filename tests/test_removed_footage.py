"""No command adds a removed frame to a set, and none loses a neighbour's clip over one."""

import json
import random
import shutil
from types import SimpleNamespace

import av
import pytest
from builders import TINY, files_with, write_corpus
from corpora import write_text
from hypothesis import given
from hypothesis import strategies as st
from numbered import number_in, write_numbered

import signreel
from signreel.datasets.record import ClipRecord
from signreel.datasets.recordings import with_excerpts
from signreel.datasets.withdrawals import apply_removals
from signreel.errors import UsageError
from signreel.sets.excerpts import Excerpt, Timeline
from signreel.sets.removals import Removals

TURNS = [("a", "cy", 0, 1), ("b", "amy", 1, 2), ("c", "bo", 2, 3), ("d", "cy", 3.5, 4)]
OVERLAPPING = [("b", "amy", 1, 2), ("c", "bo", 1.2, 2.2), ("d", "cy", 3, 4)]
AMYS_FRAMES = set(range(25, 50))


def table(folder, spans, video="talk.mp4"):
    rows = [dict(zip(("id", "signer", "start", "end"), span, strict=True), path=video) for span in spans]
    return write_corpus(folder / "src", rows)


def frames_of(out):
    return {clip.id: list(map(number_in, clip.frames)) for clip in signreel.load(out)}


def made_without_amy(folder, spans):
    write_numbered(folder / "src/talk.mp4", range(100))
    signreel.prepare(table(folder, spans), folder / "out", **TINY)
    shutil.copytree(folder / "out", folder / "whole")
    signreel.remove(folder / "out", signer="amy")
    return folder


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return {
        name: made_without_amy(tmp_path_factory.mktemp(name), spans)
        for name, spans in (("turns", TURNS), ("overlapping", OVERLAPPING))
    }


@pytest.fixture
def turns(made, tmp_path):
    return shutil.copytree(made["turns"], tmp_path / "lab")


@pytest.fixture
def overlapping(made, tmp_path):
    return shutil.copytree(made["overlapping"], tmp_path / "lab")


def test_padding_stops_at_a_removed_span(turns):
    summary = signreel.prepare(table(turns, TURNS), turns / "out", pad=0.4, **TINY)
    assert frames_of(turns / "out") == {"a": [*range(25)], "c": [*range(50, 85)], "d": [*range(78, 100)]}
    assert "signreel remove shortens 2 clips" in str(summary)
    assert signreel.verify(turns / "out").clips == 3
    assert signreel.prepare(table(turns, TURNS), turns / "out", pad=0.4, **TINY).kept_clips == 3


def test_a_clip_that_moves_into_a_removed_span_goes_only_on_request(turns):
    with pytest.raises(UsageError, match=r"1 clip that would now show frames that signreel remove took out \('a'\)"):
        signreel.prepare(table(turns, TURNS), turns / "out", shift=0.3, max_rejects=1, **TINY)
    assert list(frames_of(turns / "out")) == ["a", "c", "d"]


def remux(source, target):
    with av.open(source) as old, av.open(target, "w", metadata_errors="ignore") as new:
        new.metadata["title"] = "remuxed"
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux():
            if packet.size:
                packet.stream = stream
                new.mux(packet)


@pytest.mark.parametrize("name", ["talk.mp4", "talk.mkv"])
def test_windows_of_a_remuxed_file_leave_the_removed_span_out(turns, name):
    video = turns / "src" / name
    remux((turns / "src/talk.mp4").rename(turns / "old.mp4"), video)
    call = {"window": 0.8, "stride": 0.4, "prune": True, "overwrite": True, **TINY}
    for path in (video, video.with_stem("renamed")):
        signreel.prepare(video.rename(path), turns / "out", **call)
        shown = {number for numbers in frames_of(turns / "out").values() for number in numbers}
        assert shown == {*range(20), *range(50, 100)}


@pytest.mark.parametrize("was_removed_by_0_4_0", [False, True])
def test_an_overlapping_clip_can_be_corrected_and_gains_no_removed_frame(overlapping, was_removed_by_0_4_0):
    out = overlapping / "out"
    if was_removed_by_0_4_0:
        record = json.loads((out / "removed.json").read_text())
        old_record = {name: record[name] for name in ("signers", "ids", "excerpts", "spared", "is_unfinished")}
        (out / "removed.json").write_text(json.dumps(old_record))
    assert signreel.verify(out).clips == 2
    assert "same footage stays in 'c'" in str(
        signreel.remove(shutil.copytree(out, overlapping / "again"), signer="amy")
    )
    signreel.prepare(table(overlapping, [OVERLAPPING[0], ("c", "bo", 1.14, 2.22), OVERLAPPING[2]]), out, **TINY)
    assert frames_of(out)["c"] == [*range(30, 56)]
    signreel.curate(out, overlapping / "copy", prefix_ids=True)
    assert (signreel.verify(out).clips, signreel.verify(overlapping / "copy").clips) == (2, 2)


def test_a_merge_leaves_out_what_either_set_withdrew(turns):
    unnamed = [("x", "", 1.5, 2.5), ("y", "", 2.5, 3), ("b", "", 3, 3.5)]
    signreel.prepare(table(turns, unnamed), turns / "other", **TINY)
    for sets in (["out", "other"], ["other", "out"]):
        merged = turns / "-".join(sets)
        for _ in range(2):
            summary = signreel.curate([turns / name for name in sets], merged)
            assert sorted(frames_of(merged)) == ["a", "b", "c", "d", "y"]
            assert "signreel remove keeps out 1 clip of other" in summary.findings.notes
            assert signreel.verify(merged).clips == 5
        assert AMYS_FRAMES.isdisjoint(number for numbers in frames_of(merged).values() for number in numbers)


def test_a_merge_with_an_older_copy_does_not_undo_a_removal(overlapping):
    later = shutil.copytree(overlapping / "out", overlapping / "later")
    merged = overlapping / "m"
    signreel.remove(later, ids=write_text(overlapping / "ids", "c"))
    signreel.curate([overlapping / "out", overlapping / "whole", later], merged, prefix_ids=True)
    assert list(frames_of(merged)) == ["out/d", "whole/d", "later/d"]
    assert signreel.verify(merged).clips == 3


def test_a_name_that_splits_gave_goes_too(tmp_path):
    rows = [
        {"id": str(n), "path": f"{n}.mp4", "signer": name} for n, name in enumerate(["Amelia", "boris", "cy", "di"])
    ]
    source = write_corpus(tmp_path / "src", rows)
    out = tmp_path / "out"
    child = tmp_path / "child"
    splits = "dev=Amelia,test=boris+cy"
    signreel.prepare(source, out, splits=splits, **TINY)
    signreel.curate(out, child, splits=splits, where="signer not like 'Amelia_%'")
    signreel.remove(out, signer=["amelia", "boris"])
    assert files_with(out, b"Amelia", b"boris") == []
    signreel.prepare(source, out, splits=splits, **TINY)
    signreel.curate(out, child, splits=splits, where="signer not like 'Amelia_%'")
    assert files_with(out, b"Amelia", b"boris") == files_with(child, b"Amelia", b"boris") == []
    assert signreel.load(child).manifest.settings.splits == "dev=(removed 1),test=(removed 2)+cy"


def test_the_work_for_a_span_does_not_grow_with_the_others(monkeypatch):
    def comparisons(count):
        spans = [Excerpt("1-talk", start, start + 1.5) for start in range(count)]
        clips = [SimpleNamespace(id=str(span.start), signer=None, excerpt=span) for span in spans]
        calls.clear()
        removals = Removals.of().with_clips(clips[::2]).with_neighbours(clips[1::2])
        renamed = [SimpleNamespace(id=f"new {clip.id}", signer=None, excerpt=clip.excerpt) for clip in clips]
        assert (removals | removals).allowed(renamed) == renamed[1::2]
        return len(calls)

    calls = []
    intersection = Excerpt.intersection
    monkeypatch.setattr(Excerpt, "intersection", lambda *pair: calls.append(1) or intersection(*pair))
    assert comparisons(2000) < 11 * comparisons(200)


SPANS = st.tuples(st.integers(0, 40), st.integers(1, 12)).map(lambda pair: (pair[0], sum(pair)))


@given(st.lists(SPANS, max_size=8), SPANS)
def test_a_timeline_parts_a_span_into_what_it_covers_and_the_rest(spans, asked):
    def seconds_in(excerpts):
        return [second for each in excerpts for second in range(each.start, each.end)]

    timeline = Timeline(Excerpt("r", *span) for span in spans)
    excerpt = Excerpt("r", *asked)
    covered = {second for span in spans for second in range(*span)}
    assert seconds_in(timeline.parts_of(excerpt)) == [each for each in range(*asked) if each in covered]
    assert seconds_in(timeline.gaps_in(excerpt)) == [each for each in range(*asked) if each not in covered]
    best = max((excerpt.iou(Excerpt("r", *span)) for span in spans), default=0)
    assert excerpt.iou(timeline.most_like(excerpt) or Excerpt()) == (best if best >= 0.5 else 0)


@pytest.mark.parametrize("seed", range(20))
def test_no_span_however_it_is_moved_gains_a_removed_frame(tmp_path, seed):
    def frames(clip):
        return {number for number in range(1000) if clip.start <= number / 25 + 1e-6 < clip.end}

    def moved(clip, pad):
        start, end = (time + rng.choice([0, 0, 0.02, -0.06, 0.5]) for time in (clip.start - pad, clip.end + pad))
        return ClipRecord(clip.id, "train", "", "talk.mp4", start=start, end=end, pad=pad)

    rng = random.Random(seed)
    (tmp_path / "talk.mp4").write_bytes(b"footage")
    starts = [rng.randrange(300) / 10 for _ in range(30)]
    first = [ClipRecord(str(n), "train", "", "talk.mp4", start=at, end=at + 1) for n, at in enumerate(starts)]
    first = with_excerpts(str(tmp_path), first)
    removals = Removals.of().with_clips(first[:8]).with_neighbours(first[8:])
    removed = set().union(*map(frames, first[:8]))
    still_held = set().union(*map(frames, first[8:]))
    pad = rng.choice([0, 0.4])
    allowed = apply_removals(str(tmp_path), [moved(clip, pad) for clip in first], removals).allowed
    assert len(allowed) > 10
    for clip in allowed:
        # A clip that shared none, and now lies where another did, cannot be told from that one under a new id.
        had = frames(first[int(clip.id)]) & removed or still_held
        assert frames(clip) & removed <= had
        assert int(clip.id) >= 8
