import fsspec
import pytest
from builders import free_port, serving

import signreel


def _reach(patch, protocols, **options):
    """In this process, and through fsspec's variables in those that it starts."""
    for protocol in protocols:
        patch.setitem(fsspec.config.conf, protocol, options)
        for name, value in options.items():
            patch.setenv(f"FSSPEC_{protocol}_{name}".upper(), value)


@pytest.fixture(scope="session")
def s3():
    port = free_port()
    with pytest.MonkeyPatch.context() as patch, serving("moto_server", "-H", "127.0.0.1", "-p", port, port=port):
        _reach(patch, ["s3"], endpoint_url=f"http://127.0.0.1:{port}", key="testing", secret="testing")
        fsspec.filesystem("s3").mkdir("bucket")
        yield "s3://bucket"


@pytest.fixture(scope="session")
def gs():
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--in-memory", "--default-bucket", "bucket"]
    with pytest.MonkeyPatch.context() as patch, serving("gcp-storage-emulator", "start", *options, port=port):
        _reach(patch, ["gs", "gcs"], endpoint_url=f"http://127.0.0.1:{port}", token="anon", project="test")
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        yield "gs://bucket"


@pytest.fixture(scope="session")
def swapped_set(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("swapped")
    signreel.scenes(demo / "corpus", out, backgrounds=demo / "scenes", split="train", limit=1)
    return out / "variant-1"
