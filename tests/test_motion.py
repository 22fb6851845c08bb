import numpy as np
import pytest
from builders import motion_of, moving_patch, shifted, texture
from flow import opencv_flow

from signreel.sets.kinds.motion import decode_motion, encode_motion
from signreel.vision.flow.changes import changed_areas
from signreel.vision.flow.stream import FlowStream, optical_flow
from signreel.vision.motion import SpeedMap


def maps_of(motion):
    return np.stack([motion.at(index) for index in range(len(motion.maps))])


@pytest.mark.parametrize("count", [2, 3, 4, 7])
def test_prior_is_the_magnitude_of_the_mean_of_three_flows(count):
    grey = np.stack([shifted(texture(60, 80), dx, 0) for dx in (0, 2, 0, 1, 4, 4, 3)[:count]])
    flows = opencv_flow(grey)
    expected = [np.linalg.norm(flows[max(t - 1, 0) : t + 2].mean(axis=0), axis=-1) for t in range(count)]
    np.testing.assert_allclose(maps_of(motion_of(grey, "plain")), expected, atol=0.03)


@pytest.mark.parametrize("count", [2, 3, 6])
def test_released_prior_is_scaled_per_frame_and_averaged_with_zeros_past_the_ends(count):
    grey = moving_patch(count)[..., 0]
    speeds = np.linalg.norm(opencv_flow(grey), axis=-1)
    scaled = np.pad([(each - each.min()) / np.ptp(each) for each in speeds], ((2, 1), (0, 0), (0, 0)))
    expected = (scaled[:-2] + scaled[1:-1] + scaled[2:]) / 3
    np.testing.assert_allclose(maps_of(motion_of(grey, "min-max")), expected, atol=0.01)


@pytest.mark.parametrize("kind", ["steadied", "plain", "min-max"])
@pytest.mark.parametrize("count", [1, 4])
def test_a_flat_or_single_frame_has_a_zero_prior(kind, count):
    maps = maps_of(motion_of(np.zeros((count, 48, 64), np.uint8), kind))
    np.testing.assert_array_equal(maps, np.zeros((count, 48, 64)))


def test_speed_is_in_original_pixels_whatever_the_working_size():
    large = np.kron(moving_patch(5)[..., 0], np.ones((1, 4, 4), np.uint8))
    motion = motion_of(large)
    assert motion.shape == (120, 160)
    assert np.median(motion.at(2)[46:58, 40:52]) == pytest.approx(8, rel=0.1)


def test_camera_shake_is_not_motion():
    scene = np.kron(moving_patch(12, step=4)[..., 0], np.ones((1, 2, 2), np.uint8))
    scene[:, 170:] = 90  # a bare wall, where subtracting the shake would create motion
    shake = np.random.default_rng(0).normal(0, 2.5, (12, 2))
    shaken = [shifted(frame, *offset) for frame, offset in zip(scene, shake, strict=True)]
    plain, steadied = (maps_of(motion_of(shaken, kind)).mean(axis=0) for kind in ("plain", "steadied"))
    background = np.s_[8:28, 10:150]
    wall = np.s_[100:115, 10:150]
    patch = np.s_[46:58, 50:80]
    assert plain[background].mean() > 0.8
    assert steadied[background].mean() < 0.05
    assert steadied[wall].mean() < 0.05
    assert steadied[patch].mean() > 1.5


def test_a_lone_hand_before_a_plain_backdrop_is_not_taken_for_the_camera():
    frames = np.full((6, 120, 160), 100, np.uint8)
    for index, frame in enumerate(frames):
        frame[35:85, 40 + 2 * index : 90 + 2 * index] = texture(50, 50)
    assert np.median(motion_of(frames).at(2)[45:75, 55:85]) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("as_video", [False, True])
def test_stored_motion_keeps_slow_movement_beside_fast(as_video):
    speeds = np.zeros((120, 160), np.float32)
    speeds[10:40, 10:40] = 40
    speeds[70:100, 100:130] = 0.5
    restored = next(decode_motion(encode_motion([SpeedMap.of(speeds)], [0], as_video=as_video))).speeds()
    assert restored[15:35, 15:35].mean() == pytest.approx(40, rel=0.03)
    assert restored[75:95, 105:125].mean() == pytest.approx(0.5, rel=0.1)
    assert restored[100:, :60].max() == 0


def with_moving_squares(corners, contrast=1.0):
    """Two frames of a still texture, in which squares of another move by two pixels."""
    frames = np.stack([texture(150, 250)] * 2)
    for step, frame in enumerate(frames):
        for x, y in corners:
            frame[y : y + 30, x + 2 * step : x + 2 * step + 30] = texture(30, 30, seed=1)
    return (frames * contrast).astype(np.uint8)


@pytest.mark.parametrize("contrast", [1, 0.1])
@pytest.mark.parametrize("corners", [[(100, 60)], [(0, 0), (217, 120)], [(40, 10), (50, 100)]])
def test_flow_is_computed_only_around_what_changes_and_is_the_same_there(corners, contrast):
    before, after = frames = with_moving_squares(corners, contrast)
    areas = changed_areas(before, after)
    assert sum((area.right - area.left) * (area.bottom - area.top) for area in areas) < 0.4 * before.size
    stream = FlowStream(*before.shape)
    stream.push(before)
    flow = np.moveaxis(stream.push(after, areas)[:, :, :250], 0, -1).copy()
    (whole,) = optical_flow(frames)
    for x, y in corners:
        square = np.s_[y : y + 30, x : x + 30]
        np.testing.assert_allclose(flow[square], whole[square], atol=0.05)
    for left, top, right, bottom in areas:
        flow[top:bottom, left:right] = 0
    assert not flow.any()


def test_a_cameras_noise_is_no_change():
    noise = np.random.default_rng(0).normal(0, 1.5, (2, 150, 250))
    assert changed_areas(*np.clip(texture(150, 250) + noise, 0, 255).astype(np.uint8)) == []
