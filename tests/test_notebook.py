import base64
import io
import re
from pathlib import Path

import av
import numpy as np
import pytest
from builders import TINY, difference, moving_patch, write_frames
from column_sets import annotated_set
from landmark_sets import row_of

import signreel
from signreel.sets.loading import Clip
from signreel.sets.notebook import MOST_FRAMES
from signreel.sets.shards import read_row
from signreel.vision.landmarks.points import SHOULDERS

RELEASED = Path(__file__).parent / "released_sets"


def played(clip):
    """Return the frames of the video that a notebook shows, and its rate."""
    video = base64.b64decode(re.search(r'<video src="data:video/mp4;base64,([^"]+)"', clip._repr_html_())[1])
    with av.open(io.BytesIO(video)) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.pix_fmt) == ("h264", "yuv420p")  # browsers play this
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()]), stream.average_rate


def first_row(folder):
    clips = signreel.load(folder)
    return read_row(clips.folder, clips.shards[0], 0)


def test_a_clip_shows_as_its_frames_at_their_rate(demo):
    clip = signreel.load(demo / "set")[0]
    frames, rate = played(clip)
    assert difference(frames, clip.frames) < 4
    assert rate == clip.source.frame_rate


def test_one_frame_with_odd_sides_plays(tmp_path):
    write_frames(tmp_path / "source/a", moving_patch(1, size=(161, 121)))
    signreel.prepare(tmp_path / "source", tmp_path / "set", **TINY | {"size": 33})
    frames, _ = played(signreel.load(tmp_path / "set")[0])
    assert len(frames) == 1


def test_a_clip_with_only_landmarks_shows_as_a_skeleton():
    row = first_row(RELEASED / "format-1")
    body = np.zeros((2, 33, 3))
    body[:, SHOULDERS] = [[[20, 20, 0], [60, 20, 0]], [[20, 40, 0], [60, 40, 0]]]
    landmarks = row_of("a", "train", "", "", {"body": body})["landmarks"]
    shown = {"frames": None, "landmarks": landmarks, "num_frames": 2, "times": [0, 0.1], "width": 80, "height": 60}
    frames, rate = played(Clip(row | shown))
    assert rate == 10
    assert frames[:, [20, 40], 50, 0].argmax(axis=1).tolist() == [0, 1]  # the shoulders' line moves down


def test_a_long_clip_is_cut_short_and_its_label_stays_text():
    row = first_row(RELEASED / "format-1")
    count = MOST_FRAMES + 1
    long = {"frames": row["frames"][:1] * count, "num_frames": count, "times": np.arange(count) / 25}
    shown = Clip(row | long | {"label": "<b>"})._repr_html_()
    assert "the first 1,500 of 1,501 frames" in shown
    assert "<b>" not in shown


def test_a_clip_with_nothing_to_play_shows_as_text():
    assert Clip(first_row(RELEASED / "format-1") | {"frames": None})._repr_html_() is None


def test_a_result_shows_as_the_text_that_its_command_prints(demo):
    result = signreel.verify(demo / "set")
    assert repr(result).startswith("intact: ")


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "format-3", "own-names-0.4.0"])
def test_the_table_has_a_row_for_each_clip_and_no_pictures(name):
    clips = signreel.load(RELEASED / name)
    table = clips.to_arrow()
    assert table["id"].to_pylist() == clips.ids
    assert table["label"].to_pylist() == [clip.label for clip in clips]
    assert {"doubts", "source", "num_frames"} <= set(table.column_names)
    assert not {"frames", "motion"} & set(table.column_names)


def test_the_table_has_a_users_small_columns_and_what_several_sets_share(demo, tmp_path_factory):
    annotated = annotated_set(tmp_path_factory)
    clips = signreel.load(annotated)
    assert [best["text"] for best in clips.to_arrow()["best"].to_pylist()] == clips.ids

    both = signreel.load([annotated, demo / "set"])
    table = both.to_arrow()
    assert table["id"].to_pylist() == both.ids
    assert "best" not in table.column_names
