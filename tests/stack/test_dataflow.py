"""The job is built, and never submitted."""

import pytest
from builders import moving_patch, write_video

from signreel import storage
from signreel.cli.main import main

pytestmark = pytest.mark.stack

FLAGS = [
    *("--runner", "DataflowRunner", "--project", "my-project", "--region", "europe-west4", "--no_auth"),
    *("--temp_location", "gs://bucket/temp", "--staging_location", "gs://bucket/staging"),
    *("--sdk_location", "container", "--dry_run", "true", "--quiet"),
]


@pytest.fixture(autouse=True)
def no_search_for_credentials(monkeypatch):
    """Beam makes one even with --no_auth."""
    monkeypatch.setattr("apache_beam.internal.gcp.auth._Credentials._credentials_init", True)


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.mp4", moving_patch(2))


def test_the_job_graph_builds(gs, video, monkeypatch, capsys):
    from apache_beam.runners.dataflow import DataflowRunner

    results = []
    run_pipeline = DataflowRunner.run_pipeline
    monkeypatch.setattr(DataflowRunner, "run_pipeline", lambda *args: results.append(run_pipeline(*args)) or results[0])
    storage.write_bytes(f"{gs}/flow/source/a.mp4", video.read_bytes())
    assert (
        main(
            ["prepare", f"{gs}/flow/source", f"{gs}/flow/out", "--keep", "landmarks", *FLAGS, "--max_num_workers", "7"]
        )
        == 0
    )
    assert "did not submit" in capsys.readouterr().out
    job = results[0].job
    assert "WriteShards" in [each.unique_name for each in job.proto_pipeline.components.transforms.values()]
    assert job.proto_pipeline.ByteSize() < 200_000  # Dataflow takes 10 MB, and these models are 19
    assert job.options.get_all_options()["max_num_workers"] == 7
    assert storage.find(f"{gs}/flow/out/manifest.json") is None


@pytest.mark.parametrize(
    ("source", "out", "flags", "message"),
    [
        ("{video}", "{gs}/x", FLAGS, "a.mp4 is on this machine"),
        ("{gs}/table.csv", "{gs}/x", FLAGS, "a.mp4 is on this machine"),
        ("{gs}/a.mp4", "{video}-out", FLAGS, "OUT"),
        ("{gs}/a.mp4", "{gs}/x", [*FLAGS, "--max_num_worker", "7"], "knows --max_num_worker"),
    ],
)
def test_a_job_that_could_not_work_is_refused(gs, video, capsys, source, out, flags, message):
    storage.write_bytes(f"{gs}/a.mp4", video.read_bytes())
    storage.write_bytes(f"{gs}/table.csv", f"path\n{video}\n".encode())
    assert main(["prepare", *(path.format(gs=gs, video=video) for path in (source, out)), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert storage.entries(f"{gs}/x") == []
