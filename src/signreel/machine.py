"""What this process may use of the machine, and where its time goes."""

import gc
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def memory_per_core() -> int:
    """In bytes, with a fifth of the memory left aside. Unlike psutil, DuckDB knows a container's and Slurm's limits."""
    import duckdb

    with duckdb.connect() as database:
        ((limit,),) = database.sql("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
    return limit // available_cores()


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would search a million new records for cycles again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Stopwatch:
    """Adds up the seconds of named activities. Time in one that is nested in another counts for the inner one alone."""

    def __init__(self) -> None:
        self.seconds = defaultdict[str, float](float)
        self.activity = ""  # the innermost
        self._since = 0.0

    def _switch(self, activity: str) -> None:
        now = time.perf_counter()
        if self.activity:
            self.seconds[self.activity] += now - self._since
        self.activity, self._since = activity, now

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        outer = self.activity
        self._switch(activity)
        try:
            yield
        finally:
            self._switch(outer)
