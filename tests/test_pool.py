import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pool_workers
import psutil
import pytest
from builders import wait_for

from signreel.errors import Reason, SignreelError
from signreel.transforms import pool as pool_module
from signreel.transforms.pool import ChildPool, SharedPool


@pytest.fixture
def pool():
    with closing(ChildPool(pool_workers.make, 2)) as started:
        yield started


def test_results_keep_the_order_of_the_tasks(pool):
    tasks = [0.3, *range(12)]
    assert list(pool.map(tasks)) == tasks


def test_a_crash_rejects_that_clip_alone(pool):
    first, crashed, rejected, last = pool.map([1, "segfault", "reject", 2])
    assert (first, crashed.reason, rejected.reason, last) == (1, Reason.CRASHED, Reason.NO_VIDEO, 2)
    assert "SIGSEGV" in crashed.detail


@pytest.mark.parametrize(
    ("task", "error", "text"),
    [
        ("bug", RuntimeError, "KeyError"),
        ("full disk", SignreelError, "space"),
        ("out of memory", SignreelError, "SIGKILL"),
    ],
)
def test_a_bug_or_a_fault_of_the_machine_is_never_a_reject(pool, task, error, text):
    with pytest.raises(error, match=text):
        list(pool.map([task]))


def test_a_hang_in_native_code_is_rejected_but_slow_work_is_not():
    with closing(ChildPool(pool_workers.make, 3, hang_seconds=2)) as pool:
        first, second, slow = pool.map(["hang", "hang holding the lock", "slow"])
    assert (first.reason, second.reason, slow) == (Reason.HUNG, Reason.HUNG, "slow")


def test_children_of_an_idle_pool_end(monkeypatch):
    monkeypatch.setattr(pool_module, "LINGER_SECONDS", 0.05)
    with SharedPool(pool_workers.make, 1).opened() as pool:
        (pid,) = pool.map(["pid"])
        assert psutil.pid_exists(pid)
    wait_for(lambda: not psutil.pid_exists(pid))


def test_a_child_that_cannot_start_stops_the_run():
    with closing(ChildPool(pool_workers.fail_to_make, 1)) as pool, pytest.raises(SignreelError, match="libGL"):
        list(pool.map([1]))


def test_a_child_that_hangs_as_it_starts_stops_the_run(monkeypatch):
    monkeypatch.setattr(pool_module, "_START_SECONDS", 1, raising=False)
    with ThreadPoolExecutor() as threads, closing(ChildPool(pool_workers.hang_while_making, 1, hang_seconds=1)) as pool:
        failure = threads.submit(list, pool.map([1])).exception(timeout=60)
    assert (type(failure), str(failure)) == (SignreelError, "a worker could not start (it made no progress)")


def test_a_start_may_take_longer_than_a_clip():
    with closing(ChildPool(pool_workers.make_slowly, 1, hang_seconds=1)) as pool:
        assert list(pool.map([1])) == [1]


def test_requests_do_not_come_on_standard_input(pool):
    """On Windows, a thread that waits there keeps NumPy from being imported."""
    assert list(pool.map(["stdin"])) == [True]


def test_children_use_one_thread_and_end_with_the_pool(pool):
    threads, pid = pool.map(["threads", "pid"])
    assert threads == 1
    pool.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
