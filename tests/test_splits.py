import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import pytest
from builders import TINY, column_of, write_corpus
from hypothesis import given
from hypothesis import strategies as st

import signreel
from signreel.datasets.record import ClipRecord
from signreel.datasets.splits import Splitter
from signreel.errors import UsageError

SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}


def clips_of(*sizes):
    return [
        ClipRecord(f"{s}-{n}", "train", "", f"{s}.mp4", signer=f"S {s}")
        for s, size in enumerate(sizes)
        for n in range(size)
    ]


def counts(clips, splits="80/10/10", by="signer"):
    return dict(Counter(clip.split for clip in Splitter(splits, by)(clips)[0]))


def miss(by_split):
    return sum((by_split[name] - share * sum(by_split.values())) ** 2 for name, share in SHARES.items())


def test_four_signers_fill_every_split():
    assert counts(clips_of(36, 36, 36, 36)) == {"train": 72, "dev": 36, "test": 36}


@given(st.lists(st.integers(1, 40), min_size=3, max_size=6))
def test_no_other_draw_comes_nearer_to_the_shares(sizes):
    ways = (way for way in product(SHARES, repeat=len(sizes)) if len(set(way)) == 3)
    others = (Counter(split for split, size in zip(way, sizes, strict=True) for _ in range(size)) for way in ways)
    assert miss(counts(clips_of(*sizes))) == pytest.approx(min(map(miss, others)))


@given(st.lists(st.integers(1, 60), min_size=11, max_size=40), st.lists(st.integers(1, 60), max_size=15))
def test_many_signers_come_near_and_more_move_none(sizes, more):
    drawn, draw = Splitter("80/10/10", "signer")(clips_of(*sizes))
    found = Counter(clip.split for clip in drawn)
    assert all(0 < found[name] <= share * sum(sizes) + max(sizes) for name, share in SHARES.items())
    assert Splitter("80/10/10", "signer", draw.groups)(clips_of(*sizes, *more))[0][: len(drawn)] == drawn


def test_by_clip_and_by_recording():
    assert counts(clips_of(600, 400), by="clip") == {"train": 800, "dev": 100, "test": 100}
    assert counts(clips_of(600, 400), "60/0/40", "recording") == {"train": 600, "test": 400}


def test_signers_by_name():
    assert counts(clips_of(1, 2, 4, 8), "dev=s0, test = S 1+S 2") == {"dev": 1, "test": 6, "train": 8}


@pytest.mark.parametrize(
    ("clips", "splits", "message"),
    [
        ([ClipRecord(name, "train", "", name) for name in "abc"], "80/10/10", "names no signers.*--split-by recording"),
        ([ClipRecord(name, "train", "", name) for name in "abc"], "80/10/10", "no signers.*signreel audit --faces"),
        ([*clips_of(1, 1, 1), ClipRecord("x", "train", "", "x")], "80/10/10", "names no signer for 'x'"),
        (clips_of(5, 5), "80/10/10", "needs 3 signers, and the source has 2"),
        (clips_of(5, 5), "test=amy", "names 'amy', but the signers are 'S 0', 'S 1'"),
        (clips_of(5, 5), "dev=s0,test=s1", "leaves no signer for train"),
        (clips_of(5, 5), "dev=s0,test=s0", "signers of its own"),
    ],
)
def test_what_cannot_be_drawn_is_refused(clips, splits, message):
    with pytest.raises(UsageError, match=message):
        counts(clips, splits)


def rows_of(*sizes):
    return [{"id": clip.id, "path": f"{clip.id}.mp4", "signer": clip.signer} for clip in clips_of(*sizes)]


def test_a_set_keeps_its_draw_whatever_the_limit(tmp_path):
    table = write_corpus(tmp_path / "src", rows_of(1, 4, 2, 3))
    out = tmp_path / "out"
    signreel.prepare(table, tmp_path / "whole", splits="80/10/10", **TINY)
    signreel.prepare(table, out, splits="80/10/10", limit=2, **TINY)
    whole = column_of(tmp_path / "whole", "split")
    assert column_of(out, "split").items() < whole.items()
    grown = write_corpus(tmp_path / "src", rows_of(9, 4, 2, 3, 1))
    signreel.prepare(grown, out, splits="80/10/10", **TINY)
    signreel.prepare(grown, tmp_path / "afresh", splits="80/10/10", **TINY)
    assert whole.items() < column_of(out, "split").items()
    assert not whole.items() < column_of(tmp_path / "afresh", "split").items()
    (out / "splits.json").unlink()  # as in a set of 0.3.0
    signreel.prepare(grown, out, splits="80/10/10", **TINY)
    assert whole.items() < column_of(out, "split").items()


def test_verify_and_the_report_name_what_crosses_the_splits(tmp_path):
    spans = [
        ("a", "train", 0, 0.4, "amy"),
        ("b", "train", 0.4, 0.6, "bo"),
        ("c", "test", 0.5, 0.8, "A my"),
        ("d", "dev", 0.8, 1, "cy"),
    ]
    rows = [
        {"id": name, "path": "talk.mp4", "frames": 25, "split": split, "start": start, "end": end, "signer": signer}
        | {"label": "go" if name == "c" else "eat"}
        for name, split, start, end, signer in spans
    ]
    signreel.prepare(write_corpus(tmp_path / "src", rows), tmp_path / "out", **TINY)
    found = signreel.verify(tmp_path / "out")
    report = (tmp_path / "out/report.html").read_text()
    assert found.leaks == [
        "'b' in train and 'c' in test overlap in one recording",
        "the signers 'amy' and 'A my', in train and test, differ only in case or spacing",
    ]
    assert found.notes[0] == "train lacks 1 label of test: 'go'"
    assert all(text.replace("'", "&#39;") in report for text in (*found.leaks, found.notes[0]))


def spans_of(recordings, signers):
    """Each recording is a conversation, in which a turn starts before the last one ends."""
    return [
        ClipRecord(f"{r}-{n}", "train", "", f"{r}.mp4", signer=signers(r, n), start=2 * n, end=2 * n + 2.5)
        for r in range(recordings)
        for n in range(10)
    ]


def crossings(clips):
    return sum(a.path == b.path and a.split != b.split for a, b in pairwise(clips))


@pytest.mark.parametrize("by", ["signer", "clip"])
def test_a_draw_keeps_overlapping_clips_together(by):
    drawn, _ = Splitter("80/10/10", by)(spans_of(10, lambda recording, turn: f"{recording} {turn % 2}"))
    assert (crossings(drawn), Counter(clip.split for clip in drawn)) == (0, {"train": 80, "dev": 10, "test": 10})


def test_padding_counts_as_overlap():
    clips = [replace(clip, end=clip.start + 1.5) for clip in spans_of(10, lambda *_: None)]
    assert crossings(Splitter("80/10/10", "clip")(clips)[0]) > 0
    assert crossings(Splitter("80/10/10", "clip", pad=0.4)(clips)[0]) == 0


def test_one_recording_of_windows_is_dealt_in_long_stretches():
    windows = [ClipRecord(str(n), "train", "", "talk.mp4", start=n, end=n + 2) for n in range(200)]
    drawn, _ = Splitter("80/10/10", "clip")(windows)
    assert Counter(clip.split for clip in drawn) == {"train": 160, "dev": 20, "test": 20}
    assert crossings(drawn) <= 4


def test_a_new_partner_joins_the_split_that_was_drawn():
    clips = spans_of(10, lambda recording, turn: f"{recording} {turn % 2}")
    first, draw = Splitter("60/20/20", "signer")(clips[:80:2])
    drawn, _ = Splitter("60/20/20", "signer", draw.groups)(clips)
    assert (drawn[:80:2], crossings(drawn)) == (first, 0)


def test_a_draw_that_cannot_avoid_a_leak_names_it(tmp_path):
    rows = [
        {"id": name, "path": "talk.mp4", "frames": 25, "signer": name, "start": n / 4, "end": n / 4 + 0.4}
        for n, name in enumerate(["amy", "bo", "cy"])
    ]
    summary = signreel.prepare(write_corpus(tmp_path / "src", rows), tmp_path / "out", splits="80/10/10", **TINY)
    notes = [re.sub(r" in (train|dev|test)", "", note) for note in summary.findings.notes]
    assert notes == [
        "a leak between splits: 'amy' and 'bo' overlap in one recording",
        "a leak between splits: 'bo' and 'cy' overlap in one recording",
    ]


def test_a_merge_or_a_table_that_undoes_a_draw_says_so(tmp_path):
    for name, splits in (("one", "test=S 0"), ("other", "test=S 1")):
        signreel.prepare(write_corpus(tmp_path / f"{name}-src", rows_of(2, 1)), tmp_path / name, splits=splits, **TINY)
    moves = tmp_path / "moves.csv"
    moves.write_text("id,split\n0-0,train\n")
    for out, sets, options in (
        ("merged", ["one", "other"], {"prefix_ids": True}),
        ("moved", ["one"], {"table": moves}),
    ):
        summary = signreel.curate([tmp_path / name for name in sets], tmp_path / out, **options)
        assert "a leak between splits: the signer 'S 0' is in train and test" in str(summary)
        assert "by signer" not in (tmp_path / out / "README.md").read_text()
    signreel.curate(tmp_path / "one", tmp_path / "copy")
    assert "by signer" in (tmp_path / "copy/README.md").read_text()
