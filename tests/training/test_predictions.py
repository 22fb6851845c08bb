"""Every answer of a run can be read: in a table, in the report, from `transcribe`, and from the run's folder."""

import csv
import json
import re
import shutil
from collections import Counter
from itertools import product

import numpy as np
import pytest
from builders import files_with, run_main, run_python
from landmark_sets import row_of, write_set
from msgspec import structs

import signreel
from signreel.errors import UsageError
from signreel.reports.error_analysis import analyse
from signreel.reports.run_page import Evaluation, SetResult, add_evaluations, write_run_report
from signreel.sets.answers import Answer, read_answers
from signreel.sets.fates import Lost, write_lost
from signreel.sets.run_record import Epoch, LanguageModelFit, Round, read_run_record, write_run_record
from signreel.training.decoding import confidence_in, greedy
from signreel.training.landmarks.predictor import LandmarkPredictor

pytestmark = pytest.mark.stack

CLASSES = ["=SUM(A1)", "<b>bold</b>", "thank you", "café, noir", "e", "f"]
SHAPES = np.random.default_rng(0).uniform(0, 400, (len(CLASSES), 21, 3))
NAME = "amelia"  # long enough not to turn up by chance in weights or pictures


def clip(clip_id, split, label, shapes, signer="bo"):
    return row_of(clip_id, split, label, signer, {"right_hand": np.repeat(shapes, 4, axis=0)})


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    """A set of isolated signs and a run on it. Of the test clips, two have wrong labels and one has no hand."""
    home = tmp_path_factory.mktemp("signs")
    rows = []
    for split, (number, label) in product(("train", "dev", "test"), enumerate(CLASSES)):
        rows.append(clip(f"{split}-{number}", split, label, SHAPES[[number]]))
    rows.append(clip("mislabelled", "test", "thank you", SHAPES[[1]], NAME))
    rows.append(clip("-unknown", "test", "never taught", SHAPES[[1]], NAME))
    rows.append(clip("handless", "test", "e", SHAPES[[4]] * np.nan))
    signreel.train("isolated", write_set(home / "set", rows), home / "run", epochs=4)
    return home


@pytest.fixture
def run(signs, tmp_path):
    return shutil.copytree(signs / "run", tmp_path / "run")


def read_table(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def page_of(run):
    return (run / "report.html").read_text("utf-8")


def test_the_table_has_every_clip_that_the_score_counts(signs, run, tmp_path):
    clips = shutil.copytree(signs / "set", tmp_path / "set")
    write_lost(str(clips), [Lost("rejected", "test", "f", "cy")])
    done = run_main("evaluate", run, clips, "--predictions", tmp_path / "new/answers.csv", "--json")
    (figures,) = json.loads(done.stdout).values()
    rows = {row["id"]: row for row in read_table(tmp_path / "new/answers.csv")}

    assert list(rows["test-0"]) == ["id", "signer", "label", "prediction", "confidence", "errors", "top5"]
    assert {clip_id for clip_id, row in rows.items() if row["errors"] == "1"} == {
        "mislabelled",
        "'-unknown",
        "handless",
        "rejected",
    }
    assert (len(rows), figures["S"] + figures["D"] + figures["I"]) == (figures["N"], 4)
    assert (rows["test-0"]["label"], rows["test-0"]["prediction"]) == ("'=SUM(A1)", "'=SUM(A1)")
    for clip_id in ("handless", "rejected"):
        assert [rows[clip_id][column] for column in ("prediction", "confidence", "top5")] == ["", "0", "[]"]
    top5 = json.loads(rows["test-3"]["top5"])
    assert (top5[0], len(set(top5) & set(CLASSES))) == ("café, noir", 5)
    hits = [row["label"].removeprefix("'") in json.loads(row["top5"]) for row in rows.values()]
    assert figures["top5_accuracy"] == pytest.approx(100 * np.mean(hits))


def test_several_sets_get_a_column_that_tells_them_apart(signs, run, tmp_path):
    sets = [signs / "set", shutil.copytree(signs / "set", tmp_path / "copy")]
    signreel.evaluate(run, sets, split="dev", predictions=tmp_path / "answers.tsv")
    rows = read_table(tmp_path / "answers.tsv", "\t")
    assert Counter(row["set"] for row in rows) == {str(folder): len(CLASSES) for folder in sets}


def test_only_an_unchanged_table_of_the_run_is_replaced(signs, run, tmp_path, monkeypatch):
    table = tmp_path / "answers.csv"
    signreel.evaluate(run, signs / "set", predictions=table)
    signreel.evaluate(run, signs / "set", split="dev", predictions=table)
    assert read_table(table)[0]["id"] == "dev-0"

    edited = table.read_bytes().replace(b"dev-0", b"mine")
    table.write_bytes(edited)
    (tmp_path / "folder.csv").mkdir()
    monkeypatch.delattr(LandmarkPredictor, "_prediction")  # each is refused before the model reads a clip
    for name, message in [("answers.csv", "would replace"), ("folder.csv", "is a folder"), ("a.xlsx", "takes a .csv")]:
        with pytest.raises(UsageError, match=message):
            signreel.evaluate(run, signs / "set", predictions=tmp_path / name)
    done = run_main("evaluate", run, signs / "set", "--predictions", table / "below-a-file.csv")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert table.read_bytes() == edited


def test_a_confidence_is_the_sum_over_every_alignment_per_token():
    chances = np.random.default_rng(0).dirichlet(np.ones(3), 4)
    totals = Counter()
    for path in product(range(3), repeat=4):
        totals[tuple(greedy(np.eye(3)[list(path)]))] += chances[range(4), path].prod()
    for numbers, total in totals.items():
        assert confidence_in(np.log(chances), numbers) ** max(len(numbers), 1) == pytest.approx(total)


def test_confidence_is_higher_where_the_spelling_is_right_with_a_language_model_and_without(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for split, word in product(("train", "dev", "test"), ["ab", "ba", "ac", "ca", "bc", "cb"]):
        rows.append(clip(f"{split}-{word}", split, word, SHAPES[["abc".index(letter) for letter in word]]))
    rows += [clip(f"noise-{number}", "test", "ab", rng.uniform(0, 400, (4, 21, 3))) for number in range(20)]
    clips = write_set(tmp_path / "set", rows)
    run = tmp_path / "run"
    record = signreel.train("fingerspelling", clips, run, preset="landmarks", epochs=4).record

    for language_model in (LanguageModelFit(weight=0.3, bonus=0.5, dev_errors=0), None):
        write_run_record(str(run), structs.replace(record, language_model=language_model))
        signreel.evaluate(run, clips, predictions=tmp_path / "answers.csv")
        table = read_table(tmp_path / "answers.csv")
        right = np.array([float(row["confidence"]) for row in table if row["errors"] == "0"])
        wrong = np.array([float(row["confidence"]) for row in table if row["errors"] != "0"])
        assert right.mean() > wrong.mean()
        assert np.median(right) > np.median(wrong)
        assert all(0 <= confidence <= 1 for confidence in [*right, *wrong])
        assert "top5" not in table[0]


def test_transcribe_reads_a_set_as_evaluate_does(signs, run, tmp_path):
    signreel.curate(signs / "set", tmp_path / "set", where="split = 'dev'")
    signreel.evaluate(run, tmp_path / "set", split="dev")
    answers = read_answers(run, signreel.load(tmp_path / "set"))
    texts = signreel.transcribe(run, tmp_path / "set")
    assert texts == {clip_id: answer.prediction for clip_id, answer in answers.items()}
    assert texts.confidences == pytest.approx({clip_id: answer.confidence for clip_id, answer in answers.items()})
    assert str(texts).splitlines()[2] == "dev-2\tthank you"

    done = run_main("transcribe", run, signs / "set", "--confidence")
    lines = {name: cells for name, *cells in (line.split("\t") for line in done.stdout.splitlines())}
    assert float(lines["dev-2"][1]) == pytest.approx(texts.confidences["dev-2"], rel=1e-3)
    assert (done.returncode, len(lines), "'handless'" in done.stderr) == (1, 20, True)
    with pytest.raises(UsageError, match="would both be named 'dev-0'"):
        signreel.transcribe(run, [signs / "set", tmp_path / "set"])


def test_stored_answers_follow_the_clips_and_need_no_pytorch(signs, run, tmp_path):
    assert read_answers(run, signreel.load(signs / "set")) == {}
    for split in ("dev", "test"):
        signreel.evaluate(run, signs / "set", split=split)
    moved = shutil.copytree(signs / "set", tmp_path / "moved")
    code = (
        "import sys, signreel; from signreel.sets.answers import read_answers;"
        f"print(len(read_answers({str(run)!r}, signreel.load({str(moved)!r}))), 'torch' in sys.modules)"
    )
    assert run_python(code).split() == ["15", "False"]
    namesake = write_set(tmp_path / "other", [clip("test-0", "test", "e", SHAPES[[4]])])
    assert read_answers(run, signreel.load(namesake)) == {}

    signreel.train("isolated", signs / "set", run, epochs=1, overwrite=True)
    assert files_with(run, b"mislabelled") == []


def test_the_report_keeps_each_split_and_each_set_and_shows_labels_as_text(signs, run, tmp_path):
    namesake = shutil.copytree(signs / "set", tmp_path / signs.name / "set")
    for clips, split in [(signs / "set", "test"), (signs / "set", "dev"), (namesake, "dev"), (signs / "set", "test")]:
        signreel.evaluate(run, clips, split=split)
    page = page_of(run)
    assert re.findall(r'<h2 id="set-\d">.*, (\w+)</h2>', page) == ["dev", "dev", "test"]
    assert "Errors in 3 of 9 clips" in page
    assert page.index("<td>mislabelled</td>") < page.index("<td>handless</td>")
    assert f'<td>{NAME}</td><td class="count">2</td><td class="count">0.0</td>' in page
    assert '<td>thank you</td><td>&lt;b&gt;bold&lt;/b&gt;</td><td class="count">1</td>' in page
    assert '<td>thank you</td><td class="count">2</td><td class="count">50.0</td>' in page
    assert "<b>" not in page


def test_errors_are_ranked_and_summed_up():
    answers = [
        Answer("right", "amy", "ab", "ab", 0.9, 0, 2),
        Answer("unsure", "amy", "ab", "xb", 0.1, 1, 2, (("a", "x"), ("b", "b"))),
        Answer("lost", "cy", "abc", "", 0, 3, 3, (("a", None), ("b", None), ("c", None)), was_read=False),
        Answer("sure", "bo", "ab", "a", 0.8, 1, 2, (("a", "a"), ("b", None))),
        Answer("unlabelled", "di", "", "y", 0.5, 1, 0, ((None, "y"),)),
        Answer("worst", None, "a", "xy", 0.2, 2, 1, (("a", "x"), (None, "y"))),
    ]
    analysis = analyse(answers, is_isolated=False)
    assert [answer.id for answer in analysis.errors.first] == ["worst", "sure", "unlabelled", "unsure", "lost"]
    assert analysis.substitutions == [(("a", "x"), 2)]
    assert (analysis.deletions, analysis.insertions) == ([(("b", None), 1)], [((None, "y"), 2)])
    assert [(score.name, score.error_percent) for score in analysis.signers.first] == [
        ("cy", 100),
        ("bo", 50),
        ("amy", 25),
    ]
    assert analysis.classes.total == 0


def test_the_report_does_not_grow_with_the_clips_or_their_labels(run):
    def page_with(count):
        answers = []
        for number in range(count):
            label = f"{number:0200}"
            pairs = ((label, "x"),) * (count // 50 if number < 100 else 1)
            answers.append(Answer(label, label, label, "x", 0.5, len(pairs), len(pairs), pairs))
        result = SetResult("large", "test: ", [], [], split="test", metric="accuracy")
        add_evaluations(str(run), read_run_record(str(run)), [Evaluation("large", result, answers)])
        return page_of(run)

    smaller, larger = page_with(4000), page_with(9000)
    assert "Errors in 9,000 of 9,000 clips" in larger
    assert len(larger) < 1.001 * len(smaller) < 2_000_000


def test_the_oldest_of_many_evaluations_keeps_its_score(run):
    results = [SetResult(f"fold-{number}", f"test: score {number}.", [], []) for number in range(14)]
    add_evaluations(str(run), read_run_record(str(run)), [Evaluation(each.name, each, []) for each in results])
    assert ("test: score 0." in page_of(run), page_of(run).count('<h2 id="set-')) == (True, 12)


@pytest.mark.parametrize(("first_errors", "is_explained"), [(10, True), (30, False)])
def test_the_report_says_why_a_better_epoch_was_not_kept(run, first_errors, is_explained):
    epochs = [Epoch({"CTC": 3}, first_errors), Epoch({"CTC": 2}, 30), Epoch({"CTC": 1}, 40, is_best=False)]
    write_run_report(str(run), structs.replace(read_run_record(str(run)), rounds=[Round([], epochs)]))
    assert re.search(r'>2</td>\s*<td class="count">70.0<', page_of(run))
    assert ("epoch 1 did better on dev, with 90.0%, but came too early" in page_of(run)) == is_explained


def test_remove_takes_a_signer_out_of_the_answers_and_of_tables_in_the_run(signs, run, tmp_path):
    table = run / "tables/answers.csv"
    signreel.evaluate(run, signs / "set", predictions=table)
    outside = shutil.copy(table, tmp_path / "outside.csv")
    (run / "link.csv").symlink_to(outside)
    (run / "mine.csv").write_text(f"id,signer\nx,{NAME}\n")
    traces = (NAME.encode(), b"mislabelled", b"never taught")

    assert signreel.remove(run, signer=NAME).clips == 2
    assert sorted(files_with(run, *traces)) == ["link.csv", "mine.csv"]
    assert len(read_table(table)) == len(read_answers(run, signreel.load(signs / "set"))) == 7
    assert "Errors in 1 of 7 clips" in page_of(run)
    signreel.evaluate(run, signs / "set", split="dev", predictions=table)
    signreel.evaluate(run, signs / "set")
    assert sorted(files_with(run, *traces)) == ["link.csv", "mine.csv"]
