import json
import os
import shutil
import socket
import time

import pytest
from builders import free_port, moving_patch, rows_of, run_cli, run_python, upload, write_frames
from review_server import reviewing

import signreel
from signreel import storage
from signreel.errors import SignreelError
from signreel.sets.ownership import locked
from signreel.storage import remote

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module", params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def out(bucket, demo):
    signreel.prepare(f"{upload(demo / 'corpus', f'{bucket}/corpus')}/clips.csv", f"{bucket}/out")
    return f"{bucket}/out"


def test_source_and_set_in_a_store_give_the_local_rows(bucket, out, demo):
    assert rows_of(out) == rows_of(demo / "set")
    assert signreel.prepare(f"{bucket}/corpus/clips.csv", out).kept_clips == 12


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_in_a_store_gives_the_local_rows(bucket, demo, tmp_path, kind):
    archive = shutil.make_archive(str(tmp_path / "corpus"), kind, demo / "corpus")
    storage.write_bytes(f"{bucket}/corpus.{kind}", storage.read_bytes(archive))
    signreel.prepare(f"{bucket}/corpus.{kind}/clips.csv", tmp_path / "out")
    assert rows_of(tmp_path / "out") == rows_of(demo / "set")
    assert signreel.prepare(f"{bucket}/corpus.{kind}/clips.csv", tmp_path / "out").kept_clips == 12


def test_an_audit_keeps_its_findings_in_the_store(bucket, out):
    signreel.curate(out, f"{bucket}/dev", where="split = 'dev'")
    assert len(signreel.audit([out, f"{bucket}/dev"])["duplicates"]) == 2
    assert signreel.verify(out).audit[0] == "2 groups of duplicates, 2 with clips of another set"


def test_review_plays_a_set_in_the_store(out, demo, tmp_path):
    local = signreel.load(demo / "set")
    with reviewing(out, tmp_path / "table.csv") as client:
        assert client.ids(where="not truncated") == local.ids
        assert client.play("frames", id=local.ids[0], count=5)["files"] == local[0].encoded_frames[:5]
        assert client.play("original", id=local.ids[0], side=64)["times"] == pytest.approx(local[0].times)


def test_reading_one_clip_fetches_about_one_clip(out, monkeypatch):
    fetched = []
    read_bytes = remote.read_bytes
    monkeypatch.setattr(remote, "read_bytes", lambda *args: fetched.append(read_bytes(*args)) or fetched[-1])
    clips = signreel.load(out)
    clip = clips[clips.ids[3]]
    assert 1.6 * sum(map(len, clip.encoded_frames)) > sum(map(len, fetched))
    fetched.clear()
    clip = clips[5]
    assert (bool(clip.label), len(fetched), len(fetched[0]) < 10_000) == (True, 1, True)
    assert (1.2 * sum(map(len, clip.encoded_frames)) > len(fetched[1]), len(fetched)) == (True, 2)


def test_a_folder_with_odd_names_a_reject_and_a_removal(bucket, tmp_path):
    for name in ("a [1] #?%20", "b"):
        write_frames(tmp_path / "source/word" / name, moving_patch(2))
    (tmp_path / "source/broken.mp4").write_bytes(b"x")
    counts = signreel.prepare(upload(tmp_path / "source", f"{bucket}/odd"), f"{bucket}/odd/out").counts
    assert (counts.written, counts.rejects) == (2, {"unreadable": 1})
    (tmp_path / "ids.txt").write_text("word/b")
    signreel.remove(f"{bucket}/odd/out", ids=tmp_path / "ids.txt")
    assert signreel.load(f"{bucket}/odd/out").ids == ["word/a [1] #?%20"]
    assert len(storage.entries(f"{bucket}/odd/out/data")) == signreel.verify(f"{bucket}/odd/out").clips == 1


def test_a_stream_and_an_export(bucket, out):
    from signreel.training import ClipStream

    assert sorted(item["id"] for item in ClipStream(out, "dev")) == signreel.load(out, "dev").ids
    signreel.export(out, f"{bucket}/export")
    assert signreel.verify(f"{bucket}/export").clips == 12


def test_forked_workers_read_a_store_that_their_parent_has_used(out):
    from torch.utils.data import DataLoader

    from signreel.training import ClipStream

    loader = DataLoader(ClipStream(out, "dev"), None, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert sorted(item["id"] for item in loader) == signreel.load(out, "dev").ids


def test_google_storage_is_reached_without_grpc_even_if_gcsfs_was_imported_first():
    code = """
import gcsfs
from signreel import storage
gcsfs.core.GCSFileSystem.__init__ = lambda self, *_, **__: exit(print(type(self).__module__))  # before any request
storage.find("gs://bucket/set")
"""
    assert run_python(code, env={**os.environ, "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "true"}) == "gcsfs.core\n"


def test_one_run_holds_a_set_until_it_ends_or_dies(bucket):
    folder = f"{bucket}/locked"
    lock = f"{bucket}/locked/.signreel/lock"
    with locked(folder), pytest.raises(SignreelError, match="another run"), locked(folder):
        pass
    dead_here = {"host": socket.gethostname(), "pid": 2**22 + 1, "until": time.time() + 100}
    for holder in (dead_here, {"host": "elsewhere", "pid": 1, "until": time.time() - 1}):
        storage.write_bytes(lock, json.dumps({"run": "old", **holder}).encode())
        with locked(folder) as check_still_ours:
            check_still_ours()
            storage.write_bytes(lock, b'{"run": "usurper"}')
            with pytest.raises(SignreelError, match="taken over"):
                check_still_ours()


def test_a_store_that_does_not_answer_gets_one_line(s3):
    gone = {"FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}
    run = run_cli("verify", f"{s3}/out", env={**os.environ, **gone})
    assert (run.returncode, len(run.stderr.splitlines()), "s3://bucket/out" in run.stderr) == (1, 1, True), run.stderr


def test_scenes_with_everything_in_a_store(bucket, out, demo, swapped_set):
    call = {"backgrounds": upload(demo / "scenes", f"{bucket}/scenes"), "list": swapped_set.parent / "list.json"}
    made = signreel.scenes(f"{bucket}/corpus", f"{bucket}/swapped", **call, layout="frames")
    assert "every clip has the listed pixels" in str(made)
    assert storage.find(f"{bucket}/swapped/variant-1/annotations/manual/train.corpus.csv")
