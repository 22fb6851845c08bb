"""Columns that are per frame or are records, and a user's columns with names that signreel also uses."""

import json
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from builders import write_shard
from column_sets import FRAMES, GLOSS, annotated_set, exported, glosses_of
from corpora import write_text

import signreel
from signreel import Column
from signreel.errors import UsageError
from signreel.pipeline.verify import VerificationFailed
from signreel.sets.cells import from_cell, to_cell
from signreel.sets.columns import COLUMNS
from signreel.sets.loading import Clip, item_value
from signreel.sets.manifest import write_manifest
from signreel.sets.shards import read_rows
from signreel.storage.records import as_json

OWN_NAMES = Path(__file__).parent / "released_sets/own-names-0.4.0"


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return annotated_set(tmp_path_factory)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"per_frame": True}, "is per frame, so its shape must start with None"),
        ({"shape": (16, None), "per_frame": True}, r"must start with None .* not \(16, None\)"),
        ({"dtype": GLOSS, "per_frame": True}, "must start with None"),
        ({"dtype": GLOSS, "shape": (None, 2)}, "needs a shape such as"),
        ({"dtype": {"text": "pictures"}}, "the field 'text' of the column 'x' has the dtype 'pictures'"),
        ({"dtype": {"inner": {"text": str}}}, "the field 'inner' of the column 'x' has the dtype"),
        ({"dtype": {"a.b": str}}, "'a.b' cannot name a field"),
        ({"dtype": {}}, "or for records a dict"),
        ({"dtype": [GLOSS]}, "or for records a dict"),
        ({"dtype": "record"}, "or for records a dict"),
    ],
)
def test_a_wrong_declaration_is_refused_in_one_line(declaration, message):
    with pytest.raises(UsageError, match=message) as refusal:
        Column("x", **declaration)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"text": "A", "start": 0}, "is {'text': 'A', 'start': 0}, and was declared as a list of records"),
        (None, "is None, and was declared as a list of records"),
        ([{"text": "A"}], "has a record with the fields text, and was declared with text, start"),
        ([{"text": "A", "start": 0, "end": 1}], "has a record with the fields text, start, end, and"),
        ([("A", 0)], "has a record with none of its fields"),
        ([{"text": None, "start": 0}], "has a record whose text is None, and was declared as string"),
        ([{"text": "A", "start": 0.5}], "has a record whose start has values that int32 cannot hold"),
    ],
)
def test_records_that_are_not_as_declared_are_refused(value, message):
    with pytest.raises(ValueError, match=re.escape(f"its glosses {message}")):
        Column("glosses", {"text": str, "start": "int32"}, (None,)).encode(value)


def test_only_a_users_per_frame_column_has_its_length_checked():
    per_frame = Column("points", "float32", (None, 3), per_frame=True)
    stored = per_frame.encode(np.zeros((4, 3)))
    per_frame.check_frames(stored, 4)
    replace(per_frame, per_frame=False).check_frames(stored, 5)
    COLUMNS["frames"].check_frames([], 5)
    with pytest.raises(ValueError, match="its points has 4 values for 5 frames"):
        per_frame.check_frames(stored, 5)


def test_a_column_without_the_new_flags_is_keyed_as_in_0_4_0():
    column = Column("energy", np.float32, [None])
    fresh = pickle.dumps(column)
    assert as_json(column.declaration) == b'{"name": "energy", "dtype": "float32", "shape": [null], "meaning": ""}'
    assert column.is_declarable
    assert pickle.dumps(column) == fresh
    assert pickle.loads(pickle.dumps(COLUMNS["frames"])) == COLUMNS["frames"]
    assert replace(column, per_frame=True).declaration != column.declaration


def test_lists_of_unequal_lengths_are_read_as_lists():
    ragged = [[1, 2, 3], [4], [5, 6]]
    cell = to_cell(ragged, pa.list_(pa.list_(pa.int32())))
    assert from_cell(pa.chunked_array([cell])) == ragged


def assert_annotated(folder):
    clips = signreel.load(folder)
    assert signreel.verify(folder).clips == len(clips) > 0
    assert [name for name, column in clips.own_columns.items() if column.per_frame] == ["places", "names", "blinks"]
    for clip in clips:
        assert clip.places[:, 0].tolist() == [blink.frame for blink in clip.blinks] == list(range(clip.num_frames))
        assert clip.glosses == glosses_of(clip.num_frames)
        assert item_value(clip, "names", np.array([1, 1, 0])) == ["frame 1", "frame 1", "frame 0"]


def test_records_are_read_by_key_or_by_attribute(annotated):
    assert_annotated(annotated)
    clip = signreel.load(annotated)["long"]
    assert (clip.glosses[1].text, clip.glosses[1]["start"], clip.best.score) == ("SIGN-1é", 0.25, 0.5)
    assert pickle.loads(pickle.dumps(clip.glosses))[0].tier == "right"
    assert not hasattr(clip.best, "tier")
    assert 'clip["places"]  # (None, 2) int32, per frame' in (annotated / "README.md").read_text()


def test_the_columns_survive_curating_merging_cropping_and_removing(annotated, tmp_path):
    where = "'SIGN-0é' in [gloss.text for gloss in glosses] and best.score > 0"
    signreel.curate(annotated, tmp_path / "signed", where=where)
    assert sorted(signreel.load(tmp_path / "signed").ids) == ["held", "long"]
    signreel.curate([annotated, tmp_path / "signed"], tmp_path / "merged", prefix_ids=True)
    signreel.remove(tmp_path / "merged", signer="held")
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "long,0,0,20,20")
    signreel.recrop(annotated, boxes, tmp_path / "cropped", workers=1)
    for name in ("signed", "merged", "cropped"):
        assert_annotated(tmp_path / name)


def test_webdataset_has_each_field_of_records_apart(annotated, tmp_path):
    samples = exported(annotated, tmp_path)
    for clip_id, num_frames in FRAMES.items():
        sample = samples[clip_id]
        glosses = glosses_of(num_frames)
        assert json.loads(sample["glosses.text"]) == [gloss["text"] for gloss in glosses]
        assert sample["glosses.end"] == [gloss["end"] for gloss in glosses]
        assert (sample["best.text"], sample["best.score"], len(sample["places"])) == (clip_id, 0.5, num_frames)


@pytest.mark.parametrize("name", ["places", "names", "blinks"])
def test_verify_checks_the_length_of_a_per_frame_column(annotated, tmp_path, name):
    clips = signreel.load(shutil.copytree(annotated, tmp_path / "set"))
    (shard,) = clips.shards
    rows = list(read_rows(clips.folder, shard))
    rows[0]["whole"] = []
    rows[1][name] = rows[1][name][:-1]
    shortened = write_shard(clips.folder, shard.file, rows, clips)
    write_manifest(clips.folder, replace(clips.manifest, shards=[shortened]))
    with pytest.raises(VerificationFailed) as failure:
        signreel.verify(clips.folder)
    (damage,) = failure.value.summary.damage
    assert damage.endswith(f"{rows[1]['id']!r} does not have {rows[1]['num_frames']} frames in {name}")


@pytest.fixture
def later_release(monkeypatch):
    """A later signreel has a column and a method of clips with the names of two of a user's columns."""
    monkeypatch.setitem(COLUMNS, "annotations", Column("annotations", GLOSS, (None,), per_frame=True, is_own=False))
    monkeypatch.setattr(Clip, "to_arrow", lambda clip: "signreel's", raising=False)


@pytest.mark.usefixtures("later_release")
def test_a_users_columns_stay_theirs_when_signreel_comes_to_use_their_names(tmp_path):
    rewritten = shutil.copytree(OWN_NAMES, tmp_path / "rewritten")
    signreel.remove(rewritten, ids=write_text(tmp_path / "ids.txt", "b"))
    signreel.curate(OWN_NAMES, tmp_path / "curated", where="to_arrow = 3 and len(annotations) = 2")
    for folder in (OWN_NAMES, rewritten, tmp_path / "curated"):
        clips = signreel.load(folder)
        clip = clips["a"]
        assert signreel.verify(folder).clips == len(clips)
        assert set(clips.own_columns) == {"original", "annotations", "to_arrow", "per_frame", "points", "file"}
        assert (clip["original"].tolist(), clip["annotations"]) == ([[3, 0.5]], ["a", "ü"])
        assert (clip["to_arrow"], clip.to_arrow(), clip["per_frame"]) == (3, "signreel's", True)
    sample = exported(OWN_NAMES, tmp_path / "tars")["a"]
    assert (sample["original"], sample["annotations"], sample["file"]) == ([[3, 0.5]], '["a", "ü"]', 2.5)
