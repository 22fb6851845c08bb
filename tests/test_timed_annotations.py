"""A clip keeps every annotation that overlaps it, and `curate --label-from` makes labels of them."""

import numpy as np
import pytest
from builders import TINY, column_of, files_with, moving_patch, write_video
from corpora import write_text
from elan_files import media, tier, write_eaf
from hypothesis import given
from hypothesis import strategies as st
from review_server import reviewing

import signreel
from signreel.datasets.annotations.document import Annotation
from signreel.datasets.annotations.overlaps import annotate
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.options import SourceOptions

FIRST = "talk@0-1#text"
SECOND = "talk@1-2#text"


def write_talk(folder, second_gloss="SOON", origin=0):
    return write_eaf(
        folder / "talk.eaf",
        tier("text", ("a1", 0, 1000, "It will rain."), ("a2", 1000, 2000, "No sun."), signer="amy"),
        tier(
            "gloss right",
            ("a3", 80, 400, "RAIN"),
            ("a4", 600, 1080, second_gloss),
            ("a5", 1200, 1800, "SUN"),
            signer="amy",
        ),
        tier("gloss left", ("a6", 80, 400, "RAIN"), signer="amy"),
        tier("german", ("a7", "a1", None, "Es wird regnen."), parent="text"),
        tier("topic", ("a8", 0, 2000, "weather")),
        tier("other's gloss", ("a9", 0, 2000, "YES"), signer="bo"),
        videos=[media("talk.mp4", TIME_ORIGIN=origin)],
    )


@pytest.fixture
def talk(tmp_path):
    write_video(tmp_path / "source/talk.mp4", moving_patch(60, step=1))
    return write_talk(tmp_path / "source")


@pytest.fixture
def prepared(talk, tmp_path):
    signreel.prepare(talk, tmp_path / "set", tier="text", **TINY)
    return tmp_path / "set"


def texts(out, clip_id, tier_name="gloss right"):
    return [annotation.text for annotation in signreel.load(out)[clip_id].annotations if annotation.tier == tier_name]


def test_a_clip_has_what_overlaps_it_on_the_tiers_of_its_signer_or_of_nobody(prepared, tmp_path):
    first, second = signreel.load(prepared)
    assert [(found.tier, found.text, found.start, found.end) for found in first.annotations] == [
        ("german", "Es wird regnen.", 0, 1),
        ("text", "It will rain.", 0, 1),
        ("topic", "weather", 0, 2),
        ("gloss left", "RAIN", 0.08, 0.4),
        ("gloss right", "RAIN", 0.08, 0.4),
        ("gloss right", "SOON", 0.6, 1.08),
    ]
    assert [annotation.text for annotation in second.annotations] == ["weather", "SOON", "No sun.", "SUN"]
    assert signreel.load(prepared).to_arrow()["annotations"][1][3]["text"].as_py() == "SUN"

    where = "list_contains([a.text for a in annotations], 'SUN')"
    signreel.curate(prepared, tmp_path / "sunny", where=where, keep="frames")
    assert (signreel.load(tmp_path / "sunny").ids, texts(tmp_path / "sunny", SECOND)) == ([SECOND], ["SOON", "SUN"])
    with reviewing(prepared, tmp_path / "table.csv") as client:
        assert client.ids(where=where) == [SECOND]
        assert client.ask("clip", id=SECOND)["annotations"] == second.annotations


def test_annotations_follow_the_origin_the_shift_and_the_pad(talk):
    write_talk(talk.parent, origin=100)
    _, clip = read_corpus(talk, SourceOptions(tier="text", shift=0.1, pad=0.7)).clips
    glosses = [(found.text, found.start) for found in clip.annotations if found.tier == "gloss right"]
    assert glosses == [("RAIN", 0.28), ("SOON", 0.8), ("SUN", 1.4)]


def test_a_corrected_file_is_read_again_and_no_video_is_opened(talk, prepared):
    frames = column_of(prepared, "frames")
    assert signreel.prepare(talk, prepared, tier="text", **TINY).kept_clips == 2
    write_talk(talk.parent, second_gloss="LATER")
    summary = signreel.prepare(talk, prepared, tier="text", **TINY)
    assert set(summary.stage_seconds) == {"storing annotations"}
    assert (texts(prepared, FIRST), column_of(prepared, "frames")) == (["RAIN", "LATER"], frames)


def test_trimming_cuts_them(prepared, tmp_path):
    table = write_text(tmp_path / "table.csv", "id,trim_start,trim_end", f"{FIRST},0.4,", f"{SECOND},,1.17")
    signreel.curate(prepared, tmp_path / "out", table=table)
    assert (texts(tmp_path / "out", FIRST), texts(tmp_path / "out", SECOND)) == (["SOON"], ["SOON"])


def test_subtitles_in_another_language_are_a_tier(talk, tmp_path):
    for language, text in (("en", "Rain."), ("de", "Regen.")):
        write_text(tmp_path / f"subtitles/talk.{language}.srt", "1", "00:00:00,000 --> 00:00:01,000", text)
    (clip,) = read_corpus(talk.parent, SourceOptions(annotations=tmp_path / "subtitles", tier="en")).clips
    assert clip.annotations == (("de", "Regen.", 0, 1), ("en", "Rain.", 0, 1))


def test_they_pass_to_the_sets_that_are_made_from_a_set(talk, tmp_path):
    signreel.prepare(talk, tmp_path / "native", tier="text", **TINY | {"view": "native"})
    signreel.prepare(tmp_path / "native", tmp_path / "small", **TINY)
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", f"{FIRST},0,0,50,50")
    signreel.recrop(tmp_path / "small", boxes, tmp_path / "recropped", workers=1)
    assert texts(tmp_path / "recropped", FIRST) == ["RAIN", "SOON"]


def test_a_set_without_annotations_merges_with_one_that_has_them(talk, prepared, tmp_path):
    signreel.prepare(talk.with_suffix(".mp4"), tmp_path / "plain", **TINY)
    assert signreel.load(tmp_path / "plain")[0].annotations is None
    signreel.curate([tmp_path / "plain", prepared], tmp_path / "merged")
    assert [len(clip.annotations) for clip in signreel.load(tmp_path / "merged")] == [0, 6, 4]


def test_unlabelled_and_removed_clips_leave_no_text_behind(talk, prepared, tmp_path):
    signreel.prepare(talk, tmp_path / "blind", tier="gloss right", labels="none", **TINY)
    assert not files_with(tmp_path / "blind", b"SOON")
    signreel.remove(prepared, ids=write_text(tmp_path / "ids.txt", SECOND))
    assert not files_with(prepared, b"No sun.")
    signreel.prepare(talk, prepared, tier="text", pad=0.3, **TINY)
    assert not files_with(prepared, b"No sun.")


class CountFrames(signreel.Stage):
    reads = ()
    writes = (signreel.Column("annotations", "int32"),)

    def process(self, clip):
        return {"annotations": clip.num_frames}


def test_a_users_column_of_that_name_stays_theirs(talk, tmp_path):
    signreel.prepare(talk, tmp_path / "set", tier="text", stages=[CountFrames()], **TINY)
    with pytest.raises(UsageError, match="holds annotations, which this run would drop"):
        signreel.prepare(talk, tmp_path / "set", tier="text", **TINY)
    signreel.curate(tmp_path / "set", tmp_path / "out", keep="annotations")
    assert [clip.annotations for clip in signreel.load(tmp_path / "out")] == [25, 25]


def test_labels_are_taken_from_tiers_and_from_extra(prepared, tmp_path):
    signreel.curate(prepared, tmp_path / "glosses", label_from="gloss *")
    first, second = signreel.load(tmp_path / "glosses")
    assert (first.label, second.label, first.extra["source_label"]) == ("RAIN SOON", "SUN", "It will rain.")

    summary = signreel.curate(tmp_path / "glosses", tmp_path / "german", label_from="german", where="label != ''")
    assert "1 clip got no label" in str(summary)
    (clip,) = signreel.load(tmp_path / "german")
    assert (clip.label, clip.extra["source_label"], clip.extra["source_label_2"]) == (
        "Es wird regnen.",
        "It will rain.",
        "RAIN SOON",
    )

    signreel.curate(tmp_path / "glosses", tmp_path / "back", label_from="source_label")
    assert column_of(tmp_path / "back", "label") == column_of(prepared, "label")


def test_a_label_from_a_tier_follows_the_trim(prepared, tmp_path):
    table = write_text(tmp_path / "table.csv", "id,trim_start", f"{FIRST},0.36")
    signreel.curate(prepared, tmp_path / "out", table=table, label_from="gloss right")
    assert signreel.load(tmp_path / "out")[FIRST].label == "SOON"


def test_mistakes_with_label_from_are_refused(prepared, tmp_path):
    with pytest.raises(UsageError, match=r"'glos' is no tier.*'gloss right'.*columns of extra are 'german', 'tier'"):
        signreel.curate(prepared, tmp_path / "out", label_from="glos")
    table = write_text(tmp_path / "table.csv", "id,label", f"{FIRST},It rains.")
    with pytest.raises(UsageError, match="would both set labels"):
        signreel.curate(prepared, tmp_path / "out", label_from="german", table=table)


def test_a_real_dgs_sentence_has_its_own_signers_glosses(data, tmp_path):
    options = SourceOptions(
        annotations=data / "annotations/1418836-15524810-15550340.eaf", tier="Deutsche_Übersetzung_A"
    )
    clips = read_corpus(tmp_path, options).clips
    assert not any(found.tier.endswith("_B") for clip in clips for found in clip.annotations)
    glosses = [found for found in clips[1].annotations if found.tier.startswith("Lexem_Gebärde_")]
    assert glosses
    assert all(
        found.text in clips[1].extra for found in glosses if clips[1].start <= found.start < found.end <= clips[1].end
    )


SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 15)), max_size=20)


@given(clip_spans=SPANS, annotation_spans=SPANS)
def test_the_sweep_finds_what_comparing_every_pair_would(clip_spans, annotation_spans):
    clips = [ClipRecord("", "", "", "", start=start, end=start + length) for start, length in clip_spans]
    annotate(clips, {"tier": [Annotation(start, start + length, "") for start, length in annotation_spans]}, pad=0)
    for clip in clips:
        expected = [
            (start, start + length) for start, length in annotation_spans if clip.start - length < start < clip.end
        ]
        np.testing.assert_equal([(found.start, found.end) for found in clip.annotations], sorted(expected))
