import json
import os

import cv2
import numpy as np
import pytest
from builders import run_python, shifted, texture
from flow import opencv_flow
from hypothesis import given
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features

import signreel
from signreel.media.video import VideoReader
from signreel.vision.flow.farneback import MARGIN_ROWS, TERMS, Area, Workspace, refine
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
    flow = np.full((2, height, 48), wild, np.float32)
    workspace = Workspace.of(height, 48, 48)
    refine(planes, planes, flow, Area(0, 0, workspace.width, flow.shape[1]), workspace, 1)
    assert np.isfinite(workspace.columns[:3]).all()  # those that come from the fits alone


GREY = np.stack([texture(70, 90), shifted(texture(70, 90), 1, 2)])
GENERIC_CPU = {"NUMBA_CPU_NAME": "generic"}

RUN_FLOW = """
import numpy, signreel
numpy.save("flow.npy", signreel.optical_flow(numpy.load("grey.npy")))
"""
DESCRIBE_KERNELS = r"""
import json, re
from signreel.vision.flow.farneback import expand, refine
from signreel.vision.flow.pyramid import shrink, stretch

kernels = {}
for kernel in expand, refine, shrink, stretch:
    code = "".join(kernel.inspect_llvm().values())
    operands = re.findall(r"= f(?:add|sub|mul|div) (?:contract )?(<\d+ x float>|float|double)", code)
    kernels[kernel.__name__] = {"cache_hits": len(kernel.stats.cache_hits), "operands": sorted(set(operands))}
print(json.dumps(kernels))
"""
# This kernel compiles far sooner than the others, and its code depends on the CPU as theirs does.
RUN_ONE_KERNEL = """
import numpy
from signreel.vision.flow.pyramid import interleave

planes = numpy.arange(64, dtype=numpy.float32).reshape(2, 1, 32)
pairs = numpy.zeros((1, 32, 2), numpy.float32)
interleave(planes, pairs)
assert (pairs == planes.transpose(1, 2, 0)).all()
print(len(interleave.stats.cache_hits))
"""


def flow_in_a_new_process(folder, env, then=""):
    np.save(folder / "grey.npy", GREY)
    printed = run_python(RUN_FLOW + then, cwd=folder, env=os.environ | env)
    return np.load(folder / "flow.npy"), printed


@pytest.fixture(scope="module")
def uncached(tmp_path_factory):
    """Flow and its kernels, compiled for the plainest CPU by a process that has nowhere to keep them."""
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    flow, printed = flow_in_a_new_process(tmp_path_factory.mktemp("uncached"), nowhere | GENERIC_CPU, DESCRIBE_KERNELS)
    return flow, json.loads(printed)


def test_it_runs_on_any_cpu_where_no_cache_can_be_written(uncached):
    flow, kernels = uncached
    np.testing.assert_allclose(flow, opencv_flow(GREY), atol=0.01)
    assert not any(kernel["cache_hits"] for kernel in kernels.values())


@pytest.mark.parametrize("kernel", ["expand", "refine", "shrink", "stretch"])
def test_all_arithmetic_on_pixels_is_in_vectors(uncached, kernel):
    _, kernels = uncached
    assert kernels[kernel]["operands"] == ["<8 x float>"]


def test_a_shared_cache_serves_each_cpu_only_its_own_code(tmp_path):
    this_cpu = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    generic_cpu = this_cpu | GENERIC_CPU
    hits = [int(run_python(RUN_ONE_KERNEL, env=env)) for env in (this_cpu, generic_cpu, generic_cpu, this_cpu)]
    assert hits == [0, 0, 1, 1]


def test_eight_lanes_give_the_same_bits_as_this_cpus(tmp_path):
    """Or a list of scenes would replay to other pixels on a machine without AVX-512."""
    env = {}
    if LANES > 8:  # otherwise the usual cache already has the kernels of eight lanes
        features = get_host_cpu_features().replace("+avx512", "-avx512")
        env = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_FEATURES": features}
    flow, _ = flow_in_a_new_process(tmp_path, env)
    np.testing.assert_array_equal(flow, signreel.optical_flow(GREY))
    np.testing.assert_allclose(flow, opencv_flow(GREY), atol=0.01)
