"""The model on landmarks reads faces, splices where that suits the labels, and treats a batch as a whole."""

import numpy as np
import pytest
import torch
from landmark_sets import row_of, write_set
from landmark_step import device_counts, random_batch

import signreel
from signreel.tasks import task_named
from signreel.training.landmarks.augmentation import _random_turns, retiming, with_fingers_dropped
from signreel.training.landmarks.config import configure
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.landmarks.pieces import letter_pieces, sign_pieces
from signreel.training.landmarks.splicing import SentenceSplicer, WordSplicer
from signreel.training.vocabulary import Vocabulary
from signreel.vision.landmarks.points import SHOULDERS, SUBSETS

pytestmark = pytest.mark.stack

RNG = np.random.default_rng(0)
HANDS = {gloss: RNG.normal(0, 15, (21, 3)) for gloss in "ABC"}
BODY = RNG.normal(200, 40, (33, 3))
BODY[SHOULDERS, :2] = [(260, 200), (140, 200)]
# Only the contours are kept, as in the smallest set that has a face. The eyes' outer corners are 50 pixels apart.
FACE = np.full((468, 3), np.nan)
FACE[SUBSETS["contours"]["face"]] = RNG.normal(100, 15, (len(SUBSETS["contours"]["face"]), 3))
FACE[[33, 263], :2] = [(75, 100), (125, 100)]
BROWS = [70, 63, 105, 66, 107, 46, 53, 52, 65, 55, 300, 293, 334, 296, 336, 276, 283, 282, 295, 285]
LOWER_LIP = [146, 91, 181, 84, 17, 314, 405, 321, 375, 95, 88, 178, 87, 14, 317, 402, 318, 324]


def config_for(task_name, train_tokens, dev_tokens):
    task = task_named(task_name)
    return configure(task.options("set", "run", preset="landmarks"), task.tokens, train_tokens, dev_tokens)


@pytest.mark.parametrize(
    ("task", "train_tokens", "dev_tokens", "is_isolated", "splices", "has_language_model"),
    [
        ("fingerspelling", [1, 1], [1], False, 1, False),
        ("fingerspelling", [1, 1], [4], False, 1, False),
        ("fingerspelling", [1, 1, 1, 4], [1], False, 0.75, False),
        ("fingerspelling", [1, 1, 1, 4], [1, 4], False, 0.75, True),
        ("fingerspelling", [1, *[4] * 20], [4], False, 0, True),
        ("continuous", [1, 1], [1], True, 0, False),
        ("continuous", [1, 1], [3], False, 1, False),
        ("continuous", [1, 3], [1], False, 0.5, False),
        ("isolated", [1, 1], [1], True, 0, False),
    ],
)
def test_the_labels_decide_how_it_trains(task, train_tokens, dev_tokens, is_isolated, splices, has_language_model):
    config = config_for(task, train_tokens, dev_tokens)
    assert (config.is_isolated, config.splices, bool(config.language_model)) == (
        is_isolated,
        splices,
        has_language_model,
    )


def signing(glosses, rng):
    """Return the parts of a body that signs `glosses`, with a straight move between them."""
    poses = [HANDS[gloss] + [170, 180, 0] for gloss in glosses]
    frames = []
    for pose, following in zip(poses, [*poses[1:], None], strict=True):
        frames += [pose] * rng.integers(6, 10)
        if following is not None:
            frames += list(np.linspace(pose, following, 5)[1:-1])
    hand = frames + rng.normal(0, 0.3, (len(frames), 21, 3))
    return {"right_hand": hand, "body": BODY + rng.normal(0, 0.3, (len(frames), 33, 3))}


def test_signs_that_differ_only_in_the_face_are_told_apart_though_some_clips_have_none(tmp_path):
    rng = np.random.default_rng(0)
    expressions = {"plain": ([], 0), "brows up": (BROWS, -4), "mouth open": (LOWER_LIP, 7), "other hand": ([], 0)}
    rows = []
    for take, split in enumerate(["train"] * 6 + ["dev"] + ["test"] * 4):
        own_face = FACE + rng.normal(0, 0.5, FACE.shape)
        for label, (moved, pixels) in expressions.items():
            parts = signing("B" if label == "other hand" else "A", rng)
            face = own_face + rng.normal(0, 0.2, (len(parts["body"]), 468, 3))
            face[:, moved, 1] += pixels
            face[2] = np.nan
            lacks_face = take == 0 or (label == "other hand" and take % 2)
            rows.append(row_of(f"{label} {take}", split, label, "", parts if lacks_face else {**parts, "face": face}))
    clips = write_set(tmp_path / "set", rows)
    signreel.train("isolated", clips, tmp_path / "run", epochs=4)
    (figures,) = signreel.evaluate(tmp_path / "run", clips).values()
    assert figures["accuracy"] == 100


def test_trained_on_single_signs_it_reads_sentences(tmp_path):
    rng = np.random.default_rng(0)
    labels = {"train": ["A", "B", "C"], "dev": ["A B"], "test": ["C A B", "B C", "A C B A"]}
    rows = [
        row_of(label, split, label, "", signing(label.split(), rng), rate=15)
        for split in labels
        for label in labels[split]
    ]
    clips = write_set(tmp_path / "set", rows)
    signreel.train("continuous", clips, tmp_path / "run", epochs=3)
    (figures,) = signreel.evaluate(tmp_path / "run", clips).values()
    assert figures["wer"] == 0


def splicing_model(task, clip_count):
    """Return a model that splices unless the task is `isolated`, and a batch for it."""
    model = LandmarkModel(config_for(task, [1], [1, 2]), Vocabulary("a", task_named(task).tokens))
    batch = random_batch(model, "a", clip_count)
    clips = [(1, batch["points"][0, :20])]
    if task == "fingerspelling":
        model.splicer = WordSplicer(letter_pieces(clips), 1)
    if task == "continuous":
        model.splicer = SentenceSplicer(sign_pieces(clips), 1)
    return model, batch


@pytest.mark.parametrize("task", ["fingerspelling", "continuous", "isolated"])
def test_a_device_does_as_many_operations_for_many_clips_as_for_few_and_never_waits(task):
    few, many = (device_counts(*splicing_model(task, clip_count)) for clip_count in (2, 9))
    assert few == many
    assert (few["blocking copies"], 100 < few["operations"] < 500) == (0, True)


@pytest.mark.parametrize("task", ["fingerspelling", "continuous"])
def test_spliced_clips_train_in_mixed_precision(task):
    model, batch = splicing_model(task, 2)
    with torch.autocast("cpu", torch.bfloat16):
        losses = model.train().losses(batch)
    sum(losses.values()).backward()
    assert all(loss > 0 for loss in losses.values())
    assert all(weights.grad.isfinite().all() for weights in model.parameters())


def test_a_device_that_reads_every_hand_agrees_with_a_cpu_that_skips_some(monkeypatch):
    model, batch = splicing_model("continuous", 3)
    model.other_hand.reset_parameters()
    batch["points"][0, 5:9, :21] = torch.nan
    with torch.no_grad():
        skipping = model.eval().infer(batch)
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        reading_all = model.infer(batch)
    for first, second in zip(skipping, reading_all, strict=True):
        np.testing.assert_allclose(first.log_probs, second.log_probs, atol=1e-4)


def test_retiming_goes_through_each_clip_once_and_leaves_room_for_its_label():
    torch.manual_seed(0)
    lengths = torch.tensor([1, 2, 30, 90])
    places, new_lengths = retiming(lengths, torch.tensor([1, 12, 1, 1]), torch.device("cpu"))
    assert new_lengths[1] == 12
    assert 20 <= new_lengths[2] <= 45
    for clip_places, length, new_length in zip(places, lengths, new_lengths, strict=True):
        assert (clip_places.diff() >= 0).all()
        assert 0 <= clip_places[0] < 1.5
        assert length - 2.5 < clip_places[new_length - 1] <= clip_places.max() <= length - 1


def test_a_random_turn_is_a_rotation():
    turns = _random_turns(50, torch.device("cpu"))
    torch.testing.assert_close(turns @ turns.mT, torch.eye(3).expand(50, 3, 3))
    torch.testing.assert_close(turns.det(), torch.ones(50))


def test_a_dropped_finger_is_gone_whole_and_in_every_frame_of_its_track():
    torch.manual_seed(0)
    shapes = with_fingers_dropped(torch.ones(400, 21, 3), torch.arange(200).repeat(2), 200)
    kept_shares = shapes[:, 1:].reshape(400, 5, 12).mean(2)
    assert kept_shares.unique().tolist() == [0, 1]
    assert 0.9 < kept_shares.mean() < 0.98
    assert shapes[:200].equal(shapes[200:])
