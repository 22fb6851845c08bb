import os
import re

import cv2
import numba
import numpy as np
import pytest
from builders import run_python, shifted, texture
from flow import opencv_flow
from hypothesis import given
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features

import signreel
from signreel.media.video import VideoReader
from signreel.vision.flow.farneback import MARGIN_ROWS, TERMS, Workspace, expand, refine
from signreel.vision.flow.pyramid import shrink, stretch
from signreel.vision.lanes import LANES


def error_against_opencv(grey):
    return np.linalg.norm(signreel.optical_flow(grey) - opencv_flow(grey), axis=-1).mean()


def test_recovers_a_known_shift():
    image = texture(120, 160)
    flow = signreel.optical_flow(np.stack([image, shifted(image, 3, -1.5)]))
    assert (flow.shape, flow.dtype) == ((1, 120, 160, 2), np.float32)
    np.testing.assert_allclose(np.median(flow[0], axis=(0, 1)), (3, -1.5), atol=0.05)


@given(height=st.integers(10, 300), width=st.integers(10, 300), dx=st.floats(-6, 6), dy=st.floats(-6, 6))
def test_equals_opencv_at_any_size(height, width, dx, dy):
    image = texture(height, width)
    assert error_against_opencv(np.stack([image, shifted(image, dx, dy), shifted(image, dy, dx)])) < 0.01


def test_equals_opencv_on_real_signing(data):
    frames = list(VideoReader(str(data / "signers/walk.mkv")).read())[20:40]
    assert error_against_opencv(np.stack([frame.grey((320, 240)) for frame in frames])) < 1e-4


def test_equals_opencv_on_hard_edges_without_noise():
    grey = np.full((6, 240, 320), 250, np.uint8)
    for index, frame in enumerate(grey):
        cv2.line(frame, (index, 0), (240 + index, 240), 0, 9)
        cv2.rectangle(frame, (200 + 2 * index, 20), (260 + 2 * index, 200), 10, -1)
    assert error_against_opencv(grey) < 0.01


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 1), (3, 5), (64, 80)])
@pytest.mark.parametrize("level", [0, 255])
def test_flat_frames_have_no_flow(size, level):
    np.testing.assert_allclose(signreel.optical_flow(np.full((3, *size), level, np.uint8)), 0, atol=1e-5)


def test_unrelated_frames_give_finite_flow():
    noise = np.random.default_rng(0).integers(0, 2, (4, 70, 90), np.uint8) * np.uint8(255)
    assert np.isfinite(signreel.optical_flow(noise)).all()


def test_one_frame_has_no_pairs():
    assert signreel.optical_flow(np.zeros((1, 8, 9), np.uint8)).shape == (0, 8, 9, 2)


def test_a_strided_view_gives_the_same_flow():
    grey = np.stack([shifted(texture(80, 160), dx, 0) for dx in range(3)])[:, ::-1, ::2]
    np.testing.assert_array_equal(signreel.optical_flow(grey), signreel.optical_flow(grey.copy()))


@pytest.mark.parametrize(
    "wrong", [np.zeros((2, 8, 8, 3), np.uint8), np.zeros((2, 8, 8)), np.zeros((0, 8, 8), np.uint8)]
)
def test_wrong_input_is_named(wrong):
    with pytest.raises(ValueError, match=r"needs \(T, H, W\) uint8"):
        signreel.optical_flow(wrong)


def test_equals_opencv_where_neighbours_move_far_and_apart():
    image = texture(120, 160)
    torn = np.hstack([shifted(image, 9, -4)[:, :83], shifted(image, -7, 6)[:, 83:]])
    assert error_against_opencv(np.stack([image, torn, image])) < 1e-3


@pytest.mark.parametrize("height", [8, 40])  # at 8, the last window holds every row
@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30, 1e9, 47, -47, 6.9, -7])
def test_no_flow_sends_a_load_outside_the_fit(wild, height):
    guarded = np.full((100 + height + 2 * MARGIN_ROWS + 100, TERMS, 48), np.nan, np.float32)
    planes = guarded[100:-100]
    planes[:] = 0
    flow, room = np.full((2, height, 48), wild, np.float32), Workspace.of(height, 48, 48)
    refine(planes, planes, flow, room, 1)
    assert np.isfinite(room.columns[:3]).all()  # those that come from the fits alone


def cache_hits_in_a_new_process(folder, **env):
    grey = np.stack([texture(70, 90), shifted(texture(70, 90), 1, 2)])
    np.save(folder / "grey.npy", grey)
    code = (
        "import numpy, signreel; numpy.save('flow.npy', signreel.optical_flow(numpy.load('grey.npy')));"
        "from signreel.vision.flow.farneback import expand, refine;"
        "print(len(expand.stats.cache_hits) + len(refine.stats.cache_hits))"
    )
    hits = int(run_python(code, cwd=folder, env={**os.environ, **env}))
    np.testing.assert_allclose(np.load(folder / "flow.npy"), opencv_flow(grey), atol=0.01)
    return hits


def test_a_shared_cache_serves_each_cpu_only_its_own_code(tmp_path):
    here, baseline = {}, {"NUMBA_CPU_NAME": "generic"}
    hits = [
        cache_hits_in_a_new_process(tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **cpu)
        for cpu in (here, baseline, baseline, here)
    ]
    assert hits == [0, 0, 2, 2]


def test_eight_lanes_give_the_same_bits_as_this_cpus(tmp_path):
    """Or a list of scenes would replay to other pixels on a machine without AVX-512."""
    cache_hits_in_a_new_process(tmp_path)
    here, features = np.load(tmp_path / "flow.npy"), get_host_cpu_features().replace("+avx512", "-avx512")
    cache_hits_in_a_new_process(tmp_path, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_FEATURES=features)
    np.testing.assert_array_equal(np.load(tmp_path / "flow.npy"), here)


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert cache_hits_in_a_new_process(tmp_path, **nowhere) == 0


@pytest.mark.parametrize("kernel", [expand, refine, shrink, stretch], ids=lambda kernel: kernel.__name__)
def test_all_arithmetic_on_pixels_is_in_vectors(kernel):
    signreel.optical_flow(np.zeros((2, 64, 64), np.uint8))
    uncached = numba.njit(kernel.signatures[:1], error_model="numpy")(kernel.py_func)
    (code,) = uncached.inspect_llvm().values()
    operands = re.findall(r"= f(?:add|sub|mul|div) (?:contract )?(<\d+ x float>|float|double)", code)
    assert set(operands) == {f"<{LANES} x float>"}
