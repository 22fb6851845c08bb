"""`audit` finds altered copies of real footage, and takes nothing else for one."""

from dataclasses import replace

import copies
import numpy as np
import pytest
from builders import made_once, write_corpus

import signreel
from signreel.auditing.duplicates import Copies, Match, confirmed, groups_of
from signreel.auditing.record import Group
from signreel.auditing.shortlist import Alignment, Pair, shortlist
from signreel.auditing.signatures import GRID, Signature, elapsed
from signreel.sets.shards import Entry

WORDS = ["again", "book", "help"]
ALTERED = {f"{WORDS[number % len(WORDS)]}@{way.__name__}": way for number, way in enumerate(copies.WAYS)}
QUICK = {"workers": 1, "keep": "frames"}


def small(data, word):
    """Return a real clip at half its size and rate, which makes it quick to prepare."""
    video = copies.halved(copies.read_video(data / f"signers/{word}.mkv"))
    return copies.Video(video.frames[::2], video.rate // 2)


def prepared(folder, videos, **options):
    (folder / "corpus").mkdir(parents=True)
    for number, video in enumerate(videos.values()):
        copies.write_copy(video, folder / f"corpus/{number}.mp4")
    rows = [{"id": clip_id, "path": f"{number}.mp4"} for number, clip_id in enumerate(videos)]
    signreel.prepare(write_corpus(folder / "corpus", rows), folder / "set", **QUICK | options)
    return folder / "set"


def groups_in(found):
    return {frozenset(clip_id.rpartition("/")[2] for clip_id in group) for group in found}


def test_each_way_of_copying_is_found(data, tmp_path):
    originals = {word: copies.read_video(data / f"signers/{word}.mkv") for word in WORDS}
    altered = {clip_id: way(originals[clip_id.partition("@")[0]]) for clip_id, way in ALTERED.items()}
    found = signreel.audit(prepared(tmp_path, originals | altered), workers=1)
    expected = {frozenset([word, *(clip_id for clip_id in altered if clip_id.startswith(word))]) for word in WORDS}
    assert (groups_in(found["duplicates"]), found["possible_duplicates"]) == (expected, [])


@pytest.fixture(scope="module")
def book(data, tmp_path_factory):
    """A default set of one clip, with its landmarks."""

    def make(folder):
        prepared(folder, {"book": small(data, "book")}, keep="frames,landmarks").rename(folder / "book")

    return made_once(tmp_path_factory, "book", make) / "book"


@pytest.fixture
def own_book(book, tmp_path):
    signreel.curate(book, tmp_path / "book")
    return tmp_path / "book"


@pytest.mark.parametrize(
    "options", [{"view": "whole", "image_format": "h264"}, {"view": "face", "image_format": "png"}]
)
def test_sets_that_were_prepared_differently_are_compared(data, own_book, tmp_path, options):
    other = prepared(tmp_path, {"copy": copies.mirrored(small(data, "book")), "help": small(data, "help")}, **options)
    assert signreel.audit([own_book, other], workers=1)["duplicates"] == [["book/book", "set/copy"]]


def test_landmarks_alone_make_a_duplicate_only_possible(data, own_book, tmp_path):
    other = prepared(tmp_path, {"copy": small(data, "book"), "help": small(data, "help")}, keep="landmarks")
    found = signreel.audit([own_book, other], table=tmp_path / "table.csv", workers=1)
    assert found["duplicates"] == found["possible_duplicates"] == [["book/book", "set/copy"]]
    assert "1 only possible" in str(found)
    table = (tmp_path / "table.csv").read_text()
    assert ("possible duplicate of" in table, "yes" in table) == (True, False)


def test_what_only_looks_alike_is_no_duplicate(data, tmp_path):
    video = small(data, "book")
    other = small(data, "help")
    third = len(video.frames) // 3
    fade = [(video.frames[0] * share).astype(np.uint8) for share in np.linspace(0, 1, 8)]
    lookalikes = {
        "start": replace(video, frames=video.frames[: 2 * third - 4]),
        "end": replace(video, frames=video.frames[third + 4 :]),  # it shares less than half with the start
        "faded-1": replace(video, frames=fade + video.frames[::-1]),
        "faded-2": replace(other, frames=fade + other.frames),
        "still": replace(video, frames=video.frames[:1] * 10),
        "other-still": replace(video, frames=video.frames[third : third + 1] * 10),
    }
    assert signreel.audit(prepared(tmp_path, lookalikes), workers=1)["duplicates"] == []


def test_a_coarse_copy_of_a_signer_who_holds_still_is_found(data, tmp_path):
    video = copies.read_video(data / "signers/again.mkv")
    greys = np.array([frame[::8, ::8, 1] for frame in video.frames], float)
    start = np.abs(greys[12:] - greys[:-12]).mean(axis=(1, 2)).argmin()
    still = replace(video, frames=video.frames[start : start + 13] + video.frames[start + 11 : start : -1] * 2)
    found = signreel.audit(prepared(tmp_path, {"still": still, "copy": copies.halved(still)}), workers=1)
    assert found["duplicates"] == [["still", "copy"]]


def test_two_people_in_one_picture_are_no_duplicates(data, tmp_path):
    left = small(data, "book")
    right = small(data, "again")
    frames = [
        np.hstack([ours[:, 50:270], theirs[:, 50:270]]) for ours, theirs in zip(left.frames, right.frames, strict=False)
    ]
    copies.write_copy(replace(left, frames=frames), tmp_path / "both.mp4")
    boxes = {"left": (0, 220), "right": (220, 440)}
    rows = [
        {"id": name, "path": "both.mp4", "x0": x0, "y0": 0, "x1": x1, "y1": 240} for name, (x0, x1) in boxes.items()
    ]
    table = write_corpus(tmp_path, rows)
    for view in ("signer", "whole"):
        signreel.prepare(table, tmp_path / view, view=view, **QUICK)
        assert signreel.audit(tmp_path / view, workers=1)["duplicates"] == []


def random_signature(seed, steps=slice(None)):
    noise = np.random.default_rng(seed).normal(0, 20, (41, GRID, GRID))
    smooth = (noise[1:] + noise[:-1] + np.roll(noise, 1, axis=1)[1:] + np.roll(noise, 1, axis=2)[1:])[steps]
    return Signature(smooth.clip(-127, 127).astype(np.int8).tobytes(), len(smooth) / 10)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (slice(40), slice(40), [(0, True)]),
        (slice(40), slice(12, 25), [(1.2, False)]),
        (slice(20), slice(10, 40), [(1.0, False)]),
        (slice(20), slice(14, 40), []),
    ],
    ids=["whole", "contained", "half of the shorter", "less than half"],
)
def test_the_shortlist_says_how_two_clips_overlap(first, second, expected):
    signatures = [random_signature(0, first), random_signature(0, second), None, *map(random_signature, range(1, 30))]
    pairs = shortlist(signatures, [25.0] * len(signatures))
    assert [(round(abs(pair.alignment.offset), 1), pair.is_whole) for pair in pairs] == expected
    assert all({pair.first, pair.second} == {0, 1} for pair in pairs)


def test_a_gap_in_a_clips_clock_cannot_bloat_its_signature():
    assert elapsed(np.array([5, 5.5, 1e9, 1e9 + 1])).tolist() == [0, 0.5, 2.5, 3.5]


@pytest.mark.parametrize(("copies_count", "compared_count"), [(0, 1000), (10, 3000), (9000, 20_000)])
def test_comparing_goes_on_only_while_it_finds_copies(copies_count, compared_count):
    pairs = [Pair(number, number + 1, Alignment(0, 1, False), 0.9, False) for number in range(20_000)]
    compared = []

    def compare(some):
        compared.extend(some)
        return [Match(pair.first, pair.second, False, True) for pair in some if pair.first < copies_count]

    assert (len(confirmed(pairs, 20_001, compare)), len(compared)) == (copies_count, compared_count)


def test_a_group_is_certain_only_if_frames_join_all_of_it():
    matches = [Match(4, 2, True, True), Match(0, 1, True, True), Match(1, 3, True, False)]
    assert groups_of(matches) == [Group([0, 1, 3], False), Group([2, 4], True)]


def entries(*splits, **fields):
    return [Entry(str(number), split, "", None, "", 10, (), **fields) for number, split in enumerate(splits)]


def test_the_windows_of_a_recording_lose_only_every_other_one():
    chain = [Match(number, number + 1, False, True) for number in range(4)]
    assert Copies(chain, [4] * 5).spare(entries(*["train"] * 5), dropped=()) == [1, 3]


def test_a_copy_of_a_copy_goes_and_the_longer_or_held_out_clip_stays():
    matches = [Match(0, 1, True, True), Match(1, 2, False, True)]
    assert Copies(matches, [1, 1, 3]).spare(entries("train", "train", "train"), dropped=()) == [0, 1]
    assert Copies(matches, [1, 1, 3]).spare(entries("dev", "train", "train"), dropped=()) == [1, 2]
    assert Copies(matches, [1, 1, 3]).spare(entries("public_test", "test", "dev"), dropped=()) == [2]


def test_of_two_whole_copies_the_one_with_the_larger_face_stays():
    (boxed,) = entries("train", width=1920, height=1080, face_box=(0, 0, 50, 50))
    (original,) = entries("train", width=640, height=480, face_box=(0, 0, 100, 100))
    assert Copies([Match(0, 1, True, True)], [2, 2]).spare([boxed, original], dropped=()) == [0]
