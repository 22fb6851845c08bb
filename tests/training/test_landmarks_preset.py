import numpy as np
import pytest
import torch
from acted_spelling import Speller
from builders import run_main
from digits import photos_by_split
from landmark_sets import SIDE, digit_rows, hands_in, row_of, single_digit_rows, write_set

import signreel
from signreel.errors import UsageError
from signreel.media.video import VideoReader
from signreel.sets.loading import Clip
from signreel.tasks.continuous import GLOSSES, ContinuousOptions
from signreel.tasks.fingerspelling import LETTERS
from signreel.training import collate, trainer
from signreel.training.decoding import token_places
from signreel.training.landmarks.config import configure
from signreel.training.landmarks.features import face_features
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.landmarks.pieces import letter_pieces
from signreel.training.landmarks.points import LandmarkSpec, mirrored
from signreel.training.vocabulary import Vocabulary
from signreel.vision.landmarks.points import HANDS

pytestmark = pytest.mark.stack

QUICK = {"preset": "landmarks", "epochs": 1}


@pytest.fixture(scope="module")
def people(data):
    return {split: hands_in(photos[:8]) for split, photos in photos_by_split(data).items()}


@pytest.fixture(scope="module")
def single_digits(people, tmp_path_factory):
    rows = single_digit_rows(people["train"], "train") + single_digit_rows(people["dev"][:2], "dev")
    return write_set(tmp_path_factory.mktemp("single digits"), rows + digit_rows(people, {"test": 40}))


@pytest.fixture(scope="module")
def digits(people, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("digits"), digit_rows(people, {"train": 100, "dev": 16, "test": 40}))


@pytest.fixture(scope="module")
def signs(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("signs")
    signreel.prepare(demo / "corpus", out, keep="landmarks", limit=6)
    return out


def test_it_reads_the_real_hands_of_people_it_never_saw(digits, tmp_path):
    result = signreel.train("fingerspelling", digits, tmp_path, preset="landmarks", epochs=12)
    (figures,) = signreel.evaluate(tmp_path, digits).values()
    assert figures["letter_accuracy"] > 90
    assert (result.record.failure, "warning" in figures, "accuracy" in figures) == (None, False, False)


def test_trained_on_single_digits_it_reads_other_peoples_numbers(single_digits, tmp_path):
    signreel.train("fingerspelling", single_digits, tmp_path, epochs=8)
    (figures,) = signreel.evaluate(tmp_path, single_digits).values()
    assert figures["letter_accuracy"] > 90


@pytest.mark.parametrize("seed", range(4))
def test_a_letter_is_cut_from_its_rest_and_only_those_that_move_are_kept_whole(people, seed):
    rng = np.random.default_rng(seed)
    speller = Speller(people["train"][seed], rng)
    speller.rests = True
    clips = []
    for letter in "abjzabjz":
        row = row_of("a", "train", letter, "", speller.spell(letter), speller.rate)
        clips.append((ord(letter), torch.from_numpy(LandmarkSpec(has_face=False).arrays(Clip(row))["points"])))
    pieces = letter_pieces(clips)
    assert sorted(chr(piece.number) for piece in pieces if not piece.is_held) == list("jjzz")
    for piece in pieces:
        x_range, y_range = np.ptp(piece.points[:, 0, :2].numpy(), axis=0)  # of the wrist, in palm lengths
        assert y_range < (0.4 if piece.is_held else 2)
        assert piece.is_held or min(x_range, y_range) > 0.45


def test_a_small_corpus_does_not_fill_a_batch_with_copies_of_one_clip(tmp_path, monkeypatch):
    hand = np.random.default_rng(0).uniform(0, 100, (1, 21, 3))
    clips = [("dev", 2), *(("train", frames) for frames in range(1, 41))]
    rows = [row_of(f"{split} {n}", split, str(n), "", {"right_hand": hand.repeat(n, 0)}) for split, n in clips]
    distinct_counts = []
    monkeypatch.setattr(trainer.Trainer, "step", lambda _, batch: distinct_counts.append(len(set(batch["label"]))))
    signreel.train("isolated", write_set(tmp_path / "set", rows), tmp_path / "run", **QUICK)
    assert np.mean(distinct_counts) > 5  # of 8; sorting the whole epoch by length gives fewer than 2


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_a_small_corpus_trains_on_one_thread_and_gives_the_others_back(digits, tmp_path, monkeypatch, two_threads):
    seen = set()
    step = trainer.Trainer.step

    def noting_step(self, batch):
        seen.add(torch.get_num_threads())
        step(self, batch)

    monkeypatch.setattr(trainer.Trainer, "step", noting_step)
    signreel.train("fingerspelling", digits, tmp_path, **QUICK, language_model=False)
    assert (seen, torch.get_num_threads()) == ({1}, 2)


def untrained(kind, tokens_per_clip):
    config = configure(ContinuousOptions("set", "run"), kind, [tokens_per_clip], [tokens_per_clip])
    return LandmarkModel(config, Vocabulary("abc", kind))


def outputs(model, *rows):
    items = [{"points": torch.from_numpy(model.input_spec.arrays(Clip(row))["points"]), "label": ""} for row in rows]
    with torch.no_grad():
        return [each.log_probs for each in model.eval().infer(collate(items))]


@pytest.mark.parametrize(("kind", "tokens_per_clip"), [(LETTERS, 3), (GLOSSES, 3), (GLOSSES, 1)])
def test_size_place_handedness_rate_and_batch_make_no_difference(signs, kind, tokens_per_clip):
    torch.manual_seed(0)
    model = untrained(kind, tokens_per_clip)
    clip = signreel.load(signs)[0]
    for layer in (model.other_hand, model.place):
        layer.reset_parameters()
    parts = {part: clip.landmarks[part] for part in ("body", *HANDS)}

    def row(points_by_part, rate=20):
        return row_of("a", "test", "", "", points_by_part, rate)

    sides = [0, 4, 5, 6, 1, 2, 3, 8, 7, 10, 9, *(11 + (number ^ 1) for number in range(22))]
    other_way = {"body": parts["body"][:, sides], "left_hand": parts["right_hand"], "right_hand": parts["left_hand"]}
    (expected,) = outputs(model, row(parts))
    _, *alike = outputs(
        model,
        row(parts, rate=5),
        row({part: 3 * points + [50, -20, 0] for part, points in parts.items()}),
        row({part: points * [-1, 1, 1] + [SIDE, 0, 0] for part, points in other_way.items()}),
        row({part: points.repeat(3, axis=0) for part, points in parts.items()}, rate=60),
    )
    assert np.isfinite(parts["right_hand"]).any() or np.isfinite(parts["left_hand"]).any()
    for each in alike:
        np.testing.assert_allclose(each, expected, atol=0.002)


def test_a_face_is_the_same_at_any_size_place_and_tilt_and_nearly_so_in_a_mirror(signs):
    points = torch.from_numpy(LandmarkSpec(has_face=True).arrays(signreel.load(signs)[0])["points"])
    expected = face_features(points).nanmean(0)
    tilt = torch.tensor([[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
    torch.testing.assert_close(face_features(3 * points @ tilt + 50).nanmean(0), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(face_features(mirrored(points)).nanmean(0), expected, atol=0.08, rtol=0)


@pytest.mark.parametrize("is_letters", [True, False])
@pytest.mark.parametrize("frames", [1, 7])
def test_a_clip_in_which_nothing_was_found_gives_numbers(is_letters, frames):
    model = untrained(LETTERS if is_letters else GLOSSES, 3)
    row = row_of("a", "train", "", "", {"right_hand": np.full((frames, 21, 3), np.nan)})
    assert np.isfinite(outputs(model, row)[0]).all()
    points = torch.from_numpy(model.input_spec.arrays(Clip(row))["points"])
    model.train().losses(collate([{"points": points, "label": "aaa" if is_letters else "a a a"}]))["CTC"].backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())


def test_isolated_signs_get_an_accuracy_and_a_raw_video_is_shown(signs, demo, tmp_path):
    done = run_main(
        "train", "continuous", signs, tmp_path / "run", "--preset", "landmarks", "--epochs", 2, "--precision", "mixed"
    )
    assert done.returncode == 0, done.stderr
    figures = signreel.evaluate(tmp_path / "run", signs, split="train")
    assert (figures[str(signs)]["accuracy"], "accuracy 100.0%" in str(figures)) == (100, True)
    assert "data:image/jpeg" in (tmp_path / "run/report.html").read_text()
    clip = signreel.load(signs, "train")[0]
    (text,) = signreel.transcribe(
        tmp_path / "run", demo / "corpus" / clip.source.path, show=tmp_path / "shown"
    ).values()
    (shown,) = (tmp_path / "shown").iterdir()
    assert (text, len(list(VideoReader(str(shown)).read()))) == (clip.label, clip.num_frames)


def test_a_run_that_learnt_nothing_says_so_last(digits, tmp_path):
    result = signreel.train("fingerspelling", digits, tmp_path, **QUICK, rate=1e-9, language_model=False)
    last_line = str(result).splitlines()[-1]
    assert last_line.startswith("warning   on dev this run does no better than always answering")
    assert "its loss hardly fell" in last_line
    assert "no better than always answering" in (tmp_path / "report.html").read_text()
    figures = signreel.evaluate(tmp_path, digits)
    assert "no better than" in figures[str(digits)]["warning"]
    assert "Likely causes" in str(figures).splitlines()[-1]


def test_a_killed_training_that_splices_ends_with_the_same_weights(single_digits, tmp_path, monkeypatch):
    call = {**QUICK, "epochs": 2, "language_model": False, "device": "cpu"}
    signreel.train("fingerspelling", single_digits, tmp_path / "clean", **call)
    steps = []
    step = trainer.Trainer.step

    def dying_step(*args):
        steps.append(1)
        if len(steps) == 60:
            raise KeyboardInterrupt
        step(*args)

    monkeypatch.setattr(trainer.Trainer, "step", dying_step)
    with pytest.raises(KeyboardInterrupt):
        signreel.train("fingerspelling", single_digits, tmp_path / "killed", **call)
    signreel.train("fingerspelling", single_digits, tmp_path / "killed", **call)
    assert len({(tmp_path / name / "round-0.safetensors").read_bytes() for name in ("clean", "killed")}) == 1


def test_what_does_not_fit_it_is_refused(demo, signs, tmp_path):
    with pytest.raises(UsageError, match=r"has no landmarks.*prepare it again with landmarks in --keep"):
        signreel.train("fingerspelling", demo / "set", tmp_path, **QUICK)
    with pytest.raises(UsageError, match="or use --preset landmarks"):
        signreel.train("fingerspelling", signs, tmp_path, preset="tiny")
    with pytest.raises(UsageError, match="--ratios does not go with"):
        signreel.train("fingerspelling", signs, tmp_path, **QUICK, ratios="0.5")


def test_each_token_is_placed_where_it_is_said():
    log_probs = np.log(np.eye(3)[[0, 1, 0, 2, 0, 0, 1, 0]] * 0.9 + 0.03)
    assert token_places(log_probs, [1, 2, 1]) == [1 / 8, 3 / 8, 6 / 8]
