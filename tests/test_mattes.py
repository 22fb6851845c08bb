import cv2
import numpy as np
import pytest
from builders import difference, drawn, motion_of
from matting import demo_cases, green_cases, measure, models, signer_cases
from PIL import Image

import signreel
from signreel.datasets.masks import read_masks
from signreel.vision.matte import chroma
from signreel.vision.matte.blend import blend, fit_scene, published_blur
from signreel.vision.matte.person import person_mattes


def test_real_fingertips_are_kept_by_a_matte_that_is_no_fatter_and_steadier(data):
    figures = measure(signer_cases(data))
    ours, raw = figures["default"], figures["raw network"]
    assert ours["tips"] >= 0.995 > raw["tips"]
    assert ours["area"] <= raw["area"]
    assert ours["flicker"] < raw["flicker"] / 2


def test_a_badge_of_the_walls_colour_leaves_no_hole(data, tmp_path):
    signreel.scenes(data / "signers/book.mkv", tmp_path, backgrounds=data / "scenes/coast", workers=1)
    around_badge = signreel.load(tmp_path / "variant-1")[0].mask[:, 320:385, 275:320]
    assert around_badge.min() == 255


@pytest.mark.parametrize("cases", [demo_cases, green_cases])
def test_against_a_true_alpha_over_real_scenes(data, cases):
    figures = measure(cases(data))
    assert figures["default"]["iou"] >= 0.97
    assert figures["default"]["hands"] < figures["raw network"]["hands"]


def test_a_clip_longer_than_a_stretch_and_without_a_face_gets_every_matte():
    take = drawn()
    order = np.resize(np.r_[0:20, 19:-1:-1], 101)
    mattes = np.stack(list(person_mattes(take.frames[order], [], motion_of(take.frames[order]), models()[1])))
    assert mattes.shape == take.alpha[order].shape
    assert mattes[take.alpha[order] == 255].mean() > 245


@pytest.mark.parametrize("colour", [(20, 190, 60), (20, 60, 200), (190, 200, 10), (200, 20, 190)])
def test_chroma_finds_any_backdrop_through_its_shadows(colour):
    take = drawn(3)
    shading = np.linspace(0.5, 1, take.alpha.shape[2])[None, :, None] * np.ones((take.alpha.shape[1], 1, 1))
    # Grey clothes, and the skin as it is: a shirt of the backdrop's colour cannot be keyed.
    signer = np.repeat(take.frames[8].min(axis=2, keepdims=True), 3, axis=2)
    x0, y0, x1, y1 = take.face_boxes[8].astype(int)
    signer[y0:y1, x0:x1] = take.frames[8, y0:y1, x0:x1]
    frame = blend(signer, take.alpha[8], (shading * colour).astype(np.uint8), published=False)
    clean, alpha = chroma.key(frame, chroma.backdrop_colour([frame]))
    assert difference(alpha, take.alpha[8]) < 1
    inside, rim = take.alpha[8] == 255, (take.alpha[8] > 100) & (take.alpha[8] < 200)
    assert difference(clean[inside], signer[inside]) < 1
    assert np.ptp(clean[rim], axis=1).mean() < np.ptp(frame[rim], axis=1).mean() / 3


def test_chroma_finds_no_backdrop_in_a_grey_room():
    assert chroma.backdrop_colour([np.full((90, 120, 3), (150, 148, 140), np.uint8)]) is None


def test_the_published_blend_truncates_and_ours_rounds():
    rng = np.random.default_rng(0)
    (frame, scene), matte = rng.integers(0, 256, (2, 9, 7, 3), np.uint8), rng.integers(0, 256, (9, 7), np.uint8)
    exact = (matte[..., None] * frame.astype(int) + (255 - matte[..., None]) * scene.astype(int)) / 255
    np.testing.assert_array_equal(blend(frame, matte, scene, published=True), np.floor(exact))
    np.testing.assert_array_equal(blend(frame, matte, scene, published=False), np.round(exact))


def test_the_published_blur_leaves_a_finger_60_percent_opaque():
    matte = np.zeros((40, 40), np.uint8)
    matte[:, 18:23] = 255
    assert published_blur(matte)[20, 20] / 255 == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(
    ("size", "scaled", "corner"), [((341, 256), (346, 260), (68, 0)), ((200, 301), (260, 391), (25, 66))]
)
def test_the_published_fit(size, scaled, corner):
    scene = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    expected = np.array(Image.fromarray(scene).resize(scaled, Image.Resampling.BILINEAR))
    fitted = fit_scene(scene, (210, 260), published=True)
    np.testing.assert_array_equal(fitted, expected[corner[1] :, corner[0] :][:260, :210])


def _palette(mask):
    image = Image.fromarray((mask > 0).astype(np.uint8), "P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    "saved",
    [
        Image.fromarray,
        _palette,
        lambda mask: Image.fromarray(mask // 255),
        lambda mask: Image.fromarray(mask > 0),
        lambda mask: Image.fromarray(mask.astype(np.uint16) * 257),
        lambda mask: Image.fromarray(cv2.merge([mask] * 3)),
        lambda mask: Image.fromarray(cv2.merge([*[np.full_like(mask, 90)] * 3, mask])),
    ],
    ids=["grey", "classes", "zero and one", "one bit", "16 bits", "RGB", "cut-out"],
)
def test_masks_are_read_however_they_were_saved(tmp_path, saved):
    mask = np.zeros((12, 16), np.uint8)
    mask[3:9, 4:7] = 255
    saved(mask).save(tmp_path / "1.png")
    np.testing.assert_array_equal(list(read_masks(str(tmp_path))), [mask])
