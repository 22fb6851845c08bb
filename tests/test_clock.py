"""A span is the same slice of the whole clip, and the whole clip is what a player shows."""

import csv
import io
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numbered import copy_in_decoding_order, join, number_in, numbers_in, read, write_numbered

import signreel
from signreel import storage

KINDS = [
    ("mp4", "libx264"), ("mov", "libx265"), ("mkv", "libx264"), ("webm", "libvpx"), ("flv", "libx264"),
    ("avi", "libx264"), ("avi", "mpeg4"), ("ts", "libx264"), ("ts", "libx265"), ("ts", "mpeg2video"),
    ("mpg", "mpeg2video"), ("mpg", "libx264"), ("h264", "libx264"), ("m2v", "mpeg2video"),
]  # fmt: skip
JOINABLE = ("ts", "mpg", "h264", "m2v")


def gop_options(codec, length, b_frames, is_open):
    shape = f"keyint={length}:min-keyint={length}:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop={is_open:d}"
    if codec == "libx264":
        return {"x264-params": shape}
    if codec == "libx265":
        return {"x265-params": f"{shape}:log-level=none:pools=none"}
    options = {"g": str(length), "bf": str(b_frames), "sc_threshold": "1000000000"}
    if not is_open and codec != "libvpx":
        options["flags"] = "+cgop"
    return options


@st.composite
def recordings(draw):
    extension, codec = draw(st.sampled_from(KINDS))
    shapes = st.tuples(st.integers(4, 30), st.integers(0, 3), st.booleans())
    # A first stamp of 9,000 frames is minutes ahead, or the next part's is minutes behind.
    part = st.tuples(st.integers(12, 70), st.sampled_from([0, 9000] if extension in ("ts", "mpg") else [0]), shapes)
    return {
        "extension": extension,
        "codec": codec,
        "rate": draw(st.sampled_from([25, 30, Fraction(30000, 1001), Fraction(60000, 1001)])),
        "parts": draw(st.lists(part, min_size=1, max_size=3 if extension in JOINABLE else 1)),
        "is_unordered": codec == "libx264" and extension in ("mp4", "mkv") and draw(st.booleans()),
    }


def write_recording(folder, extension, codec, rate, parts, is_unordered):
    paths = []
    count = 0
    for length, first_stamp, shape in parts:
        numbers = range(count, count + length)
        options = {"codec": codec, "rate": rate, "options": gop_options(codec, *shape)}
        paths.append(write_numbered(folder / f"{count}.{extension}", numbers, first_stamp, **options))
        count += length
    path = folder / f"all.{extension}"
    if is_unordered:
        return copy_in_decoding_order(paths[0], path), count
    return join(path, paths), count


@settings(max_examples=150)
@given(recordings(), st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(1, 20)), min_size=4, max_size=4))
def test_any_span_of_any_recording(tmp_path_factory, recording, spans):
    path, count = write_recording(tmp_path_factory.mktemp("clock"), **recording)
    rate = recording["rate"]
    whole, reader = read(path)
    pixels = [frame.rgb() for frame in whole]
    assert [number_in(rgb) for rgb in pixels] == list(range(count))
    assert [frame.seconds for frame in whole] == [float(number / Fraction(rate)) for number in range(count)]
    assert (reader.truncated, reader.damaged) == (False, False)
    for share, length in spans:
        first = int(share * count)
        end = min(first + length, count)
        part, reader = read(path, round(float(first / rate), 6), round(float(end / rate), 6))
        assert [frame.seconds for frame in part] == [frame.seconds for frame in whole[first:end]]
        assert np.array_equal([frame.rgb() for frame in part], pixels[first:end])
        assert (reader.truncated, reader.damaged) == (False, False)


def test_the_files_with_bad_clocks(data, tmp_path):
    signreel.prepare(data / "timing/clips.csv", tmp_path, view="native", image_format="png", keep="frames")
    with (data / "timing/clips.csv").open() as table:
        rows = list(csv.DictReader(table))
    expected = {row["id"]: list(range(int(row["first_frame"]), int(row["last_frame"]) + 1)) for row in rows}
    clips = signreel.load(tmp_path)
    assert {clip.id: list(map(number_in, clip.frames)) for clip in clips} == expected
    assert not any({"truncated", "damaged"} & set(clip.doubts) for clip in clips)


def test_a_short_jump_in_a_transport_stream_is_a_pause_and_a_long_one_a_break(tmp_path):
    parts = [write_numbered(tmp_path / f"{at}.ts", range(10), at) for at in (10, 70, 10_000)]
    times = [frame.seconds for frame in read(join(tmp_path / "all.ts", parts))[0]]
    assert times == pytest.approx(np.r_[0:10, 60:80] / 25)


def test_a_joined_recording_may_number_its_streams_differently(tmp_path):
    other = {"container_options": {"mpegts_start_pid": "4113"}}
    first = write_numbered(tmp_path / "a.ts", range(200))
    second = write_numbered(tmp_path / "b.ts", range(200, 230), **other)
    path = join(tmp_path / "all.ts", [first, second])
    whole = numbers_in(path)  # FFmpeg loses the last packet before such a join
    assert (whole[:195], whole[-30:], len(whole)) == (list(range(195)), list(range(200, 230)), 229)
    assert numbers_in(path, 8.4, 8.6) == list(range(210, 215))


@pytest.mark.parametrize("name", ["a.mpg", "a.ts"])
def test_the_spans_of_a_recording_read_it_a_few_times_and_not_once_each(tmp_path, monkeypatch, name):
    path = write_numbered(tmp_path / name, range(4000), codec="mpeg2video", size=(160, 120), options={"g": "12"})
    sizes = []
    costs = []

    class Counting(io.FileIO):
        def read(self, size):
            content = super().read(size)
            sizes.append(len(content))
            return content

    monkeypatch.setattr(storage, "open_file", Counting)
    for start in (2, 4, 150):
        sizes.clear()
        assert numbers_in(path, start, start + 0.2) == list(range(25 * start, 25 * start + 5))
        costs.append(sum(sizes))
    assert costs[2] < 1.1 * costs[1]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_a_spans_hash_is_of_its_packets_from_the_keyframe(tmp_path, name):
    options = {"options": gop_options("libx264", 10, 2, False)}
    long, short = (write_numbered(tmp_path / str(count) / name, range(count), **options) for count in (200, 120))
    assert read(long, 1.3, 1.6)[1].sha256 == read(short, 1.3, 1.6)[1].sha256
    hashes = [read(long, *span)[1].sha256 for span in pairwise([None, 1.3, 1.5, 1.6, None])]
    assert len(set(hashes)) == 4
