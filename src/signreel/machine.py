"""Find out how many cores and how much memory this process may use, and keep track of where its time goes."""

import gc
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# A Dask worker's children get its share of the memory in this variable, since several workers may share a machine.
MEMORY_PER_CORE_VARIABLE = "SIGNREEL_MEMORY_PER_CORE"


def available_cores() -> int:
    """Return how many cores this process may use. Slurm may give a job fewer than it lets the job run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cores, int(given)) if given.isdecimal() and int(given) else cores


@cache
def memory_per_core() -> int:
    """Return each core's share of the memory in bytes, after a fifth of the memory is set aside.

    Outside Dask, the total is DuckDB's default memory limit, which already leaves out that fifth. DuckDB is asked
    because it knows the memory limits of containers and of Slurm jobs, and psutil does not.
    """
    if MEMORY_PER_CORE_VARIABLE in os.environ:
        return int(os.environ[MEMORY_PER_CORE_VARIABLE])
    import duckdb

    with duckdb.connect() as database:
        rows = database.sql("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
    limit_bytes = rows[0][0]
    return limit_bytes // available_cores()


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. Otherwise a block that makes a million objects has them all scanned repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Stopwatch:
    """Adds up the seconds that named activities take. Time in a nested activity is charged only to that activity."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)  # by activity
        self.activity = ""  # the activity that is being charged now, if any
        self._switched_at = 0.0

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Charge the time that the block takes to `activity`."""
        outer_activity = self.activity
        self._switch_to(activity)
        try:
            yield
        finally:
            self._switch_to(outer_activity)

    def _switch_to(self, activity: str) -> None:
        """Charge the current activity with the time since the last switch, and make `activity` the current one."""
        now = time.perf_counter()
        if self.activity:
            self.seconds[self.activity] += now - self._switched_at
        self.activity = activity
        self._switched_at = now
