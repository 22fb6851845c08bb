"""The recipe for a new kind of column in docs/architecture.md works as it stands."""

import importlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import TINY, write_corpus
from column_sets import exported
from corpora import write_text

import signreel
from signreel.sets.kinds import KINDS
from signreel.sets.loading import item_value

ROOT = Path(__file__).parents[1]
WORD_STAGE = """

import signreel


class Words(signreel.Stage):
    reads = []
    writes = [signreel.Column("handshapes", "word_sets", (None,), per_frame=True)]

    def process(self, clip):
        return {"handshapes": [{"b", "a"}, set(), {clip.id}]}
"""


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """The manual's module and its line in the registry, with a stage. The workers import it by that stage."""
    section = (ROOT / "docs/architecture.md").read_text().split("### Add a kind of column")[1]
    module = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    line = re.search(r"add the line `(.*?)` to `KINDS`", section)[1]
    registration = f"from signreel.sets.kinds import KINDS\nKINDS.update({{{line}}})"
    write_text(tmp_path / "code/word_sets.py", module, registration, WORD_STAGE)
    monkeypatch.syspath_prepend(tmp_path / "code")
    yield importlib.import_module("word_sets")
    del KINDS["word_sets"], sys.modules["word_sets"]


def prepare_with_words(recipe, folder):
    table = write_corpus(folder / "source", [{"id": name, "path": f"{name}.mp4"} for name in "xy"])
    signreel.prepare(table, folder / "set", stages=[recipe.Words()], **TINY)
    return folder / "set"


def test_the_recipe_for_a_kind_of_column(recipe, tmp_path):
    folder = prepare_with_words(recipe, tmp_path)
    clip = signreel.load(folder)["x"]
    assert clip.handshapes == [{"a", "b"}, set(), {"x"}]
    assert item_value(clip, "handshapes", np.array([2, 0])) == [{"x"}, {"a", "b"}]
    assert signreel.verify(folder).clips == 2
    assert json.loads(exported(folder, tmp_path / "tars")["y"]["handshapes"]) == ["a b", "", "y"]
    signreel.curate(folder, tmp_path / "chosen", where="handshapes[3][1] = 'y'")
    assert signreel.load(tmp_path / "chosen").ids == ["y"]
    with pytest.raises(ValueError, match="its handshapes is not a list of sets"):
        recipe.Words.writes[0].encode(["a"])


@pytest.mark.stack
def test_the_recipes_column_reaches_pytorch_hugging_face_and_tfds(recipe, tmp_path):
    import datasets
    import tensorflow_datasets as tfds

    from signreel.training import ClipDataset

    folder = prepare_with_words(recipe, tmp_path)
    assert ClipDataset(folder, stride=2)[0]["handshapes"] == [{"a", "b"}, {"x"}]
    rows = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))["train"]
    assert rows[0]["handshapes"] == [["a", "b"], [], ["x"]]
    signreel.export(folder, tmp_path / "records")
    example = next(iter(tfds.builder_from_directory(str(tmp_path / "records")).as_dataset(split="train")))
    assert example["handshapes"].numpy().tolist() == [b"a b", b"", b"x"]
