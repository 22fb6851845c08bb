"""A user's script with a stage of its own, as the tests of stores and clusters launch it."""

import subprocess
import sys
from contextlib import contextmanager

from builders import wait_for

import signreel
from signreel import storage

CLIPS = 12  # in the demo, each of which gets a shard

# The stage is slow, so that a fault can be made to fall in the middle of a run.
SCRIPT = """
import sys
import time

import signreel

class Last(signreel.Stage):
    writes = [signreel.Column("last", "float64")]

    def process(self, clip):
        time.sleep(1)
        return {"last": clip.times[-1]}

source, out, *flags = sys.argv[1:]
try:
    signreel.prepare(source, out, keep="frames", stages=[Last()], shard_clips=1, beam_args=flags)
except (signreel.SignreelError, OSError) as error:
    sys.exit(str(error))
"""


@contextmanager
def launched(source, out, *flags):
    command = [sys.executable, "-c", SCRIPT, source, out, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def failure_of(process):
    """Wait for the script, and return what it printed if it failed."""
    _, printed = process.communicate(timeout=600)
    return process.returncode and printed


def launch(source, out, *flags):
    with launched(source, out, *flags) as process:
        failure = failure_of(process)
    assert not failure, failure
    return out


def receipts_in(out):
    return len(storage.entries(f"{out}/.signreel/receipts"))


def wait_until_midway(out, receipts=1):
    wait_for(lambda: receipts_in(out) >= receipts)
    assert receipts_in(out) < CLIPS


def shard_hashes(out):
    """Return the hash of each file in a set's folder of shards, after checking that the set lost no clip."""
    assert not signreel.load(out).manifest.counts.rejects
    return {entry.name: storage.sha256_of(f"{out}/data/{entry.name}") for entry in storage.entries(f"{out}/data")}
