"""Footage that is interlaced, damaged, cut or odd gives the right pictures, or a named reason."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from builders import difference, drawn, moving_patch, prepare_one, prepare_row, rejects_of, texture, write_video
from corpora import write_text
from numbered import join, number_in, numbered, read, write_numbered

import signreel
from signreel.errors import ClipRejected
from signreel.vision import cutting


def combing(rgb):
    """How much more rows differ from their neighbours than from the rows of their own field."""
    rows = rgb.astype(float)
    return (np.abs(rows[2:] - rows[1:-1]) - np.abs(rows[2:] - rows[:-2])).clip(0).mean()


def woven(count):
    fields = moving_patch(2 * count, size=(320, 120), step=4)
    fields[::2, 1::2] = fields[1::2, 1::2]
    return fields[::2]


INTERLACED = [("a.mpg", "mpeg2video"), ("a.ts", "libx264"), ("a.mp4", "libx264")]


@pytest.mark.parametrize(("name", "codec"), INTERLACED)
def test_interlaced_video_loses_its_combs_and_keeps_its_frames(tmp_path, name, codec):
    options = {"flags": "+ildct+ilme", "g": "6", "qmax": "6"}
    path = write_video(tmp_path / name, woven(20), codec=codec, options=options)
    whole = [frame.rgb() for frame in read(path)[0]]
    with av.open(path) as container:
        stored = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(whole) == 20
    assert sum(map(combing, whole)) < 0.5 * sum(map(combing, stored))
    for first in range(17):
        part = read(path, first / 25, (first + 3) / 25)[0]
        np.testing.assert_array_equal([frame.rgb() for frame in part], whole[first : first + 3])


def test_progressive_video_is_not_filtered(tmp_path):
    path = write_video(tmp_path / "a.mp4", woven(4))
    with av.open(path) as container:
        stored = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert difference([frame.rgb() for frame in read(path)[0]], stored) < 0.01


def test_real_interlaced_hands(data):
    with av.open(data / "timing/interlaced.mpg") as container:
        stored = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    frames = [frame.rgb() for frame in read(data / "timing/interlaced.mpg")[0]]
    assert len(frames) == 12
    assert sum(map(combing, frames)) < 0.75 * sum(map(combing, stored))


def test_an_odd_colour_matrix_is_named_and_the_run_goes_on(tmp_path):
    for tag in (1, 3, 8, 10, 14):
        write_video(tmp_path / f"source/{tag}.mp4", moving_patch(3), options={"colorspace": str(tag)})
    signreel.prepare(tmp_path / "source", tmp_path / "out", max_rejects=1, progress=True)
    assert signreel.load(tmp_path / "out").ids == ["1", "3"]
    details = [row["detail"] for row in rejects_of(tmp_path / "out").values()]
    for name, detail in zip(("YCgCo", "constant", "ICtCp"), details, strict=True):
        assert name in detail


@pytest.mark.parametrize("error", [ZeroDivisionError("odd"), av.error.OSError(95, "odd"), cv2.error("odd")])
def test_a_failure_that_nobody_foresaw_rejects_only_its_clip(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(cutting, "view_of", fail)
    with pytest.raises(ClipRejected, match=r"crashed: .*odd.* in cutting.py, line \d+"):
        prepare_row(write_video(tmp_path / "a.mp4", moving_patch(3)))


def test_no_size_or_shape_stops_a_run(tmp_path):
    sizes = [(2, 2), (2, 4000), (4000, 2), (18, 6)]
    for width, height in sizes:
        write_video(tmp_path / f"source/{width}x{height}.mkv", numbered(range(6), (width, height)))
    signreel.prepare(tmp_path / "source", tmp_path / "out")
    assert sorted((clip.width, clip.height) for clip in signreel.load(tmp_path / "out")) == sorted(sizes)


def textured(count):
    """Numbered, and large enough for a frame to take several of a transport stream's packets."""
    return [each // 2 + texture(64, 96, seed)[..., None] // 2 for seed, each in enumerate(numbered(range(count)))]


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("a.mp4", "libx264")])
def test_decoding_goes_on_after_damage(tmp_path, name, codec):
    path = write_video(tmp_path / name, textured(100), codec=codec, options={"g": "20", "sc_threshold": "1000000000"})
    sound = [frame.rgb() for frame in read(path)[0]]
    with av.open(path) as container:
        at = [packet.pos for packet in container.demux()][26]
    content = path.read_bytes()
    if name == "a.ts":  # one of the stream's packets is lost
        path.write_bytes(content[: at + 188] + content[at + 376 :])
    else:
        path.write_bytes(content[:at] + bytes(40) + content[at + 40 :])
    frames, reader = read(path)
    assert (len(frames) >= 99, reader.damaged, reader.truncated) == (True, True, False)
    np.testing.assert_array_equal([frame.rgb() for frame in frames[-40:]], sound[-40:])
    assert [read(path, start, start + 0.4)[1].damaged for start in (0.2, 1, 3)] == [False, True, False]
    assert number_in(read(path, 3, 3.04)[0][0].rgb()) == 75
    assert "damaged" in prepare_one(path, fps=10).doubts


def test_a_damaged_keyframe_is_noticed_where_the_decoder_is_silent(tmp_path):
    options = {"x265-params": "keyint=20:min-keyint=20:log-level=none"}
    path = write_video(tmp_path / "a.ts", textured(60), codec="libx265", options=options)
    with av.open(path) as container:
        at = [packet.pos for packet in container.demux() if packet.is_keyframe][1] + 188 * 3
    path.write_bytes(path.read_bytes()[:at] + path.read_bytes()[at + 188 :])
    assert [read(path, start, start + 0.2)[1].damaged for start in (0.1, 1)] == [False, True]


def test_a_clip_that_loses_many_frames_to_damage_is_truncated(tmp_path):
    path = write_video(tmp_path / "a.ts", textured(100), options={"g": "20"})
    packets = np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, 188)
    np.delete(packets, np.s_[len(packets) * 3 // 10 : len(packets) // 2], axis=0).tofile(path)
    frames, reader = read(path)
    assert (number_in(frames[-1].rgb()), frames[-1].seconds, reader.truncated) == (99, 3.96, True)


def circle(size):
    picture = np.full((size[1], size[0], 3), 100, np.uint8)
    return [cv2.circle(picture, (size[0] // 2, size[1] // 2), 30, (255,) * 3, -1)] * 5


def widened(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


@pytest.mark.parametrize(("size", "setup", "shape"), [((96, 160), None, 1), ((160, 96), widened, 2)])
def test_a_recording_that_changes_shape_is_not_stretched(tmp_path, size, setup, shape):
    parts = write_video(tmp_path / "a.ts", circle((160, 96))), write_video(tmp_path / "b.ts", circle(size), setup=setup)
    frames = read(join(tmp_path / "all.ts", parts))[0]
    sides = np.array([cv2.boundingRect((frame.grey((160, 96)) > 180).astype(np.uint8))[2:] for frame in frames])
    assert sides[:, 0] / sides[:, 1] == pytest.approx([1] * 5 + [shape] * 5, rel=0.05)
    assert (frames[-1].rgb().shape, frames[-1].rgb()[0, 0].tolist()) == ((96, 160, 3), [0, 0, 0])
    np.testing.assert_array_equal(frames[-1].region((16, 2, 90, 60)), frames[-1].rgb()[2:60, 16:90])


def test_a_span_that_passes_the_end_is_truncated_or_rejected(tmp_path):
    write_numbered(tmp_path / "a.mp4", range(90))
    rows = "fits,a.mp4,3,3.6", "nearly,a.mp4,3,3.7", "short,a.mp4,3,4", "mostly,a.mp4,3.4,9", "tiny,a.mp4,3.56,3.68"
    signreel.prepare(write_text(tmp_path / "clips.csv", "id,path,start,end", *rows), tmp_path / "out", fps=25)
    clips = signreel.load(tmp_path / "out")
    rejects = rejects_of(tmp_path / "out")
    assert {clip.id: clip.truncated for clip in clips} == {"fits": False, "nearly": False, "short": True}
    assert {row["id"]: row["reason"] for row in rejects.values()} == {"mostly": "truncated", "tiny": "truncated"}
    assert rejects["mostly"]["detail"] == "it lacks 5.4 of its 5.6 s, since the footage ends at 3.6 s"


def test_a_cut_to_another_signer_in_the_same_room_is_a_doubt(data, tmp_path):
    first, second = (
        [frame.rgb() for frame in read(data / f"signers/{name}.mkv", 0.7, 1.3)[0]] for name in ("book", "no")
    )
    assert "cut" in prepare_one(write_video(tmp_path / "cut.mp4", first + second)).doubts
    assert "cut" not in prepare_one(write_video(tmp_path / "slow.mp4", np.repeat(first[::3], 3, axis=0))).doubts


def test_a_cut_in_the_programme_beside_an_interpreter_is_none(tmp_path):
    signer = drawn(0).frames[:20]
    programme = [np.dstack([texture(signer[0].shape[0], 320, at // 10)] * 3) for at in range(20)]
    clip = prepare_one(write_video(tmp_path / "a.mp4", list(map(np.hstack, zip(programme, signer, strict=True)))))
    assert (clip.face_origin, "cut" in clip.doubts) == ("detected", False)
