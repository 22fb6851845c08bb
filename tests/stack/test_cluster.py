"""Three Dask workers on hosts of their own, which share no folder and reach all data through a real S3 server."""

import signal
from contextlib import ExitStack
from dataclasses import dataclass

import fsspec
import pytest
from builders import free_port, reach, run_cli, serving, upload, wait_for
from hosts import Host, Network
from launching import CLIPS, failure_of, launch, launched, receipts_in, shard_hashes, wait_until_midway
from seaweed import BUCKET, Store

import signreel
from signreel import storage

SOURCE = f"{BUCKET}/corpus/clips.csv"


@dataclass
class Cluster:
    hosts: list[Host]
    flags: list[str]

    def run(self, *arguments, **options):
        done = run_cli(*arguments, *self.flags, timeout=600, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_until_all_work(self, out):
        wait_for(lambda: all(host.has_worked() for host in self.hosts))
        wait_until_midway(out)


@pytest.fixture(scope="module")
def network(demo, tmp_path_factory):
    with (
        Network() as network,
        Store(tmp_path_factory.mktemp("store"), network.address) as store,
        pytest.MonkeyPatch.context() as patch,
    ):
        reach(patch, ["s3"], **store.options)
        upload(demo / "corpus", f"{BUCKET}/corpus")
        yield network


@pytest.fixture(scope="module")
def local(network):
    """The set that the script makes without a cluster."""
    return launch(SOURCE, f"{BUCKET}/local")


@pytest.fixture
def cluster(network, local, tmp_path_factory, tmp_path):
    from distributed import Client

    port = free_port()
    address = f"tcp://{network.address}:{port}"
    no_dashboard = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        scheduler = ["dask", "scheduler", "--host", network.address, "--port", port, *no_dashboard]
        stack.enter_context(serving(*scheduler, cwd=tmp_path))
        hosts = [stack.enter_context(Host(network, number, tmp_path_factory.getbasetemp())) for number in range(3)]
        for host in hosts:
            host.start("dask", "worker", address, "--host", host.address, "--nthreads", 1, *no_dashboard)
        with Client(address, timeout=120) as client:
            client.wait_for_workers(3, timeout=120)
        yield Cluster(hosts, ["--runner", "dask", "--dask_client_address", address])


def times_written(out):
    files = fsspec.filesystem("s3", use_listings_cache=False).ls(f"{out}/data", detail=True)
    return {file["name"]: file["LastModified"] for file in files}


def files_below(folder):
    return {"/".join((*names, file.name)): file.stamp for names, files in storage.walk(folder) for file in files}


@pytest.mark.stack
@pytest.mark.cluster
def test_a_script_s_stage_gives_the_bytes_of_a_local_run(cluster, local):
    out = launch(SOURCE, f"{BUCKET}/whole", *cluster.flags)
    assert sum(host.has_worked() for host in cluster.hosts) == 3
    assert shard_hashes(out) == shard_hashes(local)
    assert len(shard_hashes(out)) == CLIPS


@pytest.mark.cluster
def test_the_other_commands_give_the_bytes_of_local_runs(cluster, local, demo, data, tmp_path):
    scenes = upload(demo / "scenes", f"{BUCKET}/scenes")
    storage.write_bytes(f"{BUCKET}/talks/again.mkv", (data / "signers/again.mkv").read_bytes())
    printed = {}
    for place, flags in (("here", []), ("there", cluster.flags)):
        run = Cluster([], flags).run
        folder = f"{BUCKET}/{place}"
        run("segment", f"{BUCKET}/talks", f"{folder}/spans.csv")
        run("scenes", SOURCE, f"{folder}/scenes", "--backgrounds", scenes, "--split", "dev")
        run("curate", local, f"{folder}/dev", "--where", "split = 'dev'", "--shard-clips", 1)
        run("export", local, f"{folder}/export", "--format", "webdataset")
        printed[place] = run("audit", local, f"{folder}/dev", "--json").replace(f"/{place}/", "/")

    assert printed["there"] == printed["here"]
    here, there = (files_below(f"{BUCKET}/{place}") for place in ("here", "there"))
    made = [name for name in here if name.endswith((".parquet", ".tar", "spans.csv")) and ".signreel" not in name]
    assert {name.split("/")[0] for name in made} == {"spans.csv", "scenes", "dev", "export"}
    assert {name: there.get(name) for name in made} == {name: here[name] for name in made}  # a stamp has the MD5


@pytest.mark.cluster
def test_a_host_that_dies_changes_nothing(cluster, local):
    out = f"{BUCKET}/dead-host"
    with launched(SOURCE, out, *cluster.flags) as run:
        cluster.wait_until_all_work(out)
        cluster.hosts[0].kill()
        assert not failure_of(run)
    assert shard_hashes(out) == shard_hashes(local)


@pytest.mark.cluster
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_host_that_returns_after_its_job_was_done_elsewhere_changes_nothing(cluster, local, is_frozen):
    out = f"{BUCKET}/returning-{is_frozen}"
    host = cluster.hosts[0]
    with launched(SOURCE, out, *cluster.flags) as run:
        cluster.wait_until_all_work(out)
        with host.cut_off():
            if is_frozen:  # so that it has not given up its job by the time that it returns
                host.signal(signal.SIGSTOP)
            assert not failure_of(run)
            committed = files_below(out)
    host.signal(signal.SIGCONT)
    wait_for(lambda: not host.has_worked())
    assert shard_hashes(out) == shard_hashes(local)
    assert {name: stamp for name, stamp in files_below(out).items() if name in committed} == committed
    assert signreel.verify(out).clips == CLIPS


@pytest.mark.cluster
def test_a_killed_launcher_is_taken_up_where_it_was(cluster, local):
    out = f"{BUCKET}/dead-launcher"
    with launched(SOURCE, out, *cluster.flags):
        wait_until_midway(out, receipts=3)
    finished = receipts_in(out)
    assert finished < CLIPS
    written = times_written(out)
    launch(SOURCE, out, *cluster.flags)
    assert sum(written.get(name) == time for name, time in times_written(out).items()) >= finished
    assert shard_hashes(out) == shard_hashes(local)
