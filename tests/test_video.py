from contextlib import closing, suppress
from fractions import Fraction
from itertools import cycle, islice

import av
import cv2
import numpy as np
import pytest
from builders import difference, moving_patch, prepare_row, signer_frames, texture, write_video
from numbered import number_in, read, write_numbered

from signreel.errors import ClipRejected, Reason
from signreel.media import frames as frames_module
from signreel.media import hdr
from signreel.media.frames import Footage, Sample, Span
from signreel.media.video import VideoReader

ORANGE = (200, 110, 40)


def rejection(path):
    with pytest.raises(ClipRejected) as caught:
        read(path)
    return caught.value


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_upright(tmp_path, degrees, mirrored):
    stored = signer_frames()[:2]
    path = write_video(tmp_path / "a.mp4", stored, setup=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(stored[0], degrees // 90)[:, :: -1 if mirrored else 1]
    frame = read(path)[0][0]
    assert frame.size == expected.shape[1::-1]
    assert frame.rgb().flags.c_contiguous
    assert difference(frame.rgb(), expected) < 4
    assert difference(frame.grey(frame.size), expected @ (0.299, 0.587, 0.114)) < 4


def test_pixels_become_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read(write_video(tmp_path / "a.mp4", moving_patch(2), setup=widen))[0][0].rgb().shape == (120, 240, 3)


@pytest.mark.parametrize(
    ("size", "matrix", "tag", "full_range"),
    [
        ((64, 48), "ITU601", 6, False),
        ((64, 48), "ITU601", 6, True),
        ((64, 48), "ITU709", 1, False),
        ((64, 48), "ITU709", 1, True),
        ((64, 48), "ITU601", 2, False),
        ((360, 640), "ITU601", 2, False),
        ((1280, 720), "ITU709", 2, False),
        ((720, 1280), "ITU709", 2, False),
    ],
)
def test_colours_follow_matrix_and_range(tmp_path, size, matrix, tag, full_range):
    rgb = av.VideoFrame.from_ndarray(np.full((size[1], size[0], 3), ORANGE, np.uint8), "rgb24")
    frame = rgb.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="JPEG" if full_range else "MPEG")
    frame.colorspace = tag
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=size[0], height=size[1], pix_fmt="yuv420p")
        stream.codec_context.colorspace = tag
        stream.codec_context.color_range = 2 if full_range else 1
        container.mux([*stream.encode(frame), *stream.encode()])
    np.testing.assert_allclose(read(tmp_path / "a.mp4")[0][0].rgb()[20, 20], ORANGE, atol=3)


@pytest.mark.parametrize(("transfer", "grey_card", "white"), [(hdr.PQ, 0.38, 0.58), (hdr.HLG, 0.38, 0.75)])
def test_hdr_reference_levels_land_where_sdr_has_them(transfer, grey_card, white):
    signal = np.repeat(np.rint(65535 * np.array([[[0], [grey_card], [white], [1]]])), 3, axis=-1).astype(np.uint16)
    shown = hdr.tone_map(signal, transfer, wide_gamut=True)[0]
    np.testing.assert_allclose(shown, np.repeat([[0], [108], [232], [252]], 3, axis=1), atol=4)


def test_times_follow_a_variable_rate_and_start_at_zero(tmp_path):
    frames, _ = read(write_video(tmp_path / "a.mkv", moving_patch(4), pts=[50, 51, 55, 56]))
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.04, 0.2, 0.24])


CONTAINERS = [
    ("a.mp4", "libx264", {"movflags": "faststart"}),
    ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ("a.mkv", "libx264", None),
    ("a.avi", "mpeg4", None),
    ("a.avi", "libx264", None),
    ("a.mov", "libx265", {"movflags": "faststart"}),
    ("a.ts", "libx264", None),
    ("a.mpg", "mpeg2video", None),
    ("a.flv", "flv", None),
    ("a.h264", "libx264", None),
]


@pytest.fixture(scope="module", params=CONTAINERS, ids=str)
def long_video(request, tmp_path_factory):
    name, codec, container_options = request.param
    frames = [np.repeat(texture(96, 128, seed)[..., None], 3, axis=-1) for seed in range(60)]
    path = tmp_path_factory.mktemp("long") / name
    return write_video(path, frames, codec=codec, options={"g": "12"}, container_options=container_options)


def test_a_file_that_breaks_off_is_truncated_and_keeps_only_sound_frames(long_video, tmp_path):
    whole, reader = read(long_video)
    assert (len(whole), reader.truncated) == (60, False)
    broken = tmp_path / long_video.name
    broken.write_bytes(long_video.read_bytes()[: long_video.stat().st_size * 6 // 10])
    for _ in range(2):  # FFmpeg would hold back the same complaint a second time
        part, reader = read(broken)
        assert reader.truncated
    assert 20 < len(part) < 45
    np.testing.assert_array_equal([frame.rgb() for frame in part], [frame.rgb() for frame in whole[: len(part)]])


def test_a_span_equals_that_slice_of_the_full_decode(long_video):
    whole, _ = read(long_video)
    times = [frame.seconds for frame in whole]
    pixels = [frame.rgb() for frame in whole]
    for first in (0, 11, 12, 13, 35, 59):
        for stop in (first + 1, first + 14):
            part, reader = read(long_video, times[first], times[stop] if stop < len(times) else None)
            assert [frame.seconds for frame in part] == times[first:stop]
            assert not reader.truncated
            np.testing.assert_array_equal([frame.rgb() for frame in part], pixels[first:stop])


@pytest.mark.parametrize(("content", "detail"), [(b"", "empty"), (b"<html>Not found</html>", "moov|Invalid data")])
def test_what_is_no_video_is_rejected(tmp_path, content, detail):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(ClipRejected, match=f"unreadable: .*({detail})"):
        read(tmp_path / "a.mp4")


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.ts", moving_patch(5))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.ts\n")
    assert rejection(tmp_path / "a.mp4").detail == "not a self-contained video file"


def test_too_many_frames_are_refused_before_any_is_decoded(tmp_path):
    path = write_video(tmp_path / "a.mkv", [np.zeros((16, 16, 3), np.uint8)] * 20_001, codec="mpeg4")
    with pytest.raises(ClipRejected, match="too_large: more than 20,000 frames"):
        next(iter(Footage(VideoReader(str(path)))))


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(frames_module, "MAX_PIXELS", 100 * 100)
    assert rejection(write_video(tmp_path / "a.mp4", moving_patch(1))).reason is Reason.TOO_LARGE


def test_a_clip_of_1080p_is_decoded_once_where_there_is_room_and_gives_the_same_row(tmp_path, monkeypatch):
    frame_bytes = 1920 * 1080 * 3 // 2
    frame_count = frames_module.CACHE_BYTES // frame_bytes + 1  # the fewest frames that not every machine holds
    pictures = [cv2.resize(frame, (1920, 1080)) for frame in moving_patch(10)]
    path = write_video(tmp_path / "a.mp4", list(islice(cycle(pictures), frame_count)), options={"preset": "ultrafast"})
    passes = []
    real_read = VideoReader.read

    def counted_read(reader):
        passes.append(reader)
        return real_read(reader)

    monkeypatch.setattr(VideoReader, "read", counted_read)
    monkeypatch.setattr(frames_module, "memory_per_core", lambda: 1.6e9)
    assert frames_module.can_hold(250 * frame_bytes)
    with_room = prepare_row(path)
    assert len(passes) == 1

    passes.clear()
    monkeypatch.setattr(frames_module, "memory_per_core", lambda: 0.7e9)
    without_room = prepare_row(path)
    assert len(passes) > 1
    assert with_room["view_box"] == without_room["view_box"]
    assert with_room["frames"] == without_room["frames"]


def test_a_region_is_the_same_pixels_as_that_part_of_the_whole_frame(data):
    rng = np.random.default_rng(0)
    checked = 0
    for path in [*(data / "awkward").glob("*.m[po][4v]"), data / "signers/no.mkv", data / "greenscreen/video.mp4"]:
        with suppress(ClipRejected), closing(VideoReader(str(path)).read()) as frames:
            frame = next(frames)
            whole = frame.rgb()
            width, height = frame.size
            checked += 1
            for _ in range(8):
                x0, x1 = sorted(rng.integers(width + 1, size=2))
                y0, y1 = sorted(rng.integers(height + 1, size=2))
                assert np.array_equal(frame.region((x0, y0, x1, y1)), whole[y0:y1, x0:x1]), path.name
    assert checked > 10


def test_a_sample_skips_frames_and_keeps_its_source_s_span(tmp_path):
    source = VideoReader(str(write_numbered(tmp_path / "a.mp4", range(8))), Span(0, 0.32))
    sample = Sample(source, 3, skip=2)
    assert sample.span == source.span
    assert [number_in(frame.rgb()) for frame in sample.read()] == [2, 3, 4]
    assert [number_in(frame.rgb()) for frame in Sample(source, 2).read()] == [0, 1]
    with pytest.raises(ClipRejected, match="no frame after its first 8"):
        list(Sample(source, 3, skip=8).read())
