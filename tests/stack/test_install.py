"""signreel runs from an installation outside the checkout, with nothing cached."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import apache_beam as beam
import cloudpickle
import pytest
from apache_beam.internal import pickler
from builders import graph_for

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.options import SourceOptions
from signreel.sets.shards import read_rows
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import WorkerFactory
from signreel.transforms.engine import carry_out_saved, run_job
from signreel.transforms.pool import SharedPool
from signreel.transforms.sharding import ShardJob

pytestmark = pytest.mark.stack

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Snapshot"]):
        run("git", *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_demo_and_a_pickled_transform_run(repository, environment, tmp_path, route):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)
    requirement = next(tmp_path.glob("dist/*.whl")) if route == "wheel" else f"git+{repository.as_uri()}"
    run(environment / "pip", "uninstall", "--yes", "signreel")
    run(environment / "pip", "install", requirement)
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    assert "6 written of 6" in run(environment / "signreel", "demo", "out", "--clips", 6, cwd=tmp_path, env=env)
    assert (tmp_path / "out/set/report.html").read_text().count("<img") == 6
    if route == "wheel":
        assert_pickled_transform_runs(environment, tmp_path, env)
        run(environment / "pip", "install", f"{requirement}[tfds]")
        assert "tensorflow==" not in run(environment / "pip", "freeze").replace("_cpu", "")
        assert run(environment / "signreel", "export", "out/set", "records", cwd=tmp_path, env=env).startswith(
            "6 clips"
        )


def assert_pickled_transform_runs(environment, folder, env):
    """As on a worker that has only signreel: no checkout, no extras and no model of its own."""
    corpus, out = read_corpus(folder / "out/corpus", SourceOptions(split=["dev"])), str(folder / "remote")
    graph = graph_for(corpus.root)
    job = ShardJob([out], [[ClipRequest.of(graph, clip)] for clip in corpus.clips], graph.columns, graph.keys)
    shared = SharedPool(WorkerFactory(cloudpickle.dumps(graph), str(folder / "cache/signreel")))
    do_job = partial(run_job, carry_out=partial(carry_out_saved, kind=ShardJob, shared=shared))
    (folder / "transform.pickle").write_bytes(pickler.dumps(beam.Map(do_job)))
    code = (
        "import apache_beam as beam; from apache_beam.internal import pickler;"
        "pipeline = beam.Pipeline('FnApiRunner');"
        f"pipeline | beam.Create([{job.save()!r}]) | pickler.loads(open('transform.pickle', 'rb').read());"
        "pipeline.run().wait_until_finish()"
    )
    bare = {**env, "XDG_CACHE_HOME": str(folder / "empty"), "PIP_NO_INDEX": "1"}
    run(environment / "python", "-c", code, cwd=folder, env=bare)
    (row,) = read_rows(out, job.receipt_in(out).shard)
    assert [image["bytes"] for image in row["frames"]] == signreel.load(folder / "out/set", "dev")[0].encoded_frames
