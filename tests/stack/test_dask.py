import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
from builders import free_port, rows_of, run_cli, run_python, serving, wait_for

import signreel

pytestmark = pytest.mark.stack


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    port = free_port()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        stack.enter_context(serving("dask", "scheduler", "--port", port, *local, port=port, cwd=tmp_path))
        worker = ["dask", "worker", address, "--nthreads", 1, "--no-nanny", *local]
        workers = [stack.enter_context(serving(*worker, cwd=tmp_path)) for _ in range(2)]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, [psutil.Process(each.pid) for each in workers]


def prepare_on(address, demo, out):
    options = ["--shard-clips", 1, "--runner", "dask", "--dask_client_address", address]
    return run_cli("prepare", demo / "corpus/clips.csv", out, *options, timeout=600)


def test_both_workers_work_and_the_rows_are_the_local_ones(cluster, demo, tmp_path):
    address, workers = cluster
    run = prepare_on(address, demo, tmp_path / "out")
    assert (run.returncode, "12/12" in run.stderr) == (0, True), run.stderr
    for worker in workers:  # which starts its child only when it is given a job
        assert sum("signreel.transforms.child" in child.cmdline() for child in worker.children()) == 1
    assert rows_of(tmp_path / "out") == rows_of(demo / "set")


def test_a_worker_killed_mid_run_changes_nothing(cluster, demo, tmp_path):
    address, workers = cluster
    with ThreadPoolExecutor() as background:
        run = background.submit(prepare_on, address, demo, tmp_path / "out")
        wait_for(lambda: workers[0].children() and list(tmp_path.glob("out/.signreel/receipts/*.json")))
        workers[0].kill()
        assert len(list(tmp_path.glob("out/.signreel/receipts/*.json"))) < 12
        assert run.result().returncode == 0, run.result().stderr
    assert rows_of(tmp_path / "out") == rows_of(demo / "set")
    assert len(list(tmp_path.glob("out/data/*"))) == 12


def test_an_audit_measures_and_compares_on_the_workers(cluster, demo, tmp_path):
    address, workers = cluster
    shutil.copytree(demo / "set", tmp_path / "set")
    signreel.prepare(demo / "corpus/clips.csv", tmp_path / "whole", view="whole", keep="frames", split="dev")
    run = run_cli("audit", "set", "whole", "--json", "--runner", "dask", "--dask_client_address", address, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    ids = signreel.load(tmp_path / "whole").ids
    assert json.loads(run.stdout)["duplicates"] == [[f"set/{clip_id}", f"whole/{clip_id}"] for clip_id in ids]
    assert any(worker.children() for worker in workers)


def test_segment_watches_on_the_workers(cluster, data, tmp_path):
    address, workers = cluster
    video = data / "signers/again.mkv"
    run = run_cli("segment", video, "there.csv", "--runner", "dask", "--dask_client_address", address, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert signreel.segment(video, tmp_path / "here.csv").rows == 1
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert any(worker.children() for worker in workers)


def test_a_scheduler_that_is_not_there_gets_one_line(demo, tmp_path):
    options = ["--runner", "dask", "--dask_client_address", f"127.0.0.1:{free_port()}", "--dask_connection_timeout", 2]
    run = run_cli("prepare", demo / "corpus", tmp_path / "out", "--quiet", *options)
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1), run.stderr


def test_a_stage_from_a_script_runs_on_the_workers_and_a_relabel_copies_there(cluster, demo, tmp_path):
    code = f"""
import signreel

class Last(signreel.Stage):
    writes = [signreel.Column("last", "float64")]

    def process(self, clip):
        return {{"last": clip.times[-1]}}

flags = ["--runner", "dask", "--dask_client_address", "{cluster[0]}"]
for labels in (None, "none"):
    made = signreel.prepare("{demo}/corpus/dev", "out", keep="frames", stages=[Last()], labels=labels, beam_args=flags)
print(made.kept_clips, all((clip["last"], clip.label) == (clip.times[-1], "") for clip in signreel.load("out")))
"""
    assert run_python(code, cwd=tmp_path, timeout=600) == "2 True\n"
