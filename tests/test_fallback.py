import numpy as np
from builders import moving_patch, rejects_of, shards_of, signer_frames, write_video

import signreel
from signreel.datasets.record import Corpus
from signreel.pipeline.fallback import fallback_faces
from signreel.sets.fates import Lost
from signreel.sets.shards import Entry
from signreel.settings import PRESETS

VGA = (640, 480)
CLIPS = [
    ("show_1_2_3", "train", VGA, (0, 0, 10, 10)),
    ("news_1_2_3", "train", VGA, (20, 20, 30, 30)),
    ("news_4_5_6", "dev", VGA, (70, 70, 80, 80)),
    ("wide_1_2_3", "test", (1280, 720), (1, 1, 2, 2)),
    ("news_7_8_9", "test", VGA, None),
    ("vlog_1_2_3", "train", VGA, None),
    ("tall_1_2_3", "train", (480, 640), None),
    ("film_1_2_3", "train", (1280, 720), None),
]


def faces_under(preset):
    written = [
        Entry(name, split, "", None, "", 9, (), *size, face, "detected") for name, split, size, face in CLIPS if face
    ]
    waiting = [Lost(name, split, "", None, frame_size=size) for name, split, size, face in CLIPS if not face]
    return fallback_faces(Corpus("", [], "table"), written, waiting, by_video=PRESETS[preset].falls_back_by_video)


def test_paper_takes_the_training_mean_at_that_frame_size():
    assert faces_under("paper") == {"news_7_8_9": (10, 10, 20, 20), "vlog_1_2_3": (10, 10, 20, 20)}


def test_released_takes_the_same_video_then_the_same_size_from_all_splits():
    assert faces_under("released") == {
        "news_7_8_9": (45, 45, 55, 55),
        "vlog_1_2_3": (30, 30, 40, 40),
        "film_1_2_3": (1, 1, 2, 2),
    }


def test_a_run_lends_the_box_across_shards_or_rejects(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    write_video(source / "a-faceless.mp4", moving_patch(5, (480, 360)))
    write_video(source / "other-size.mp4", moving_patch(5))
    for number in (0, 1):
        write_video(source / f"signer{number}.mp4", signer_frames(number))
    counts = signreel.prepare(source, out, view="face", shard_clips=1).counts
    clips = signreel.load(out)
    assert (counts.planned, counts.written, counts.rejects) == (4, 3, {"no_face": 1})
    assert clips["a-faceless"].face_origin == "fallback"
    mean = np.mean([clips["signer0"].face_box, clips["signer1"].face_box], axis=0)
    np.testing.assert_allclose(clips["a-faceless"].face_box, mean)
    assert "no 160×120 clip" in rejects_of(out)["other-size"]["detail"]

    before = shards_of(out)
    assert signreel.prepare(source, out, view="face").kept_clips == 3
    assert shards_of(out) == before
