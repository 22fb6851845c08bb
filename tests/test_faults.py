import errno
import io
import os
import resource
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from builders import graph_for, moving_patch, rows_of, run_cli, run_python, wait_for, write_corpus, write_video

import signreel
from signreel import storage
from signreel.datasets.corpus import read_corpus
from signreel.errors import SignreelError
from signreel.media.video import VideoReader
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.weights import read_model

SMALL = {"view": "whole", "size": 200, "keep": "frames"}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = [{"path": f"{number}.mp4", "frames": 40} for number in range(40)]
    return write_corpus(tmp_path_factory.mktemp("corpus"), rows)


@pytest.fixture(scope="module")
def unbroken(table, tmp_path_factory):
    """The set of a run that nothing disturbed."""
    out = tmp_path_factory.mktemp("unbroken")
    signreel.prepare(table, out, **SMALL)
    return out


@pytest.fixture
def running(table, tmp_path):
    """A run that has finished some of its shards."""
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    command = [
        sys.executable,
        "-m",
        "signreel",
        "prepare",
        table,
        tmp_path / "out",
        *flags,
        "--shard-clips=1",
        "--quiet",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_for(lambda: list(tmp_path.glob("out/.signreel/receipts/*.json")))
        yield process
        process.kill()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_leaves_no_child_and_is_taken_up(running, table, unbroken, tmp_path, how):
    children = psutil.Process(running.pid).children()
    (os.killpg if how == signal.SIGINT else os.kill)(running.pid, how)
    message = running.communicate(timeout=60)[1]
    wait_for(lambda: all(map(has_ended, children)))
    if how != signal.SIGKILL:
        assert (running.returncode, len(message.splitlines())) == (128 + how, 1)
    finished = len(list(tmp_path.glob("out/.signreel/receipts/*.json")))
    assert signreel.prepare(table, tmp_path / "out", shard_clips=1, **SMALL).kept_clips == finished
    assert rows_of(tmp_path / "out") == rows_of(unbroken)
    assert not list(tmp_path.glob("out/**/*.partial"))


STUCK = """
import _thread, os, threading, time, signreel
from signreel.transforms import pool, sharding

def stuck(*_):
    time.sleep(1)
    _thread.interrupt_main()  # like Ctrl-C on Windows, it wakes no thread that waits
    threading.Event().wait()

sharding.ShardJob.write = pool.ChildPool._run = stuck
try:
    {call}
except KeyboardInterrupt:
    print("stopped", flush=True)
    os._exit(0)
"""


@pytest.mark.parametrize(
    "call", ["signreel.prepare('a.mp4', 'out', view='whole', keep='frames')", "next(pool.ChildPool(None, 1).map([1]))"]
)
def test_ctrl_c_as_windows_gives_it_ends_a_wait(tmp_path, call):
    write_video(tmp_path / "a.mp4", moving_patch(2))
    assert run_python(STUCK.format(call=call), cwd=tmp_path, timeout=60) == "stopped\n"


def test_a_killed_child_costs_nothing(running, unbroken, tmp_path):
    psutil.Process(running.pid).children()[0].kill()
    assert running.wait() == 0
    assert rows_of(tmp_path / "out") == rows_of(unbroken)


def test_a_second_run_on_the_same_out_is_refused(running, table, tmp_path):
    running.send_signal(signal.SIGSTOP)
    with pytest.raises(SignreelError, match="another run is writing"):
        signreel.prepare(table, tmp_path / "out", size=64, overwrite=True)
    running.send_signal(signal.SIGCONT)
    assert running.wait() == 0


def test_a_full_disk_stops_an_overwrite_and_leaves_the_old_set(demo, tmp_path):
    out = shutil.copytree(demo / "set", tmp_path / "out")
    run = run_cli(
        *("prepare", demo / "corpus/clips.csv", out, "--size", 200, "--overwrite", "--quiet"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert "File too large" in run.stderr
    assert signreel.verify(out).clips == 12
    assert signreel.load(out)[0].frames.shape[1] == 224


def test_media_that_goes_away_during_a_run_is_no_bad_clip(tmp_path):
    corpus = read_corpus(write_video(tmp_path / "a.mp4", moving_patch(2)))
    (tmp_path / "a.mp4").unlink()
    with pytest.raises(SignreelError, match="went away during the run"):
        Worker(graph_for(corpus.root), read_model)([ClipRequest(corpus.clips[0])])


@pytest.mark.parametrize("good_share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_a_failing_disk_is_neither_a_reject_nor_a_truncation(tmp_path, monkeypatch, name, good_share):
    content = write_video(tmp_path / name, list(moving_patch(50)) * 8, options={"crf": "1", "g": "2"}).read_bytes()

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > good_share * len(content):
                raise OSError(errno.EIO, "Input/output error")
            return super().read(min(size, 4096))

    monkeypatch.setattr(storage, "open_file", lambda location: Failing(content))
    with pytest.raises(OSError, match="Input/output error"):
        list(VideoReader(name).read())


def test_a_pipe_with_a_videos_name_is_not_waited_on(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(2))
    os.mkfifo(tmp_path / "source/b.mp4")
    assert signreel.prepare(tmp_path / "source", tmp_path / "out").counts.rejects == {"missing": 1}
