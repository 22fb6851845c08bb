import csv
import json
from functools import cache

import pytest
from builders import run_main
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
