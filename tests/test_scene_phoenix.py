"""The preset, with PHOENIX's real tables and the published lists, over tiny frames."""

import shutil

import numpy as np
import pytest
from builders import write_frames
from corpora import LSUN_CLASSES, colour_of, lsun, sun397

import signreel
from signreel.errors import UsageError
from signreel.vision.matte.blend import published_blur

FRAME = np.full((1, 26, 21, 3), 200, np.uint8)
MASK = np.zeros((1, 26, 21), np.uint8)
MASK[:, 16:, 12:] = 255


def indices(path):
    return list(map(int, path.read_text().split()))


def ids_of(data, split):
    return [line.split("|")[0] for line in (data / f"phoenix/{split}.corpus.csv").read_text().splitlines()[1:]]


@pytest.fixture(scope="module")
def downloads(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    (root / "phoenix/annotations/manual").mkdir(parents=True)
    for split in ("dev", "test"):
        shutil.copyfile(data / f"phoenix/{split}.corpus.csv", root / f"phoenix/annotations/manual/{split}.corpus.csv")
        for name in ids_of(data, split):
            write_frames(root / f"phoenix/features/fullFrame-210x260px/{split}/{name}/1", FRAME)
            write_frames(root / f"masks/{split}/{name}/1", MASK)
    entries = sun397(root / "sun", indices(data / "scene-phoenix/phoenix_test_background_SUN397_1.txt"))
    call = {"source": root / "phoenix", "backgrounds": [lsun(root / "lsun"), root / "sun"], "masks": root / "masks"}
    return {**call, "list": data / "scene-phoenix", "preset": "scene-phoenix"}, entries


def test_all_eight_sets_have_the_published_scenes_and_blend(data, downloads, tmp_path):
    call, entries = downloads
    made = signreel.scenes(**call, out=tmp_path, shard_clips=400)
    assert (len(made.variants), len(entries[1])) == (8, 20_550)
    matte = published_blur(MASK[0])[..., None].astype(int)
    for name in made.variants:
        split, collection, number = name.split("-")
        listed = indices(data / f"scene-phoenix/phoenix_{split}_background_{collection.upper()}_{number}.txt")
        clips = signreel.load(tmp_path / name)
        assert clips.ids == ids_of(data, split)
        scenes = [row["scene"] for row in clips.columns("scene")]
        if collection == "lsun":
            assert [scene["category"] for scene in scenes] == [LSUN_CLASSES[index // 300] for index in listed]
        else:
            assert [scene["name"] for scene in scenes] == [entries[int(number)][index] for index in listed]
        for clip, index in zip(clips[::25], listed[::25], strict=True):
            np.testing.assert_array_equal(clip.frames[0], (matte * 200 + (255 - matte) * colour_of(index)) // 255)
    assert "# Scene-PHOENIX\n" in (tmp_path / "dev-lsun-1/README.md").read_text()


def test_without_the_masks_the_card_says_style(data, downloads, tmp_path):
    call = {**downloads[0], "masks": None, "list": data / "scene-phoenix/phoenix_dev_background_LSUN_1.txt"}
    green = np.full((1, 26, 21, 3), (20, 200, 40), np.uint8)
    green[:, 12:, 8:14] = 60
    shutil.copytree(call["source"] / "annotations", tmp_path / "phoenix/annotations")
    write_frames(tmp_path / f"phoenix/features/fullFrame-210x260px/dev/{ids_of(data, 'dev')[0]}/1", green)
    signreel.scenes(**{**call, "source": tmp_path / "phoenix"}, out=tmp_path / "out", matte="chroma", limit=1)
    assert "# Scene-PHOENIX-style\n" in (tmp_path / "out/dev-lsun-1/README.md").read_text()


def test_a_table_with_a_row_missing_is_refused_since_every_later_scene_would_shift(downloads, tmp_path):
    shutil.copytree(downloads[0]["source"] / "annotations", tmp_path / "phoenix/annotations")
    table = tmp_path / "phoenix/annotations/manual/dev.corpus.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UsageError, match="has 540 lines, but SOURCE has 539 dev clips"):
        signreel.scenes(**{**downloads[0], "source": tmp_path / "phoenix"}, out=tmp_path / "out", limit=4)
