"""Run SeaweedFS, which is a real S3 server, for the tests and the benchmarks. `make test-stack` installs it."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from http import HTTPStatus
from pathlib import Path

import fsspec

KEY = "testing"  # this is both the access key and the secret
BUCKET = "s3://bucket"

_PORT_FLAGS = [
    "metricsPort",
    *(f"{part}.{port}" for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")),
]
_REQUEST_COUNT = re.compile(r'^SeaweedFS_s3_request_total\{.*type="(\w+)".*\} (\S+)$', re.MULTILINE)
_START_SECONDS = 120


class Store:
    """A server that keeps its files in `folder`, and has one bucket. It can be killed, started again and stalled."""

    def __init__(self, folder, address="127.0.0.1"):
        self.folder = Path(folder)
        self.address = address
        with ExitStack() as sockets:
            servers = [sockets.enter_context(socket.create_server((address, 0))) for _ in _PORT_FLAGS]
            self._ports = {flag: server.getsockname()[1] for flag, server in zip(_PORT_FLAGS, servers, strict=True)}
        self.options = {"endpoint_url": f"http://{address}:{self._ports['s3.port']}", "key": KEY, "secret": KEY}
        self.environment = {f"FSSPEC_S3_{name.upper()}": value for name, value in self.options.items()}

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": KEY}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Start the server, and wait until it takes a file."""
        command = [Path(sys.executable).with_name("weed"), "server", "-dir=.", f"-ip={self.address}"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-volume.max=100", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0"]
        command += ["-filer.saveToFilerLimit=100"]  # tiny files then need no volume, and are put several times as fast
        command += [f"-{flag}={port}" for flag, port in self._ports.items()]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        while not self._takes_a_file():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"SeaweedFS did not start; see {self.folder / 'log'}")
            time.sleep(0.2)

    def _takes_a_file(self):
        with socket.socket() as probe:
            if probe.connect_ex((self.address, self._ports["s3.port"])):
                return False
        try:
            self.filesystem().mkdirs(BUCKET, exist_ok=True)
            self.filesystem().pipe_file(f"{BUCKET}/ready", bytes(4096))
        except OSError:
            return False
        return True

    def filesystem(self):
        return fsspec.filesystem("s3", use_listings_cache=False, **self.options)

    def put_many(self, keys, content):
        """Put the same content under many keys. This passes by the S3 gateway, since signing requests is slow."""
        with closing(http.client.HTTPConnection(self.address, self._ports["filer.port"])) as connection:
            for key in keys:
                connection.request("PUT", f"/buckets/bucket/{key}", content)
                answer = connection.getresponse()
                assert answer.status == HTTPStatus.CREATED, answer.read()
                answer.read()

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def stalled(self):
        """Let the server accept connections and answer nothing."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def requests(self):
        """Return the server's own count of the requests that it has answered since it started, by their kind."""
        with urllib.request.urlopen(f"http://{self.address}:{self._ports['metricsPort']}/metrics") as answer:
            metrics = answer.read().decode()
        counts = Counter()
        for kind, count in _REQUEST_COUNT.findall(metrics):
            counts[kind] += int(float(count))
        return counts
