import json
from functools import cache

import cv2
import numpy as np
import pytest
from builders import difference, drawn, motion_of
from matting import cutouts, demo_cases, green_cases, measure, signer_cases, wall_left
from PIL import Image

import signreel
from signreel.datasets.masks import read_masks
from signreel.media.video import VideoReader, encode_video
from signreel.vision.matte import chroma
from signreel.vision.matte.blend import blend, fit_scene, published_blur
from signreel.vision.matte.edges import cut_out
from signreel.vision.matte.joins import Joins
from signreel.vision.matte.network import PersonNetwork
from signreel.vision.matte.person import person_masks
from signreel.vision.matte.plate import clean_plate
from signreel.vision.matte.silhouette import Silhouettes
from signreel.weights import SELFIE, read_model


@pytest.mark.stack  # its targets are means over all the real clips
def test_real_fingertips_are_kept_by_a_matte_that_is_no_fatter_and_steadier(data):
    figures = measure(signer_cases(data))
    ours, raw = figures["default"], figures["raw network"]
    assert ours["tips"] >= 0.998 > raw["tips"]
    assert ours["area"] <= raw["area"]
    assert ours["flicker"] < raw["flicker"] / 2
    assert ours["doubted"] < 0.05


@pytest.fixture(scope="module")
def matte_of(data, tmp_path_factory):
    @cache
    def matte_of(name):
        out = tmp_path_factory.mktemp(name)
        signreel.scenes(data / f"signers/{name}.mkv", out, backgrounds=data / "scenes/coast", keep="frames", workers=1)
        return signreel.load(out / "variant-1")[0].mask

    return matte_of


@pytest.mark.parametrize("name", ["book", "want"])
def test_a_real_clip_keeps_every_labelled_fingertip(data, matte_of, name):
    labels = json.loads((data / "fingertips.json").read_text())[f"{name}.mkv"]
    for frame, tips in labels["fingertips"].items():
        xs, ys = np.transpose(tips)
        assert matte_of(name)[int(frame), ys, xs].min() > 127


def test_a_badge_of_the_walls_colour_leaves_no_hole(matte_of):
    around_badge = matte_of("book")[:, 320:385, 275:320]
    assert around_badge.min() == 255


@pytest.mark.stack  # its targets are means over all the scenes
@pytest.mark.parametrize("cases", [demo_cases, green_cases])
def test_against_a_true_alpha_over_real_scenes(data, cases):
    figures = measure(cases(data))
    assert figures["default"]["iou"] >= 0.97
    assert figures["default"]["hands"] < figures["raw network"]["hands"]


@pytest.mark.stack  # it mattes two whole clips before two walls each
def test_the_edge_holds_little_of_the_old_wall(data):
    left = wall_left(cutouts(data, 1))
    assert abs(left["default"]) < 0.025 < left["raw network"]


def test_a_blurred_hand_loses_the_walls_colour_and_becomes_see_through():
    skin = 200, 150, 120
    wall = 40, 90, 200
    share = np.tile(np.interp(range(80), [30, 44], [1, 0]), (60, 1))
    rgb = np.uint8(share[..., None] * skin + (1 - share[..., None]) * wall + 0.5)
    clean, alpha, _ = cut_out(rgb, np.uint8(share > 0.2), np.full((6, 8), 30, np.float32), (-200, 0, -120, 80))
    assert np.abs(clean[alpha > 0].astype(int) - skin).max() <= 3
    assert int(alpha[30, 37]) == pytest.approx(128, abs=20)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 2), (40, 50)])
def test_any_mask_can_be_cut_out(shape):
    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (*shape, 3), np.uint8)
    speeds = np.full((2, 2), 9, np.float32)
    for share in (0, 0.05, 0.5, 0.95, 1):
        mask = np.uint8(rng.random(shape) < share)
        clean, alpha, _ = cut_out(rgb, mask, speeds, (0, 0, 30, 30))
        is_far = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((17, 17), np.uint8)) == 0
        np.testing.assert_array_equal(alpha[is_far], 255 * mask[is_far])
        np.testing.assert_array_equal(clean[is_far], rgb[is_far])


def swapped(data, folder, frames, **options):
    (folder / "clip.mp4").write_bytes(encode_video(frames, 30))
    scenes = data / "scenes/coast"
    signreel.scenes(folder / "clip.mp4", folder / "out", backgrounds=scenes, keep="frames", workers=1, **options)
    return signreel.load(folder / "out/variant-1")[0]


@pytest.fixture(scope="module")
def man_in_jeans(data, tmp_path_factory):
    """His frames and his matte."""
    frames = np.stack([frame.rgb() for frame in VideoReader(str(data / "signers/help.mkv")).read()])[20:44]
    return frames, swapped(data, tmp_path_factory.mktemp("man"), frames).mask


def before(wall, frames, alpha, shade=1.0):
    """The signer before a plain wall, with a hard shadow on it."""
    filmed = []
    for frame, matte in zip(frames, alpha, strict=True):
        light = np.where(np.roll(matte, (20, 30), (0, 1)) > 127, shade, 1)
        filmed.append(blend(frame, matte, np.uint8(wall * light[..., None]), published=False))
    return filmed


def errors(mask, alpha):
    """The shares of the signer's area that are lost well inside the outline, and kept well outside it."""
    square = np.ones((13, 13), np.uint8)
    is_inside = np.stack([cv2.erode(matte, square) for matte in alpha]) > 127
    is_outside = np.stack([cv2.dilate(matte, square) for matte in alpha]) < 128
    is_kept = mask > 127
    return np.array([(is_inside & ~is_kept).sum(), (is_outside & is_kept).sum()]) / (alpha > 127).sum()


@pytest.mark.parametrize("matte", ["person", "chroma"])
def test_before_a_blue_wall_jeans_stay_and_the_shadow_goes(data, tmp_path, man_in_jeans, matte):
    frames, alpha = man_in_jeans
    clip = swapped(data, tmp_path, before(np.array([50, 120, 210]), frames, alpha, 0.4), matte=matte)
    assert errors(clip.mask, alpha).max() < 0.003


@pytest.mark.parametrize(
    ("part", "is_unsure"),
    [(np.s_[:, 375:390, 280:340], False), (np.s_[:, 220:260, 215:240], True)],
    ids=["the hem, which is little of the outline", "the sleeves, which are much of it"],
)
def test_clothes_of_the_walls_colour_have_no_holes_and_get_a_doubt(data, tmp_path, man_in_jeans, part, is_unsure):
    frames, alpha = man_in_jeans
    clip = swapped(data, tmp_path, before(np.median(frames[part], axis=(0, 1, 2)), frames, alpha))
    assert errors(clip.mask, alpha)[0] < 0.003
    assert ("matte_unsure" in clip.doubts) == is_unsure


def test_a_shaking_camera_raises_no_doubt_about_the_matte(data, tmp_path):
    source = data / "failing/people/handheld-still.mp4"
    signreel.scenes(source, tmp_path, backgrounds=data / "scenes/coast", workers=1)
    assert [doubt for doubt in signreel.load(tmp_path / "variant-1")[0].doubts if doubt.startswith("matte")] == []


def test_a_leg_that_is_stretched_out_and_still_is_kept_whole(data, tmp_path, man_in_jeans):
    rows, columns = np.mgrid[:480, :640].astype(np.float32)
    spread = 320 + (columns - 320) / np.interp(rows, (380, 480), (1, 3.2)).astype(np.float32)
    frame, alpha = (
        cv2.remap(each[0], np.where(columns < 320, spread, columns), rows, cv2.INTER_LINEAR) for each in man_in_jeans
    )
    frames = np.stack([frame] * 4)
    alphas = np.stack([alpha] * 4)
    clip = swapped(data, tmp_path, before(np.array([190, 185, 170]), frames, alphas))
    is_far_leg = (alphas == 255) & (columns < 130)
    assert is_far_leg[0].sum() > 1000
    assert (clip.mask[is_far_leg] > 127).mean() > 0.97
    assert errors(clip.mask, alphas).max() < 0.003


def test_a_hand_stays_on_a_sleeve_whose_band_looks_like_a_shadow_on_the_wall(matte_of):
    masks = matte_of("want")
    assert (masks[36, 352:380, 150:172] > 127).mean() > 0.95
    for mask in masks:
        _, _, pieces, _ = cv2.connectedComponentsWithStats(np.uint8(mask > 127))
        assert (pieces[1:, cv2.CC_STAT_AREA] > 200).sum() == 1


# These colours are YCrCb.
WALL = 170, 128, 128
SHADOW = 100, 128, 128
SKIN = 150, 150, 110
SLEEVE = 40, 128, 128
WRIST = np.s_[100:112, 55:75]
BETWEEN_FINGERS = np.s_[32:58, 63:67]
BESIDE_HAND = np.s_[65:95, 86:94]


def joined(wrist, *, touches_head=False):
    """The mask of a hand that is raised beside a head, where all but skin and cloth is believed to be wall."""
    pixels = np.full((200, 200, 3), WALL, np.uint8)
    plate = clean_plate(np.stack([pixels] * 2), np.ones((2, 200, 200), np.uint8))
    body = np.zeros((200, 200), np.uint8)
    body[20:, 100:180] = 1
    pixels[body > 0] = pixels[112:180, 50:80] = pixels[160:180, 80:100] = SLEEVE
    pixels[60:100, 50:80] = pixels[30:60, 50:62] = pixels[30:60, 68:80] = SKIN
    pixels[100:112, 50:80] = wrist
    if touches_head:
        pixels[30:42, 80:100] = SKIN
    is_skin, is_sleeve = ((pixels == colour).all(axis=2) for colour in (SKIN, SLEEVE))
    beliefs = np.select([is_skin, is_sleeve], [240, 192], 64).astype(np.uint8)
    chances = cv2.dilate(np.uint8(beliefs > 128) * 250, np.ones((25, 25), np.uint8))
    return Joins(beliefs, chances, cv2.dilate(body, np.ones((9, 9), np.uint8)), pixels, plate, 80).mask()


@pytest.mark.parametrize("touches_head", [False, True])
def test_a_wrist_in_shadow_is_put_back_and_no_wall_with_it(touches_head):
    mask = joined(SHADOW, touches_head=touches_head)
    assert mask[WRIST].all()
    assert not mask[BETWEEN_FINGERS].any()
    assert not mask[BESIDE_HAND].any()


def test_a_hand_does_not_float_above_a_wrist_of_the_walls_very_colour():
    mask = joined(WALL)
    assert mask[WRIST].all()
    assert not mask[BETWEEN_FINGERS].any()


def test_a_pale_nail_stays_on_its_finger():
    rgb = np.full((120, 90, 3), 230, np.uint8)
    mask = np.zeros((120, 90), np.uint8)
    mask[30:, 38:52] = 1
    rgb[mask > 0] = 90
    rgb[30:33, 38:52] = 172
    alpha = cut_out(rgb, mask, np.zeros((4, 3), np.float32), (-200, 0, -100, 100)).alpha
    assert alpha[30:33, 40:50].min() > 127
    assert not alpha[mask == 0].any()


def test_dark_clothes_before_a_blue_wall_that_is_as_dark_are_no_guess():
    rgb = np.full((60, 80, 3), (45, 55, 110), np.uint8)
    mask = np.zeros((60, 80), np.uint8)
    mask[:, 40:] = 1
    speeds = np.zeros((3, 4), np.float32)
    face = -200, 0, -120, 80
    rgb[mask > 0] = 58
    assert cut_out(rgb, mask, speeds, face).faint_share == 0
    rgb[mask > 0] = 48, 56, 104
    assert cut_out(rgb, mask, speeds, face).faint_share == 1


def test_chroma_drops_a_logo(data, tmp_path, man_in_jeans):
    frames = np.stack(before(np.array([20, 190, 60]), *man_in_jeans))
    frames[:, 20:70, 20:120] = (230, 220, 30)
    assert not swapped(data, tmp_path, frames, matte="chroma").mask[:, :90, :140].any()


def test_a_clip_longer_than_a_stretch_and_without_a_face_gets_every_matte():
    take = drawn()
    order = np.resize(np.r_[0:20, 19:-1:-1], 101)
    frames = take.frames[order]
    nobody = Silhouettes(None, None)
    masks = np.stack(list(person_masks(frames, [], motion_of(frames), PersonNetwork(read_model(SELFIE)), nobody)))
    assert masks.shape == take.alpha[order].shape
    assert masks[take.alpha[order] == 255].mean() > 245 / 255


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
    inside = take.alpha[8] == 255
    rim = (take.alpha[8] > 100) & (take.alpha[8] < 200)
    assert difference(clean[inside], signer[inside]) < 1
    assert np.ptp(clean[rim], axis=1).mean() < np.ptp(frame[rim], axis=1).mean() / 3


def test_chroma_finds_no_backdrop_in_a_grey_room():
    assert chroma.backdrop_colour([np.full((90, 120, 3), (150, 148, 140), np.uint8)]) is None


def test_the_published_blend_truncates_and_ours_rounds():
    rng = np.random.default_rng(0)
    frame, scene = rng.integers(0, 256, (2, 9, 7, 3), np.uint8)
    matte = rng.integers(0, 256, (9, 7), np.uint8)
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
