"""The scene-phoenix preset, with PHOENIX's real tables and the published lists, over tiny frames."""

import shutil

import numpy as np
import pytest
from builders import write_frames
from corpora import LSUN_CLASSES, colour_of, lsun, sun397

import signreel
from signreel.backgrounds.choosing import find_collections, indexed, lists_in, read_index_list
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.vision.matte.blend import published_blur

FRAME = np.full((1, 26, 21, 3), 200, np.uint8)
MASK = np.zeros((1, 26, 21), np.uint8)
MASK[:, 16:, 12:] = 255
FILMED = slice(None, None, 25)  # only these rows of each table get frames, since each clip costs a search for faces


def ids_of(data, split):
    rows = (data / f"phoenix/{split}.corpus.csv").read_text().splitlines()[1:]
    return [row.split("|")[0] for row in rows]


def published_indices(data, variant):
    split, collection, partition = variant.split("-")
    path = data / f"scene-phoenix/phoenix_{split}_background_{collection.upper()}_{partition}.txt"
    return [int(line) for line in path.read_text().split()]


def assert_are_published(scenes, variant, indices, sun397_paths):
    """`scenes` has a name and a category for each of `indices`."""
    _, collection, partition = variant.split("-")
    if collection == "lsun":
        assert [category for _, category in scenes] == [LSUN_CLASSES[index // 300] for index in indices]
    else:
        assert [name for name, _ in scenes] == [sun397_paths[int(partition)][index] for index in indices]


@pytest.fixture(scope="module")
def downloads(data, tmp_path_factory):
    """The arguments of `scenes`, and the paths of SUN397's images as each partition's list counts them."""
    root = tmp_path_factory.mktemp("downloads")
    (root / "phoenix/annotations/manual").mkdir(parents=True)
    for split in ("dev", "test"):
        shutil.copyfile(data / f"phoenix/{split}.corpus.csv", root / f"phoenix/annotations/manual/{split}.corpus.csv")
        for name in ids_of(data, split)[FILMED]:
            write_frames(root / f"phoenix/features/fullFrame-210x260px/{split}/{name}/1", FRAME)
            write_frames(root / f"masks/{split}/{name}/1", MASK)
    sun397_paths = sun397(root / "sun", published_indices(data, "test-sun397-1"))
    arguments = {
        "source": root / "phoenix",
        "backgrounds": [lsun(root / "lsun"), root / "sun"],
        "masks": root / "masks",
        "list": data / "scene-phoenix",
        "preset": "scene-phoenix",
    }
    return arguments, sun397_paths


def test_every_clip_is_given_its_published_scene_in_all_eight_lists(data, downloads):
    arguments, sun397_paths = downloads
    clips = read_corpus(arguments["source"]).clips
    collections = find_collections(arguments["backgrounds"])
    index_lists = [read_index_list(location) for location in lists_in(str(arguments["list"]))]
    assert len(index_lists) == 8
    assert len(sun397_paths[1]) == 20_550
    for listed in index_lists:
        choices = indexed(clips, listed, collections)
        assert list(choices) == ids_of(data, listed.split)
        scenes = [(scene.name, scene.category) for scene in choices.values()]
        assert_are_published(scenes, listed.variant, published_indices(data, listed.variant), sun397_paths)


def test_all_eight_sets_have_the_published_scenes_and_blend(data, downloads, tmp_path):
    arguments, sun397_paths = downloads
    made = signreel.scenes(**arguments, out=tmp_path, shard_clips=400, max_rejects=1)
    assert len(made.variants) == 8
    matte = published_blur(MASK[0])[..., None].astype(int)
    for variant, summary in made.variants.items():
        ids = ids_of(data, split=variant.split("-")[0])
        indices = published_indices(data, variant)[FILMED]
        clips = signreel.load(tmp_path / variant)
        assert clips.ids == ids[FILMED]
        assert summary.counts.rejects == {"missing": len(ids) - len(clips)}
        assert_are_published([(clip.scene.name, clip.scene.category) for clip in clips], variant, indices, sun397_paths)
        for clip, index in zip(clips, indices, strict=True):
            np.testing.assert_array_equal(clip.frames[0], (matte * 200 + (255 - matte) * colour_of(index)) // 255)
    assert "# Scene-PHOENIX\n" in (tmp_path / "dev-lsun-1/README.md").read_text()


def test_without_the_masks_the_card_says_style(data, downloads, tmp_path):
    arguments, _ = downloads
    green = np.full((1, 26, 21, 3), (20, 200, 40), np.uint8)
    green[:, 12:, 8:14] = 60
    shutil.copytree(arguments["source"] / "annotations", tmp_path / "phoenix/annotations")
    write_frames(tmp_path / f"phoenix/features/fullFrame-210x260px/dev/{ids_of(data, 'dev')[0]}/1", green)
    changes = {
        "source": tmp_path / "phoenix",
        "masks": None,
        "list": data / "scene-phoenix/phoenix_dev_background_LSUN_1.txt",
    }
    signreel.scenes(**(arguments | changes), out=tmp_path / "out", matte="chroma", limit=1)
    assert "# Scene-PHOENIX-style\n" in (tmp_path / "out/dev-lsun-1/README.md").read_text()


def test_a_table_with_a_row_missing_is_refused_since_every_later_scene_would_shift(downloads, tmp_path):
    arguments, _ = downloads
    shutil.copytree(arguments["source"] / "annotations", tmp_path / "phoenix/annotations")
    table = tmp_path / "phoenix/annotations/manual/dev.corpus.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UsageError, match="has 540 lines, but SOURCE has 539 dev clips"):
        signreel.scenes(**(arguments | {"source": tmp_path / "phoenix"}), out=tmp_path / "out", limit=4)
