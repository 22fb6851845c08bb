"""Get children from the fork server, so that a program that makes many calls does not load libraries for each.

`fork_server.py` is the server's program, and describes the messages. This works on Linux alone: Windows has no
fork, and macOS's libraries do not survive one.
"""

import atexit
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from typing import IO

CAN_FORK = sys.platform == "linux"
NUMBER = struct.Struct("i")  # a process id or an exit status, on a control socket

_ANSWER_SECONDS = 2  # a server that is silent for longer is still loading, or is stuck

# How the names of the variables begin that Python and the server's libraries read only as they load.
_READ_AT_LOAD = (
    *("PYTHON", "LD_", "MALLOC_", "GLIBC_", "LANG", "LC_", "TZ", "HOME", "XDG_", "TMP", "TEMP"),
    *("ARROW_", "FSSPEC_", "NPY_", "NUMBA_", "NUMPY_", "OMP_", "OPENBLAS_", "OPENCV_"),
)
# The lines of /proc/self/status that tell what a process may do, and that a child inherits.
_INHERITED_STATUS = ("Umask:", "Uid:", "Gid:", "Groups:", "Cpus_allowed:")


@dataclass(frozen=True)
class Surroundings:
    """What a new process takes from the launcher, and a forked one must be told."""

    environment: dict[str, str]
    import_path: list[str]
    working_directory: str

    def adopt(self) -> None:
        """Make these the surroundings of the calling process."""
        os.environ.clear()
        os.environ.update(self.environment)
        os.chdir(self.working_directory)
        sys.path[:] = self.import_path
        invalidate_caches()


def _fixed_at_start(environment: dict[str, str]) -> object:
    """Return what a server started now would pass on to its children, and what they could not change."""
    variables = {name: value for name, value in environment.items() if name.startswith(_READ_AT_LOAD)}
    del variables["PYTHONPATH"]  # each child is given the import path
    status_lines = Path("/proc/self/status").read_bytes().decode(errors="replace").splitlines()
    status = [line for line in status_lines if line.startswith(_INHERITED_STATUS)]
    limits = Path("/proc/self/limits").read_bytes()
    niceness = os.nice(0)
    return sys.executable, variables, status, limits, niceness


class _ForkServer:
    """The launcher's handle on a fork server. The server ends by itself when it has been idle for a while."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.fixed_at_start = _fixed_at_start(environment)
        self.requests, servers_end = socket.socketpair()
        command = [sys.executable, "-P", "-m", "signreel.transforms.fork_server"]
        with servers_end:
            self._process = subprocess.Popen(
                command,
                stdin=servers_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
            )
        threading.Thread(target=self._process.wait, daemon=True).start()  # so that it leaves no zombie

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    """Return the reading and the writing end of a new pipe."""
    reading_end, writing_end = os.pipe()
    return os.fdopen(reading_end, "rb"), os.fdopen(writing_end, "wb")


class ForkedProcess:
    """A child of the fork server, with the part of `subprocess.Popen`'s interface that the pool uses.

    Making one waits for nothing. If the server fails to fork it, it looks like a process that was killed.
    """

    def __init__(self, server: _ForkServer, surroundings: Surroundings, log: IO[bytes]) -> None:
        self.returncode: int | None = None
        self._server = server
        self._lock = threading.Lock()
        self._control, childs_control = socket.socketpair()
        childs_stdin, self.stdin = _pipe()
        self.stdout, childs_stdout = _pipe()
        with childs_control, childs_stdin, childs_stdout:
            descriptors = [file.fileno() for file in (childs_control, childs_stdin, childs_stdout, log)]
            socket.send_fds(server.requests, [b"\0"], descriptors)
        self._control.sendall(pickle.dumps(surroundings))
        self._control.settimeout(_ANSWER_SECONDS)

    def poll(self) -> int | None:
        """Return the exit status, or None while the child runs."""
        if self.returncode is None and self._has_closed_stdout():
            self.kill()
        return self.returncode

    def kill(self) -> None:
        """End the child, and wait for its exit status."""
        with self._lock:
            if self.returncode is not None:
                return
            with self._control:
                pid = self._receive_number()
                # The server would kill it too, but may itself have been killed.
                if pid is not None and not self._has_closed_stdout():
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                self._control.shutdown(socket.SHUT_WR)
                status = self._receive_number()
            self.returncode = -signal.SIGKILL if status is None else status

    def wait(self) -> int | None:
        """Return the exit status of a child that has been killed or has ended."""
        return self.poll()

    def _has_closed_stdout(self) -> bool:
        poller = select.poll()
        poller.register(self.stdout, select.POLLHUP)
        return bool(poller.poll(0))

    def _receive_number(self) -> int | None:
        """Return the next number on the control socket, or None if the server has ended or is silent."""
        try:
            (number,) = NUMBER.unpack(self._control.recv(NUMBER.size))
        except TimeoutError:
            self._server.kill()  # which closes the pipes that it holds, and so frees the threads that wait on them
            return None
        except (OSError, struct.error):
            return None
        return number


_server: _ForkServer | None = None
_server_lock = threading.Lock()


def fork_child(surroundings: Surroundings, log: IO[bytes]) -> ForkedProcess:
    """Ask for a child that prints to `log`. A new server is started if there is none, or it is out of date."""
    global _server
    with _server_lock:
        if _server and (_server.has_ended or _server.fixed_at_start != _fixed_at_start(surroundings.environment)):
            _server.requests.close()  # it ends once its children have
            _server = None
        if _server is None:
            _server = _ForkServer(surroundings.environment)
        return ForkedProcess(_server, surroundings, log)


def _stop_server() -> None:
    if _server:
        _server.kill()
        _server.requests.close()


def _forget_server() -> None:
    """Leave the server to the process that started it. A fork of the launcher, such as a loader's, gets its own."""
    global _server, _server_lock
    if _server:
        _server.requests.close()
    _server = None
    _server_lock = threading.Lock()


if CAN_FORK:
    atexit.register(_stop_server)
    os.register_at_fork(after_in_child=_forget_server)
