"""Run the fork server, a process that loads signreel's libraries once and then forks a child whenever it is asked.

Loading takes a second, and a fork a hundredth of that. The server itself never sees a task or a user's code, so
each child starts as clean as a new process. `forking.py` is the launcher's side of this.

Standard input is a Unix socket. Each request on it carries the child's control socket, and the child's standard
input, output and error. These messages then pass over the control socket:

1. The launcher sends its `Surroundings`, which the child adopts.
2. The child sends its process id.
3. The launcher shuts its end, or dies. The server then ends the child, and sends the exit status.
"""

import gc
import importlib
import os
import pickle
import pkgutil
import select
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from signreel import stages
from signreel.machine import uncollected
from signreel.transforms import child
from signreel.transforms.forking import NUMBER, Surroundings
from signreel.vision.cutting import load_kernel as load_cutting_kernel
from signreel.vision.flow.stream import load_kernels as load_flow_kernels

_IDLE_MILLISECONDS = 60_000  # how long the server keeps its memory once it has no children


@dataclass(frozen=True)
class _ForkRequest:
    """The descriptors that the launcher sent for one child."""

    control: socket.socket
    streams: list[int]  # standard input, output and error

    def close_streams(self) -> None:
        for stream in self.streams:
            os.close(stream)


def _load_libraries() -> None:
    """Import every stage, and what a stage imports only as it runs, and load the kernels."""
    with uncollected():
        for module in pkgutil.iter_modules(stages.__path__):
            importlib.import_module(f"{stages.__name__}.{module.name}")
        importlib.import_module("ai_edge_litert.interpreter")
        load_flow_kernels()
        load_cutting_kernel()
        gc.freeze()  # or a child's first sweep would copy each page that it shares with the server


def _receive_request(launcher: socket.socket) -> _ForkRequest | None:
    """Return the next request, or None if the launcher has closed its socket."""
    _, descriptors, _, _ = socket.recv_fds(launcher, bufsize=1, maxfds=4)
    if not descriptors:
        return None
    control, *streams = descriptors
    return _ForkRequest(socket.socket(fileno=control), streams)


def _end_child(pid: int, control: socket.socket) -> None:
    """Kill a child unless it has ended already, and send its exit status to the launcher."""
    os.kill(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    with control, suppress(OSError):  # the launcher may have died
        control.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))


def _serve(launcher: socket.socket) -> _ForkRequest | None:
    """Fork a child for each request, and return that request in the child.

    In the server, return None once no child is left and the launcher has closed its socket or stayed idle.
    """
    children: dict[int, tuple[int, socket.socket]] = {}  # each pid and control socket, by the socket's descriptor
    poller = select.poll()
    poller.register(launcher, select.POLLIN)
    takes_requests = True
    while takes_requests or children:
        events = poller.poll(None if children else _IDLE_MILLISECONDS)
        if not events:
            return None
        descriptor, _ = events[0]
        if descriptor in children:
            poller.unregister(descriptor)
            _end_child(*children.pop(descriptor))
        elif request := _receive_request(launcher):
            pid = os.fork()
            if pid == 0:
                for _, control in children.values():
                    control.close()
                return request
            request.close_streams()
            children[request.control.fileno()] = (pid, request.control)
            poller.register(request.control, select.POLLRDHUP)  # what can be read there is the child's
        else:
            poller.unregister(launcher)
            takes_requests = False
    return None


def _become_child(request: _ForkRequest) -> None:
    """Make this fork like a process that the launcher has just started."""
    for number, stream in enumerate(request.streams):
        os.dup2(stream, number)
    request.close_streams()
    with request.control as control, control.makefile("rb") as messages:
        surroundings: Surroundings = pickle.load(messages)
        control.sendall(NUMBER.pack(os.getpid()))
    surroundings.adopt()
    np.random.seed()  # or every child would draw the same numbers; Python's own `random` sees to this itself


def main() -> None:
    """Serve the launcher, and in each fork run the child's program."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the launcher
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, exit statuses would be lost
    _load_libraries()
    with socket.socket(fileno=os.dup(sys.stdin.fileno())) as launcher:
        request = _serve(launcher)
    if request:
        _become_child(request)
        child.main()


if __name__ == "__main__":
    main()
