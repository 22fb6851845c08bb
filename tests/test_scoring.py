import csv
import json
import subprocess
import sys
from functools import cache

import pytest
from builders import run_main, run_python
from corpora import write_text
from hypothesis import given
from hypothesis import strategies as st

import signreel
from signreel.errors import UsageError
from signreel.scoring.metrics import METRICS, Costs, Errors, align, bootstrap_interval

tokens = st.lists(st.sampled_from("abc"), max_size=7)


@given(tokens, tokens, st.sampled_from([Costs(1, 1, 1), Costs(4, 3, 3), Costs(10, 7, 7)]))
def test_an_alignment_keeps_both_sequences_at_the_least_cost(reference, hypothesis, costs):
    @cache
    def least(i, j):
        if not i or not j:
            return i * costs.deletion + j * costs.insertion
        diagonal = least(i - 1, j - 1) + costs.substitution * (reference[i - 1] != hypothesis[j - 1])
        return min(diagonal, least(i - 1, j) + costs.deletion, least(i, j - 1) + costs.insertion)

    pairs = align(reference, hypothesis, costs)
    errors = Errors.of(pairs)
    assert ([a for a, _ in pairs if a], [b for _, b in pairs if b]) == (reference, hypothesis)
    assert errors.S * costs[0] + errors.D * costs[1] + errors.I * costs[2] == least(len(reference), len(hypothesis))


def test_the_released_costs_can_count_more_errors():
    assert [METRICS[name].errors("abxyz", "pqrab").count for name in ("letters", "letters-released")] == [5, 6]


def test_the_phoenix_clean_up():
    hypothesis = "loc-NORDRAUM S0NNE __PU__ HABEN2 cl-ZEIGEN RAUM poss-IX-PLUSPLUS __ON__ regen regen"
    cleaned = "NORD SONNE HABEN ZEIGEN-BILDSCHIRM RAUM IX __ON__ REGEN REGEN"
    assert METRICS["phoenix"].hypothesis(hypothesis) == cleaned.split()
    assert METRICS["phoenix"].errors("A B", "__EMOTION__") == Errors(S=1, D=1, N=2)


def ctm_lines(tabbed_file):
    lines = []
    for line in tabbed_file.read_text().splitlines():
        clip_id, text = line.split("\t")
        for position, word in enumerate(text.split() or ["[EMPTY]"]):
            lines.append(f"{clip_id} 1 {position / 100:.2f} 0.01 {word}")
    return lines


@pytest.mark.parametrize("reference", ["phoenix2014-groundtruth-test.stm", "test.corpus.csv"])
@pytest.mark.parametrize("as_ctm", [False, True])
def test_phoenix_equals_the_official_recipe(data, tmp_path, reference, as_ctm):
    with (data / "phoenix/expected.tsv").open() as table:
        expected = list(csv.DictReader(table, delimiter="\t"))
    for row in expected:
        hypothesis = data / "phoenix" / row["file"]
        if as_ctm:
            hypothesis = write_text(tmp_path / "output.txt", *reversed(ctm_lines(hypothesis)))
        figures = signreel.score(data / "phoenix" / reference, hypothesis, metric="phoenix")
        assert [figures[name] for name in "SDIN"] == [int(row[name]) for name in "SDIN"]
        assert f"{figures['wer']:.4f}" == row["WER"]
    assert len(expected) == 2


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "ref.csv").write_bytes('\ufeffID;Label\r\n007;null\r\nb;"a b"\r\nc;é\r\n;\r\n'.encode())
    (tmp_path / "hyp.txt").write_bytes('"c"\t"e\u0301"\r\n\r\n007\tnul \r\nb\r\n'.encode())
    done = run_main("score", tmp_path / "ref.csv", tmp_path / "hyp.txt", "--metric", "letters", "--json")
    assert json.loads(done.stdout) == {"letter_accuracy": 50, "S": 0, "D": 4, "I": 0, "N": 8, "clips": 3}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a\tX"], "lacks 1 id: 'b'"),
        (["a\tX", "b\tX", "z\tX"], "has the unknown 1 id: 'z'"),
        (["a X", "b X"], "a tab must follow"),
        (["a\tX", "a\tY"], "line 2: the id 'a' comes a second time"),
        ([], "is empty"),
        (["a\tX\t0.9", "b\tY\t0.8"], "line 1: it has more than id<TAB>text"),
        (["a\tX", "b\t" + "X " * 5001], "may have 5,000 tokens"),
    ],
)
def test_what_cannot_be_scored_is_an_error_and_never_100(tmp_path, lines, message):
    with pytest.raises(UsageError, match=message):
        signreel.score(write_text(tmp_path / "r", "a\tX", "b\tY"), write_text(tmp_path / "h", *lines), metric="wer")


def test_the_bootstrap_interval_is_about_the_binomial_one():
    clips = [Errors(S=1, N=1)] * 100 + [Errors(N=1)] * 300
    assert bootstrap_interval(clips) == pytest.approx((25 - 4.24, 25 + 4.24), abs=0.6)


def test_files_of_two_splits_are_named_as_such(data):
    with pytest.raises(UsageError, match="share no id"):
        signreel.score(data / "phoenix/phoenix2014-groundtruth-dev.stm", data / "phoenix/hyp-light.tsv", metric="wer")


def test_stray_quotation_marks_and_invisible_characters_change_no_score(tmp_path):
    reference = write_text(tmp_path / "r.tsv", "id\ttext", 'a\t"He said', 'b\tgoodbye"')
    hypothesis = write_text(tmp_path / "h.txt", 'a\t"He\u200b said', '\ufeffb\u200e\tgoodbye"')
    figures = signreel.score(reference, hypothesis, metric="wer")
    assert (figures["wer"], figures["N"], figures["clips"]) == (0, 3, 2)


def write_pairs(folder, references, hypotheses):
    """Write both as lines of id<TAB>text, the hypotheses in the opposite order, and return the two files."""
    lines = [[f"clip{number}\t{text}" for number, text in enumerate(texts)] for texts in (references, hypotheses)]
    return write_text(folder / "r.tsv", *lines[0]), write_text(folder / "h.tsv", *reversed(lines[1]))


def test_accuracy_takes_a_whole_label_for_one_class_and_passes_over_unlabelled_clips(tmp_path):
    files = write_pairs(tmp_path, ["thank you", "thank you", "谢谢", "no", ""], ["thank  you", "you", "谢谢", "", "no"])
    assert signreel.score(*files, metric="accuracy") == {"accuracy": 50, "S": 1, "D": 1, "I": 0, "N": 4, "clips": 5}


def test_a_table_of_predictions_is_not_scored_by_its_true_labels(tmp_path):
    table = write_text(tmp_path / "predictions.csv", "id,label,prediction", "a,RAIN,RAIN", "b,SUN,RAIN")
    assert signreel.score(table, table, metric="wer")["wer"] == 50


GERMAN = (
    ["Die Katze, die schläft, ist grau.", '"Guten Morgen, liebe Zuschauer."', "loc-NORDRAUM kostet 3,50 €!", "Ja."],
    ["die Katze, die schläft, ist Grau", '"Guten Morgen, liebe Leute."', "loc-NORDRAUM kostet 3,50 €.", ""],
)
CHINESE = (["今天的天气很好。", "我买了2张DVD。"], ["今天天气很好。", "他买了2张DVD。"])
JAPANESE = (["今日はとても良い天気です。", "猫が好きです。"], ["今日は良い天気です。", "犬が好きです。"])


@pytest.mark.parametrize(("texts", "tokenizer"), [(GERMAN, "13a"), (CHINESE, "zh"), (JAPANESE, "char")])
def test_bleu_and_chrf_equal_those_of_sacrebleus_own_command(tmp_path, texts, tokenizer):
    reference = write_text(tmp_path / "reference.txt", *texts[0])
    hypothesis = write_text(tmp_path / "hypothesis.txt", *texts[1])
    options = ["--metrics", "bleu", "chrf", "--tokenize", tokenizer, "--width", "6", "--format", "json"]
    printed = subprocess.check_output([sys.executable, "-m", "sacrebleu", reference, "--input", hypothesis, *options])

    files = write_pairs(tmp_path, *texts)
    for metric, theirs in zip(("bleu", "chrf"), json.loads(printed), strict=True):
        ours = signreel.score(*files, metric=metric)
        assert 20 < ours[metric] < 100
        assert (round(ours[metric], 6), ours["signature"]) == (theirs["score"], theirs["signature"])
        assert f"{theirs['score']:.2f}" in str(ours)
        assert theirs["signature"] in str(ours)


def test_the_tokenizer_can_be_chosen_for_bleu_alone(tmp_path):
    files = write_pairs(tmp_path, *CHINESE)
    figures = json.loads(run_main("score", *files, "--metric", "bleu", "--tokenize", "char", "--json").stdout)
    assert list(figures) == ["bleu", "precisions", "brevity_penalty", "signature", "clips"]
    assert "|tok:char|" in figures["signature"]
    with pytest.raises(UsageError, match="--tokenize goes only with --metric bleu"):
        signreel.score(*files, metric="chrf", tokenize="char")


@pytest.mark.parametrize(
    ("table", "delimiter", "id_column", "text_column"),
    [
        ("phoenix-2014t/PHOENIX-2014-T.test.corpus.csv", "|", "name", "translation"),
        ("how2sign/how2sign_realigned_val.csv", "\t", "SENTENCE_NAME", "SENTENCE"),
    ],
)
def test_translations_are_scored_against_a_corpuss_sentences(data, tmp_path, table, delimiter, id_column, text_column):
    reference = data / "tables" / table
    rows = csv.DictReader(reference.read_text("utf-8").splitlines(), delimiter=delimiter, quoting=csv.QUOTE_NONE)
    hypothesis = write_text(tmp_path / "h.tsv", *(f"{row[id_column]}\t{row[text_column]}" for row in rows))
    assert signreel.score(reference, hypothesis, metric="bleu")["bleu"] == pytest.approx(100)


def test_sentences_without_ids_are_an_error_and_no_score(tmp_path):
    sentences = write_text(tmp_path / "sentences.txt", *GERMAN[0])
    with pytest.raises(UsageError, match="references are all empty"):
        signreel.score(sentences, sentences, metric="chrf")


def test_only_translations_need_sacrebleu():
    assert run_python("import sys, signreel.scoring.score; print('sacrebleu' in sys.modules)") == "False\n"
