"""The recipe of docs/scale.md against a real Slurm, whose one node is this machine. This needs root."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from builders import free_port, rows_of, run_python, wait_for

import signreel

pytestmark = pytest.mark.cluster

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes={host} Default=YES
"""

# Twelve clips take longer than a worker's one minute, which is the shortest limit that Slurm has.
SCRIPT = """
import os
import time

import psutil
from dask_jobqueue import SLURMCluster

import signreel
from signreel import machine

class Limits(signreel.Stage):
    writes = [signreel.Column(name, "int64") for name in ("job", "cores", "memory", "siblings")]

    def process(self, clip):
        time.sleep(8)
        return dict(
            job=int(os.environ["SLURM_JOB_ID"]),
            cores=machine.available_cores(),
            memory=machine.memory_per_core(),
            siblings=len(psutil.Process().parent().children()),
        )

local = dict(scheduler_options=dict(host="127.0.0.1", dashboard_address=None), worker_extra_args=["--no-dashboard"])
no_cache = dict(job_script_prologue=["export XDG_CACHE_HOME=$PWD/cache"])
with SLURMCluster(cores=1, processes=1, memory="2GB", walltime="00:01:00", **local, **no_cache) as cluster:
    cluster.adapt(minimum_jobs=1, maximum_jobs=1)
    flags = ["--runner", "dask", "--dask_client_address", cluster.scheduler_address]
    signreel.prepare("{source}", "out", stages=[Limits()], shard_clips=1, beam_args=flags)
"""


@contextmanager
def daemon(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("slurm")
    host = socket.gethostname().partition(".")[0]
    ports = {"controller_port": free_port(), "node_port": free_port()}
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder, **ports))
    (folder / "munge.key-file").write_bytes(os.urandom(128))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    munge_files = [f"--{name}={folder}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")]
    with ExitStack() as daemons:
        daemons.enter_context(daemon("munged", "--foreground", "--force", *munge_files))
        wait_for((folder / "munge.socket").exists)
        daemons.enter_context(daemon("slurmctld", "-D"))
        daemons.enter_context(daemon("slurmd", "-D"))
        wait_for(lambda: printed_by("sinfo", "--noheader", "--format=%t") == "idle", 60)
        yield folder
        printed_by("scancel", "--partition=main")
        wait_for(lambda: not printed_by("squeue", "--noheader"))


def test_a_run_outlasts_its_workers_time_limit_and_they_keep_to_their_share(slurm, demo, tmp_path):
    run_python(SCRIPT.format(source=demo / "corpus/clips.csv"), cwd=tmp_path, timeout=600)
    assert "JobState=TIMEOUT" in (slurm / "jobs.txt").read_text()
    assert rows_of(tmp_path / "out") == rows_of(demo / "set")
    clips = signreel.load(tmp_path / "out")
    assert len({clip["job"] for clip in clips}) > 1
    assert {(clip["cores"], clip["siblings"]) for clip in clips} == {(1, 1)}
    assert all(10**9 < clip["memory"] < 2 * 10**9 for clip in clips)
    assert not list(tmp_path.glob("cache/**/*.*"))  # the launcher brought the face model
