import pytest
from builders import free_port, reach, serving
from seaweed import BUCKET, Store

import signreel


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Store(tmp_path_factory.mktemp("seaweed")) as store:
        reach(patch, ["s3"], **store.options)
        yield store


@pytest.fixture(scope="session")
def s3(seaweed):
    return BUCKET


@pytest.fixture(scope="session")
def gs():
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--in-memory", "--default-bucket", "bucket"]
    with pytest.MonkeyPatch.context() as patch, serving("gcp-storage-emulator", "start", *options, port=port):
        reach(patch, ["gs", "gcs"], endpoint_url=f"http://127.0.0.1:{port}", token="anon", project="test")
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield "gs://bucket"


@pytest.fixture(scope="session")
def swapped_set(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("swapped")
    signreel.scenes(demo / "corpus", out, backgrounds=demo / "scenes", split="train", limit=1)
    return out / "variant-1"
