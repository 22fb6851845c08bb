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


def work(task):
    match task:
        case "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "hang":
            ctypes.CDLL(None).sleep(600)
        case "hang holding the lock":
            ctypes.PyDLL(None).sleep(600)
        case "slow":
            for _ in range(30):
                time.sleep(0.1)
        case "out of memory":
            os.kill(os.getpid(), signal.SIGKILL)
        case "reject":
            raise ClipRejected(Reason.NO_VIDEO, "as asked")
        case "bug":
            raise KeyError("as asked")
        case "full disk":
            raise OSError(28, "No space left on device")
        case "threads":
            return cv2.getNumThreads()
        case "stdin":
            return os.path.samestat(os.fstat(0), os.stat(os.devnull))
        case "pid":
            return os.getpid()
        case (function, *arguments):
            return function(*arguments)
        case float():
            time.sleep(task)
    os.write(1, b"chatter from native code\n")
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
