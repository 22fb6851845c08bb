"""Children that are forked from the fork server must be as good as new processes."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pool_workers
import psutil
import pytest
from builders import has_ended, wait_for

from signreel.errors import Reason
from signreel.transforms import forking
from signreel.transforms import pool as pool_module
from signreel.transforms.pool import ChildPool

pytestmark = pytest.mark.skipif(not forking.CAN_FORK, reason="children are forked only on Linux")


def new_pool(**options):
    return closing(ChildPool(pool_workers.make, 1, **options))


def call_in(pool, function, *arguments):
    (result,) = pool.map([(function, *arguments)])
    return result


def in_new_child(function, *arguments):
    with new_pool() as pool:
        return call_in(pool, function, *arguments)


def server_pid():
    return in_new_child(os.getppid)


def test_each_pool_gets_new_children_of_one_server():
    first_parent, first = in_new_child(pool_workers.parent_and_own_pid)
    second_parent, second = in_new_child(pool_workers.parent_and_own_pid)
    assert first_parent == second_parent != os.getpid()
    assert first != second
    assert not psutil.pid_exists(first)


def test_a_child_sees_the_environment_and_the_working_directory_of_its_call(tmp_path, monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    assert in_new_child(os.getenv, "COLOUR") == "red"
    monkeypatch.delenv("COLOUR")
    monkeypatch.chdir(tmp_path)
    assert in_new_child(os.getenv, "COLOUR") is None
    assert in_new_child(os.getcwd) == str(tmp_path)


def test_a_child_imports_a_users_module_as_it_is_now(tmp_path, monkeypatch):
    server_pid()
    for folder, value in [("first", 1), ("first", 22), ("second", 333)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "edited.py").write_text(f"VALUE = {value}")
        monkeypatch.syspath_prepend(tmp_path / folder)
        assert in_new_child(pool_workers.value_in, "edited") == value


def test_children_draw_different_random_numbers():
    first = in_new_child(pool_workers.random_numbers)
    second = in_new_child(pool_workers.random_numbers)
    assert set(first).isdisjoint(second)


def test_a_variable_that_is_read_at_import_gets_a_new_server_and_older_children_go_on(monkeypatch):
    with new_pool() as older_pool:
        old_server = call_in(older_pool, os.getppid)
        monkeypatch.setenv("FSSPEC_MEMORY_COLOUR", "red")
        assert in_new_child(pool_workers.storage_settings)["memory"] == {"colour": "red"}
        assert call_in(older_pool, os.getppid) == old_server
    wait_for(lambda: not psutil.pid_exists(old_server))


def test_what_a_child_could_not_change_for_itself_makes_a_server_out_of_date():
    def fixed():
        return forking._fixed_at_start({"PYTHONPATH": ""})

    before = fixed()
    umask = os.umask(0o137)
    with_other_umask = fixed()
    os.umask(umask)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
    with_other_limit = fixed()
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert with_other_umask != before != with_other_limit
    assert fixed() == before


def test_the_exit_status_of_a_forked_child_is_known():
    child = pool_module.ChildProcess(pool_workers.make)
    with pytest.raises(pool_module.Died) as death:
        child.run((os._exit, 7))
    child.close()
    assert death.value.verdict.reason is Reason.CRASHED
    assert "exit status 7" in death.value.verdict.detail


def test_an_idle_child_that_was_killed_is_replaced_before_its_next_task():
    child = pool_module.ChildProcess(pool_workers.make)
    pid = child.run("pid")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid) and psutil.Process(pid).num_threads() == 1)
    assert child.run("pid") != pid
    child.stop()
    child.close()


def test_a_killed_server_costs_nothing():
    with new_pool() as pool:
        server, pid = call_in(pool, pool_workers.parent_and_own_pid)
        os.kill(server, signal.SIGKILL)
        wait_for(lambda: forking._server.has_ended)
        assert call_in(pool, os.getpid) == pid
    wait_for(lambda: has_ended(pid))
    assert server_pid() not in (server, os.getpid())


def test_a_stuck_server_is_ended_and_the_task_is_done_without_it(monkeypatch):
    server = server_pid()
    monkeypatch.setattr(forking, "_ANSWER_SECONDS", 0.1)
    os.kill(server, signal.SIGSTOP)
    with new_pool() as pool:
        with pool.starting(1):
            (child,) = pool._children
            wait_for(lambda: child._silent_seconds is not None)
            child.watch(1000, limit=1)
            child.watch(1000, limit=1)
        assert call_in(pool, os.getppid) == os.getpid()
    assert not psutil.pid_exists(server)


def send_server_pid(pipe):
    pipe.send(server_pid())
    forking._stop_server()


def test_a_daemonic_fork_of_the_launcher_gets_a_server_of_its_own():
    """A loader's workers are such forks."""
    own_server = server_pid()
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=send_server_pid, args=(sending,), daemon=True)
    process.start()
    sending.close()
    assert receiving.recv() not in (own_server, process.pid)
    process.join()
    assert server_pid() == own_server


HANGING = """
import pathlib, sys, pool_workers
from signreel.transforms.pool import ChildPool
list(ChildPool(pool_workers.make, 1).map([(pool_workers.hang_after_writing_pid, pathlib.Path(sys.argv[1]))]))
"""


def test_neither_the_server_nor_its_child_outlives_a_killed_launcher(tmp_path):
    pid_file = tmp_path / "pid"
    command = [sys.executable, "-c", HANGING, pid_file]
    with subprocess.Popen(
        command,
        cwd=Path(__file__).parent,
    ) as launcher:
        wait_for(lambda: pid_file.exists() and pid_file.read_text())
        descendants = [process.pid for process in psutil.Process(launcher.pid).children(recursive=True)]
        launcher.kill()
    assert len(descendants) == 2
    assert int(pid_file.read_text()) in descendants
    wait_for(lambda: all(map(has_ended, descendants)))


ONE_CALL = """
import os, pool_workers
from signreel.transforms.pool import ChildPool, start_early
start_early()
pools = [ChildPool(pool_workers.make, 1) for _ in range(2)]
print(*(parent == os.getpid() for pool in pools for parent in pool.map([(os.getppid,)])))
"""


def test_a_command_that_starts_a_child_early_needs_no_server():
    printed = subprocess.check_output([sys.executable, "-c", ONE_CALL], cwd=Path(__file__).parent, text=True)
    assert printed == "True True\n"
