import math
from collections import defaultdict
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
import torch
from corpora import scene_folder

from signreel.tasks import continuous, fingerspelling
from signreel.training import collate
from signreel.training.backbones import make_backbone
from signreel.training.continuous.augmentation import BackgroundMixer, retimed
from signreel.training.continuous.auto_encoder import reconstruction_loss, similarity_loss, swapped
from signreel.training.continuous.config import CONTINUOUS_PRESETS
from signreel.training.continuous.model import ContinuousModel, alignment_loss
from signreel.training.decoding import beam_search, greedy
from signreel.training.fingerspelling.config import preset_config
from signreel.training.fingerspelling.model import FingerspellingModel, weighted
from signreel.training.language_model import train_letter_lm
from signreel.training.vocabulary import Vocabulary

pytestmark = pytest.mark.stack

LETTERS = Vocabulary("abc", fingerspelling.LETTERS)
GLOSSES = Vocabulary(["A", "B"], continuous.GLOSSES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def item(frames, height, width, channels=3, label="ab"):
    pixels = torch.randint(256, (frames, height, width, channels), dtype=torch.uint8)
    return {"frames": pixels, "prior": torch.rand(frames, 8, 8), "label": label}


def test_equation_1():
    beta = torch.tensor([[0.5, 0.25, 0.25]] * 2)
    posterior = weighted(beta, torch.tensor([[0.2, 1, 0], [0, 0, 0]]))
    torch.testing.assert_close(posterior, torch.tensor([[0.1 / 0.35, 0.25 / 0.35, 0], [0, 0, 0]]))


@pytest.mark.parametrize(
    ("name", "is_fine", "shape"),
    [("alexnet", True, (256, 13, 13)), ("resnet18", True, (512, 14, 14)), ("resnet18", False, (512, 7, 7))],
)
def test_feature_maps_at_224(name, is_fine, shape):
    assert make_backbone(name, is_fine=is_fine)(torch.zeros(1, 224, 224, 3)).shape[1:] == shape


def test_the_half_resnet_trains_only_its_head():
    config = replace(preset_config("tiny", "face"), backbone="resnet18-half")
    model = FingerspellingModel(config, LETTERS).train()
    pretrained = {name: tensor.clone() for name, tensor in model.backbone.pretrained_state().items()}
    model.losses(collate([item(4, 64, 64)]))["CTC"].backward()
    with_gradient = {name for name, weights in model.backbone.named_parameters() if weights.grad is not None}
    assert with_gradient == {"head.0.weight", "head.1.weight", "head.1.bias"}
    assert all(tensor.equal(pretrained[name]) for name, tensor in model.backbone.pretrained_state().items())


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("tiny", {}),
        ("paper", {}),
        ("paper", {"has_prior": False}),
        ("paper", {"has_attention": False, "has_prior": False}),
    ],
)
def test_padding_cannot_change_a_spelling(preset, changes):
    model = FingerspellingModel(replace(preset_config(preset, "face"), **changes), LETTERS).eval()
    channels = 1 if model.input_spec.is_grey else 3
    items = [item(5, 64, 48, channels), item(9, 80, 96, channels), item(1, 64, 48, channels)]
    with torch.no_grad():
        for each, together in zip(items, model.infer(collate(items)), strict=True):
            (alone,) = model.infer(collate([each]))
            np.testing.assert_allclose(together.log_probs, alone.log_probs, atol=1e-4)
            np.testing.assert_allclose(together.attention, alone.attention, atol=1e-5)
            np.testing.assert_allclose(alone.attention.sum(axis=(1, 2)), 1, atol=1e-4)


def test_attention_keeps_to_the_prior_unless_that_is_off():
    clip = item(3, 128, 128)
    clip["prior"][:, :, 3:] = 0
    for has_prior in (True, False):
        model = FingerspellingModel(replace(preset_config("paper", "face"), has_prior=has_prior), LETTERS).eval()
        with torch.no_grad():
            assert (model.infer(collate([clip]))[0].attention[:, :, 4:].sum() == 0) == has_prior


@pytest.mark.parametrize("has_dae", [False, True])
def test_padding_cannot_change_a_sentence_and_four_frames_make_a_step(has_dae):
    model = ContinuousModel(replace(CONTINUOUS_PRESETS["tiny"], has_dae=has_dae), GLOSSES).eval()
    items = [item(frames, 72, 72) for frames in (1, 8, 13)]
    with torch.no_grad():
        together = model.infer(collate(items))
        assert [len(each.log_probs) for each in together] == [1, 2, 4]
        for each, output in zip(items, together, strict=True):
            np.testing.assert_allclose(output.log_probs, model.infer(collate([each]))[0].log_probs, atol=1e-5)


def test_ctc_sums_the_three_alignments_of_one_letter_in_two_steps():
    loss = FingerspellingModel(preset_config("tiny", "face"), LETTERS).ctc(torch.zeros(1, 5, 4), [2], ["a"])
    assert (float(loss), LETTERS.steps_needed("abba")) == (pytest.approx(-math.log(3 / 16)), 5)


def test_the_alignment_loss_leaves_out_the_blank_and_trains_only_the_student():
    teacher = torch.tensor([[99, 8 * math.log(3), 0]], requires_grad=True)
    student = torch.tensor([[-5.0, 0, 0]], requires_grad=True)
    loss = alignment_loss(teacher, student).sum()
    loss.backward()
    assert loss.item() == pytest.approx(64 * (0.75 * math.log(1.5) + 0.25 * math.log(0.5)), rel=1e-4)
    assert (teacher.grad, student.grad[0].tolist()) == (None, pytest.approx([0, -2, 2], abs=1e-4))


def test_the_similarity_loss():
    query = torch.tensor([[1.0, 0, 3, 4], [2, 0, 1, 0]])
    key = torch.tensor([[3.0, 4, 4, 3], [5, 0, 0, 1]])
    assert similarity_loss(query, key, 0.5).tolist() == pytest.approx([(1 - 0.6) + (0.96 - 0.5), 0])


def test_the_swap_and_the_reconstruction_loss():
    for_query, for_key = swapped(torch.tensor([[1, 2]]), torch.tensor([[3, 4]]))
    assert (for_query.tolist(), for_key.tolist()) == ([[3, 2]], [[1, 4]])
    assert reconstruction_loss(torch.tensor([[1.0, 2]]), torch.tensor([[0.0, 5]])).tolist() == [2]


@pytest.mark.parametrize(
    ("changes", "names"),
    [({"is_vac": False}, "CTC"), ({}, "CTC VE VA"), ({"has_dae": True}, "CTC VE VA sim rec")],
)
def test_each_model_has_its_losses_and_inference_keeps_only_the_signer_path(changes, names):
    config = replace(CONTINUOUS_PRESETS["tiny"], **changes)
    model = ContinuousModel(config, GLOSSES)
    model.add_training_parts(None)
    found = model.train().losses(collate([item(13, 72, 72, label="A B B"), item(4, 72, 72, label="A")]))
    assert list(found) == names.split()
    assert all(loss.isfinite() and loss > 0 for loss in found.values())
    assert model.inference_state_dict().keys() == ContinuousModel(config, GLOSSES).state_dict().keys()


def test_the_key_branch_follows_by_momentum_and_takes_no_gradient():
    model = ContinuousModel(replace(CONTINUOUS_PRESETS["tiny"], has_dae=True, momentum=0.75), GLOSSES)
    model.add_training_parts(None)
    sum(model.train().losses(collate([item(8, 72, 72, label="A")])).values()).backward()
    leader = model.encoder[0].bias
    follower = model.key_branch.copies[1][0].bias
    leader.data += 4
    model.after_step()
    torch.testing.assert_close(follower, leader.detach() - 3)
    assert follower.grad is None


def test_randomization_has_one_weight_for_a_batch_and_one_scene_for_a_clip(tmp_path):
    backgrounds = BackgroundMixer(scene_folder(tmp_path), replace(CONTINUOUS_PRESETS["paper"], per_class=1))
    weights = []
    scenes = set()
    for _ in range(60):
        clips = backgrounds.mixed([torch.tensor([0, 100], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 64, 64, 3)] * 2)
        first, second = (float((clip[1] - clip[0]).mean()) / 100 for clip in clips)
        assert first == pytest.approx(second, abs=1e-4)
        weights.append(first)
        scenes.add(round(float(clips[0][0, 0, 0, 1]) / (1 - first)))
    assert (min(weights), max(weights)) == pytest.approx((0.6, 0.95), abs=0.03)
    assert len(scenes) == len(backgrounds.hashes) == 3


def test_retiming_keeps_the_order_and_enough_frames():
    lengths = []
    for _ in range(200):
        indices = retimed(100, 90, CONTINUOUS_PRESETS["paper"])
        assert (indices.diff() >= 0).all()
        lengths.append(len(indices))
    assert (min(lengths), 110 < max(lengths) <= 120) == (90, True)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("has_scorer", [False, True])
def test_a_wide_beam_finds_what_brute_force_does(seed, has_scorer):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(3), 5)
    bigrams = rng.normal(size=(3, 3)) if has_scorer else np.zeros((3, 3))
    totals = defaultdict(float)
    for path in product(range(3), repeat=5):
        totals[tuple(number for number, _ in groupby(path) if number)] += chances[range(5), path].prod()
    best = max(totals, key=lambda word: math.log(totals[word]) + bigrams[[0, *word], [*word, 0]].sum())
    scorer = (lambda prefix: bigrams[prefix[-1] if prefix else 0]) if has_scorer else None
    assert tuple(beam_search(np.log(chances), 100, scorer)) == best


def test_the_language_model_settles_a_doubtful_letter():
    letters = train_letter_lm([LETTERS.numbers("abc"), LETTERS.numbers("ca")] * 40, LETTERS.classes)
    log_probs = np.log([[0.01, 0.97, 0.01, 0.01], [0.01, 0.01, 0.97, 0.01], [0.01, 0.53, 0.01, 0.45]])
    found = greedy(log_probs), beam_search(log_probs, 5, letters.scorer(0.1, 0.3))
    assert list(map(LETTERS.text, found)) == ["aba", "abc"]


def test_tinys_randomization_fades_in_and_can_turn_an_arm_lighter_than_the_wall(tmp_path):
    backgrounds = BackgroundMixer(scene_folder(tmp_path), CONTINUOUS_PRESETS["tiny"])
    frames = torch.full((2, 64, 64, 3), 170.0)
    frames[1] = 40
    assert backgrounds.mixed([frames], progress=0)[0].equal(frames)
    is_lighter = [bool(clip[1].mean() > clip[0].mean()) for clip in backgrounds.mixed([frames] * 60)]
    assert 15 < sum(is_lighter) < 45


def separation(seed, steps=300):
    """Bars in four places stand for signs, and are mixed with four colours. Only the signer's half is told the sign."""
    torch.manual_seed(seed)
    config = replace(CONTINUOUS_PRESETS["tiny"], has_dae=True, crop=32)
    model = ContinuousModel(config, GLOSSES)
    colours = 255 * torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]])
    model.add_training_parts(None)
    head = torch.nn.Linear(config.dae_width // 2, 4)
    optimizer = torch.optim.Adam(
        [each for each in (*model.parameters(), *head.parameters()) if each.requires_grad], 0.002
    )

    def draw(count):
        signs = torch.randint(4, (count,))
        scenes = torch.randint(4, (count,))
        studio = 200 + 10 * torch.randn(count, 32, 32, 3)
        for frame, sign in zip(studio, signs, strict=True):
            frame[:, 8 * sign : 8 * sign + 6] -= 150
        return signs, scenes, studio, torch.lerp(colours[scenes][:, None, None], studio, 0.6)

    cooling = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        signs, _, studio, mixed = draw(32)
        maps = model.backbone.train()(mixed)
        codes = model.codes(maps)
        losses = model.key_branch.losses(studio, maps.flatten(1), codes).values()
        optimizer.zero_grad()
        (sum(losses).mean() + torch.nn.functional.cross_entropy(head(codes.chunk(2, 1)[0]), signs)).backward()
        optimizer.step()
        cooling.step()
        model.after_step()
    signs, scenes, _, mixed = draw(256)
    with torch.no_grad():
        signer, background = model.codes(model.backbone.eval()(mixed)).chunk(2, 1)

    def explained(half, groups):
        """Return the share of the variance of `half` that lies between the groups."""
        means = torch.stack([half[groups == group].mean(0) for group in range(4)])
        return float(means[groups].var(0).sum() / half.var(0).sum())

    return [explained(half, groups) for half in (signer, background) for groups in (signs, scenes)]


def test_the_auto_encoders_halves_separate_the_signer_from_the_background():
    """Training is chaotic, and another CPU's rounding is as good as another seed. So one run would prove nothing."""
    runs = np.array([separation(seed) for seed in range(5)])
    signer_by_sign, signer_by_scene, _, background_by_scene = np.median(runs, axis=0)
    assert signer_by_sign > 0.9
    assert signer_by_scene < 0.05
    assert background_by_scene > 0.7
    assert (runs[:, 2] < 0.2).all(), "a background half holds the sign"
