"""Workers for the child processes in test_pool.py and test_forking.py."""

import ctypes
import importlib
import os
import random
import signal
import time

import cv2
import fsspec.config
import numpy as np

from signreel.errors import ClipRejected, Reason


def fail(error):
    raise error


def sleep_in_steps():
    for _ in range(30):
        time.sleep(0.1)
    return "slow"


NAMED_TASKS = {
    "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "hang": lambda: ctypes.CDLL(None).sleep(600),
    "hang holding the lock": lambda: ctypes.PyDLL(None).sleep(600),
    "slow": sleep_in_steps,
    "out of memory": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "reject": lambda: fail(ClipRejected(Reason.NO_VIDEO, "as asked")),
    "bug": lambda: fail(KeyError("as asked")),
    "full disk": lambda: fail(OSError(28, "No space left on device")),
    "threads": cv2.getNumThreads,
    "stdin": lambda: os.path.samestat(os.fstat(0), os.stat(os.devnull)),
    "pid": os.getpid,
}


def work(task):
    """Do a named task, or call a function with arguments, or give back a number after a float's seconds."""
    os.write(1, b"chatter from native code\n")
    match task:
        case str():
            return NAMED_TASKS[task]()
        case (function, *arguments):
            return function(*arguments)
        case float():
            time.sleep(task)
    return task


def parent_and_own_pid():
    return os.getppid(), os.getpid()


def random_numbers():
    return random.random(), np.random.rand()


def value_in(module):
    return importlib.import_module(module).VALUE


def hang_after_writing_pid(path):
    path.write_text(str(os.getpid()))
    work("hang holding the lock")


def storage_settings():
    return fsspec.config.conf


def make():
    return work


def fail_to_make():
    os.write(2, b"libGL is missing\n")
    os._exit(0)


def hang_while_making():
    ctypes.CDLL(None).sleep(600)


def make_slowly():
    ctypes.CDLL(None).sleep(3)
    return work
