import os
import signal
from pathlib import Path

import cv2
import hypothesis
import pytest
from builders import made_once

import signreel
from signreel.vision.flow.stream import load_kernels
from signreel.weights import ALL_MODELS, read_model

# Left alone, cloud libraries look for a metadata server and Hugging Face for its hub. Tests use only loopback.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_OFFLINE="1", NO_GCE_CHECK="true")

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cv2.setNumThreads(1)  # as in a worker


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def cached_model():
    """Fetch the models now, or the first test to need them would print that they are being fetched."""
    for model in ALL_MODELS:
        read_model(model)


@pytest.fixture(scope="session", autouse=True)
def compiled_kernels(tmp_path_factory):
    """Fill Numba's cache now, or in a fresh clone each worker of the first tests would compile flow for itself."""
    made_once(tmp_path_factory, "kernels", lambda _: load_kernels())


@pytest.fixture(scope="session")
def data():
    """The folder of real footage."""
    folder = os.environ.get("SIGNREEL_TEST_DATA")
    if not folder:
        pytest.skip("SIGNREEL_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A finished demo, which tests must not change."""
    return made_once(tmp_path_factory, "demo", lambda out: signreel.demo(out, clips=12))


def pytest_ignore_collect(collection_path, config):
    """Leave out the tests of training, which import torch at their top, since `make test` runs without it."""
    if collection_path.name == "training" and config.getoption("markexpr").startswith("not stack"):
        return True
    return None  # which leaves the choice to pytest
