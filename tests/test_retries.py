"""A failure that may not recur costs no clip."""

import errno
import os
import socket
import urllib.error
from pathlib import Path

import pytest
from builders import TINY, rejects_of, write_corpus

import signreel
from signreel.errors import SignreelError, UsageError, is_machine_failure

ROWS = [{"id": name, "path": f"{name}.mp4"} for name in "abc"]


class Flaky(signreel.Stage):
    """It fails on the clip `b` in the way that a file names, while that file is there."""

    writes = (signreel.Column("mean"),)

    def __init__(self, switch):
        self.switch = str(switch)

    def process(self, clip):
        how = Path(self.switch).read_text() if clip.id == "b" and os.path.exists(self.switch) else ""
        if how == "bug":
            raise RuntimeError("a passing fault")
        if how == "disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        return {"mean": clip.frames.mean()}


@pytest.fixture
def prepare(tmp_path):
    table = write_corpus(tmp_path / "src", ROWS)
    switch = tmp_path / "switch"

    def call(failure=None, **options):
        switch.unlink(missing_ok=True)
        if failure:
            switch.write_text(failure)
        defaults = TINY | {"keep": "frames,mean", "stages": [Flaky(switch)], "max_rejects": 1}
        return signreel.prepare(table, tmp_path / "out", **defaults | options)

    return call


def test_a_rerun_tries_a_crashed_clip_again(prepare):
    assert prepare("bug").counts.rejects == {"crashed": 1}
    assert prepare(stages=()).counts.rejects == {"crashed": 1}  # as from the command line, which cannot try it
    again = prepare()
    assert (again.counts.written, again.kept_clips, again.counts.rejects) == (3, 2, {})


def test_an_overwrite_does_not_drop_a_good_clip_for_an_accident(prepare, tmp_path):
    prepare()
    with pytest.raises(UsageError, match=r"would now be rejected \('b'\).*run it again to retry"):
        prepare("bug", size=16, overwrite=True)
    assert [clip.frames.shape[2] for clip in signreel.load(tmp_path / "out")] == [32] * 3
    assert prepare(size=16, overwrite=True).counts.written == 3
    (tmp_path / "src/c.mp4").write_bytes(b"spoilt")
    with pytest.raises(UsageError, match=r"would now be rejected \('c'\); pass --prune"):
        prepare(size=24, overwrite=True)


def test_a_full_disk_rejects_nothing(prepare, tmp_path):
    with pytest.raises(SignreelError, match="No space left on device"):
        prepare("disk")
    assert (prepare().counts.written, rejects_of(tmp_path / "out")) == (3, {})


def wrapped(cause):
    try:
        raise RuntimeError("a library's own") from cause
    except RuntimeError as error:
        return error


@pytest.mark.parametrize(
    ("error", "is_the_machines"),
    [
        (ConnectionResetError(), True),
        (wrapped(socket.gaierror(-2, "Name or service not known")), True),
        (wrapped(OSError(errno.EDQUOT, "Disk quota exceeded")), True),
        (FileNotFoundError(errno.ENOENT, "No such file"), False),
        (OSError("cannot identify image file"), False),
        (urllib.error.HTTPError("", 404, "Not Found", None, None), False),
        (wrapped(KeyError("x")), False),
    ],
)
def test_whose_failure_it_is(error, is_the_machines):
    assert is_machine_failure(error) is is_the_machines
