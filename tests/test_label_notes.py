"""Labels that do not suit their task get a note, and real glosses get none."""

import csv
import json

import pytest

from signreel.tasks.label_notes import class_notes, gloss_notes

SPOKEN = "look like spoken sentences"


def column(path, name, delimiter):
    rows = csv.DictReader(path.read_text("utf-8").splitlines(), delimiter=delimiter, quoting=csv.QUOTE_NONE)
    return [row[name] for row in rows]


def test_the_note_on_sentences_shows_one_word_that_became_several_glosses():
    labels = ["Eine Katze schläft.", "Meine Katze, ach!", "Ich sehe eine Katze."]
    (note,) = gloss_notes(labels, is_classifier=False)
    assert note.startswith(f"3 of 3 training labels {SPOKEN}")
    assert note.endswith("these are different glosses: 'Katze', 'Katze,', 'Katze.'")


@pytest.mark.parametrize(
    "label",
    ["I call it painting.", "¿Cómo estás?", "Кошка спит.", "今天天气很好。", "猫が好きです。", "बिल्ली सो रही है।"],
)
def test_a_sentence_in_any_script_gets_the_note(label):
    assert SPOKEN in gloss_notes([label], is_classifier=False)[0]
    assert SPOKEN in class_notes([label], is_classifier=True)[0]


@pytest.mark.parametrize(
    "label",
    [
        "IX-1 fs-JOHN LIKE",
        "IX-1p POSS-3p:i ns-fs-U.S. #BACK GO++",
        "$INDEX1* $GEST-OFF^* ICH1 $ALPHA1:K-A $NUM-EINER1A:3d",
        "PT:PRO1SG DSEW(2)-MOVE:the-person G:WELL",
        'CAR DCL"the flat, round thing on the roof" CL:3(the car stops, then turns)',
        "YOU NAME WHAT?",
        "TOMORROW, IX-1 GO STORE.",
        "__ON__ loc-NORD cl-KOMMEN neg-HABEN",
        "rain tomorrow north",
        "今天 天气 好 \uff1f",
    ],
)
def test_the_conventions_of_glosses_get_no_note(label):
    assert gloss_notes([label], is_classifier=False) == []


def test_real_translations_get_the_note_and_real_glosses_none(data):
    phoenix_2014t = data / "tables/phoenix-2014t/PHOENIX-2014-T.test.corpus.csv"
    how2sign = data / "tables/how2sign/how2sign_realigned_val.csv"
    for labels in (column(phoenix_2014t, "translation", "|"), column(how2sign, "SENTENCE", "\t")):
        (note,) = gloss_notes(labels, is_classifier=False)
        assert SPOKEN in note
    for labels in (column(phoenix_2014t, "orth", "|"), column(data / "phoenix/dev.corpus.csv", "annotation", "|")):
        assert gloss_notes(labels, is_classifier=False) == []


def test_ms_asls_classes_are_sent_to_train_isolated(data):
    classes = json.loads((data / "tables/ms-asl/MSASL_classes.json").read_text("utf-8"))
    (note,) = gloss_notes(classes, is_classifier=False)
    assert "use train isolated" in note
    assert "74 of 1,000 training labels" in note
    assert class_notes(classes, is_classifier=True) == []
