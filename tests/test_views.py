import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signreel.settings import PRESETS
from signreel.vision.cutting import crop
from signreel.vision.published import face_scale_view, face_view, whole_view
from signreel.vision.views import View, crop_maps, resize

RELEASED = PRESETS["released"]
VGA = (640, 480)


def test_face_view_is_three_or_four_times_the_box():
    face = (300, 100, 360, 160)
    assert face_view(face, VGA, 224, 3) == View((240, 40, 420, 220), (240, 40, 420, 220), (224, 224))
    assert face_view(face, VGA, 224, RELEASED.face_region).box == (210, 10, 450, 250)


def test_face_view_pads_its_short_side_and_the_outside_with_black():
    view = face_view((300, 20, 340, 80), VGA, 180, 3)
    assert (view.box, view.content) == ((230, -40, 410, 140), (260, 0, 380, 140))
    expected = np.zeros((180, 180))
    expected[40:, 30:150] = 1
    np.testing.assert_array_equal(crop(np.ones((480, 640, 3), np.uint8), view)[..., 0], expected)
    np.testing.assert_array_equal(crop_maps([np.ones((120, 160), np.float32)], VGA, view)[0], expected)


@pytest.mark.parametrize(
    ("frame", "paper", "released"),
    [(VGA, (224, 168), (288, 224)), ((210, 260), (181, 224), (224, 256)), ((100, 100), (224, 224), (256, 256))],
)
def test_whole_view(frame, paper, released):
    assert whole_view(frame, 224, None).size == paper
    assert whole_view(frame, 224, RELEASED.side_multiple) == View((0, 0, *frame), (0, 0, *frame), released)


def test_face_scale_brings_the_face_to_36_pixels_within_the_area_limit():
    assert face_scale_view((0, 0, 144, 120), VGA, 224, None).size == (160, 120)
    assert face_scale_view((0, 0, 40, 40), VGA, 224, None).size == (258, 193)


def test_released_face_scale_pads_right_and_below_to_a_multiple_of_32():
    view = face_scale_view((0, 0, 128, 128), VGA, 224, RELEASED.side_multiple)
    assert view == View((0, 0, 683, 569), (0, 0, 640, 480), (192, 160))


@given(x=st.integers(-700, 700), y=st.integers(-600, 600), side=st.integers(80, 900))
def test_prior_and_frames_cover_the_same_region(x, y, side):
    view = View.of((x, y, x + side, y + side), (56, 56), VGA)
    ramp = np.add.outer(np.linspace(10, 100, 480), np.linspace(10, 150, 640)).astype(np.float32)
    frame = crop(np.repeat(ramp.round().astype(np.uint8)[..., None], 3, axis=-1), view)[..., 0]
    prior = crop_maps([ramp.reshape(120, 4, 160, 4).mean(axis=(1, 3))], VGA, view)[0]
    # Cells that the frame's edge cuts through are blended in one and not in the other.
    assert np.mean(np.abs(prior - frame) < 1.5) > 0.92


@given(
    size=st.tuples(st.integers(1, 400), st.integers(1, 400)), wanted=st.tuples(st.integers(1, 99), st.integers(1, 99))
)
def test_a_crop_is_resized_as_opencv_would(size, wanted):
    image = np.random.default_rng(0).integers(0, 256, (size[1] + 2, size[0] + 3, 3), np.uint8)
    view = View.of((3, 2, size[0] + 3, size[1] + 2), wanted, image.shape[1::-1])
    assert np.abs(crop(image, view).astype(int) - resize(image[2:, 3:], wanted)).max() <= 1
