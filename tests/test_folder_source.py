import os

import pytest
from builders import moving_patch, touch, write_frames, write_video

from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError


def listed(source):
    return [(clip.id, clip.split, clip.label) for clip in read_corpus(source).clips]


def test_ids_splits_and_labels(tmp_path):
    touch(tmp_path, "hello.MP4", "Train/cat/a.b.mov", "val/dog.mkv", "test/train/x.mp4", "null/7/1.jpg", "null/7/2.jpg")
    assert listed(tmp_path) == [
        ("Train/cat/a.b", "train", "cat"),
        ("hello", "train", "hello"),
        ("null/7", "train", "null"),
        ("test/train/x", "test", "train"),
        ("val/dog", "dev", "dog"),
    ]


def test_train_and_test_are_labels_among_folders_of_words(tmp_path):
    touch(tmp_path, *(f"{word}/1.mp4" for word in ("book", "milk", "test", "train", "walk")))
    assert listed(tmp_path)[2:4] == [("test/1", "train", "test"), ("train/1", "train", "train")]


def test_clips_are_in_natural_order_and_litter_is_no_clip(tmp_path):
    touch(tmp_path, "10.mp4", "2.mp4", "._2.mp4", "2.jpg", "Thumbs.db", "__MACOSX/2.mp4", ".cache/3.mp4", "notes.txt")
    corpus = read_corpus(tmp_path)
    assert [clip.id for clip in corpus.clips] == ["2", "10"]
    assert corpus.passed_over == {".jpg": 1, ".txt": 1}


def test_one_video_or_one_frame_folder_is_a_source(tmp_path):
    touch(tmp_path, "take.bin", "frames/1.png")
    (tmp_path / "hello.mp4").symlink_to(tmp_path / "take.bin")
    assert listed(tmp_path / "hello.mp4") == [("hello", "train", "hello")]
    assert listed(tmp_path / "frames") == [("frames", "train", "frames")]


@pytest.mark.parametrize("name", ["take", "take.insv", "take.xml"])
def test_a_file_with_no_video_extension_is_judged_by_its_content(tmp_path, name):
    source = write_video(tmp_path / "made.mp4", moving_patch(3)).rename(tmp_path / name)
    assert listed(source) == [("take", "train", "take")]
    image = (write_frames(tmp_path / "frames", moving_patch(1)) / "1.png").read_bytes()
    for content in (b"", b'{"notes": [1, 2]}', image):
        source.write_bytes(content)
        with pytest.raises(UsageError, match="is not a video, a folder, a table or an"):
            read_corpus(source)


def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/a.mp4", "source/b.mp4")
    (tmp_path / "source/cat").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "source/loop").symlink_to(tmp_path / "source")
    (tmp_path / "source/gone.mp4").symlink_to(tmp_path / "nowhere")
    assert [clip_id for clip_id, *_ in listed(tmp_path / "source")] == ["b", "cat/a", "gone"]


def test_a_name_that_is_not_utf8_gets_a_printable_id(tmp_path):
    touch(tmp_path, os.fsdecode(b"caf\xe9.mp4"))
    assert listed(tmp_path) == [(r"caf\xe9", "train", r"caf\xe9")]


def test_the_same_stem_twice_is_an_error(tmp_path):
    touch(tmp_path, "a.mp4", "a.mov")
    with pytest.raises(UsageError, match=r"a\.mov and a\.mp4 would both have the id 'a'"):
        read_corpus(tmp_path)


def test_a_folder_without_clips_says_what_it_has(tmp_path):
    touch(tmp_path, "notes.txt")
    with pytest.raises(UsageError, match=r"holds no videos .*it has 1 \.txt"):
        read_corpus(tmp_path)
