"""Hosts on this machine, each in a network namespace of its own and joined by a bridge. This needs root."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Network:
    """This machine has the bridge's address. The range is the one that is reserved for testing networks."""

    def __init__(self):
        self.name = f"sr{os.getpid()}"
        self.subnet = f"198.18.{os.getpid() % 256}"
        self.address = f"{self.subnet}.1"

    def __enter__(self):
        ip("link", "add", self.name, "type", "bridge")
        # A bridge otherwise takes its hardware address from a host's link, and loses it with that host.
        ip("link", "set", self.name, "address", "02:00:00:00:00:01")
        ip("address", "add", f"{self.address}/24", "dev", self.name)
        ip("link", "set", self.name, "up")
        return self

    def __exit__(self, *_):
        ip("link", "delete", self.name)


class Host:
    """A host sees an empty folder of its own in place of `private`, and has its home and its caches there."""

    def __init__(self, network, number, private):
        self.name = f"{network.name}h{number}"
        self.address = f"{network.subnet}.{number + 2}"
        self._network = network
        self._private = private

    def __enter__(self):
        with ExitStack() as undo:
            ip("netns", "add", self.name)
            undo.callback(ip, "netns", "delete", self.name)
            ip("link", "add", self.name, "type", "veth", "peer", "name", "eth0", "netns", self.name)
            undo.callback(ip, "link", "delete", self.name)
            ip("link", "set", self.name, "master", self._network.name, "up")
            ip("-n", self.name, "address", "add", f"{self.address}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                ip("-n", self.name, "link", "set", link, "up")
            undo.callback(self.kill)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def start(self, program, *arguments):
        """Start a program of this environment on the host."""
        folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME"], str(self._private))
        in_private = ["sh", "-c", 'mount -t tmpfs tmpfs "$HOME" && cd "$HOME" && exec "$@"', "sh"]
        command = ["ip", "netns", "exec", self.name, *in_private, Path(sys.executable).with_name(program), *arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(list(map(str, command)), env={**os.environ, **folders}, **quiet)

    def processes(self):
        listed = subprocess.run(["ip", "netns", "pids", self.name], check=True, capture_output=True, text=True)
        processes = []
        for pid in listed.stdout.split():
            with suppress(psutil.NoSuchProcess):
                processes.append(psutil.Process(int(pid)))
        return processes

    def has_worked(self):
        """A Dask worker starts signreel's child only when it is given a clip."""
        with suppress(psutil.NoSuchProcess):
            return any("signreel.transforms.child" in process.cmdline() for process in self.processes())
        return False

    def signal(self, number):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        self.signal(9)

    @contextmanager
    def cut_off(self):
        """Lose all of the host's packets, as a failed switch would. Its own link stays up, so it is told nothing."""
        ip("link", "set", self.name, "nomaster")
        try:
            yield
        finally:
            ip("link", "set", self.name, "master", self._network.name)
