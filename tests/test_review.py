"""`review` as a command, whom its server answers, and how it lists a set and its queues."""

import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from builders import run_main, run_python
from column_sets import annotated_set
from review_server import IDS, ROWS, Client, copy_of_lab, reviewing

import signreel
from signreel.auditing.record import SuspectLabel, read_audit
from signreel.review import queues, server, views
from signreel.review.catalog import Catalog
from signreel.sets import shards
from signreel.sets.answers import Answer, answers_name, clip_keys, store_answers


@pytest.fixture
def made(tmp_path_factory, tmp_path):
    return copy_of_lab(tmp_path_factory, tmp_path)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A server that no test sends a decision to."""
    with reviewing(copy_of_lab(tmp_path_factory, tmp_path_factory.mktemp("listed"))) as client:
        yield client


def started(folder):
    command = [sys.executable, "-m", "signreel", "review", folder, "--port", "0", "--no-browser"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return process, Client(process.stdout.readline().split()[-1])


def test_a_decision_outlasts_a_kill_and_ctrl_c_ends_the_command_cleanly(made):
    first, first_client = started(made)
    with first:
        try:
            first_client.decide("007", drop="yes")
        finally:
            first.kill()
    second, second_client = started(made)
    with second:
        try:
            assert second_client.row("007")["status"] == "dropped"
        finally:
            second.send_signal(signal.SIGINT)
        out, errors = second.communicate()
    assert urlsplit(first_client.address).path != urlsplit(second_client.address).path
    assert (second.returncode, errors) == (0, "")
    assert out.splitlines()[-2:] == [
        "seen      1 of 6; 0 kept, 1 dropped, 0 changed",
        f"next      signreel curate {made} {made}-reviewed --table {made}.corrections.csv --prune",
    ]


def test_it_imports_nothing_that_would_delay_the_first_screen():
    heavy = {"apache_beam", "torch", "numba", "scipy", "duckdb"}
    assert run_python(f"import sys, signreel.review.server; print({heavy} & set(sys.modules))") == "set()\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nothing"], "does not exist"),
        (["corpus"], "is not a set"),
        (["set", "--table", "corpus"], "is a folder"),
        (["set", "--table", "new.xlsx"], "is a workbook"),
        (["set", "--table", "set/rejects.csv"], "is a part of the set"),
        (["set", "--table", "wrong.csv"], "line 2: no clip has the id 'z'"),
        (["set", "--run", "corpus"], "corpus"),
    ],
)
def test_a_mistake_gets_one_line(made, words, message):
    (made.parent / "wrong.csv").write_text("id,drop\nz,yes\n")
    run = run_main("review", *words, "--port", 0, "--no-browser", cwd=made.parent)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_a_busy_port_is_refused_only_if_it_was_asked_for(made, monkeypatch):
    with server.listen(0) as busy:
        host, port = busy.getsockname()
        assert host == "127.0.0.1"
        assert f"--port {port} is in use" in run_main("review", made, "--port", port).stderr
        monkeypatch.setattr(server, "REVIEW_PORT", port)
        with server.listen(None) as other:
            assert other.getsockname()[1] != port


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # as through a tunnel from another port
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
    ],
)
def test_only_its_own_host_and_origin_are_answered(client, headers, status):
    assert client.send("api/set", headers=headers)[0] == status
    assert client.send("api/rows", {"ids": []}, headers)[0] == status


def test_everything_needs_the_token_and_only_the_page_is_served(client):
    token = urlsplit(client.address).path.rstrip("/")
    for path in ("/", "/api/set", f"{token[:-1]}/api/set", f"{token}0/api/set", "/%C3%A9/api/set"):
        assert client.send(path)[0] == 403
    for path in ("../app.py", "%2e%2e/app.py", "api/preview?id=../manifest.json", "api/queues/other"):
        assert client.send(path)[0] == 404
    assert client.send(token)[1]["Location"] == client.address

    status, headers, content = client.send("")
    assert (status, content.lower().startswith(b"<!doctype html>")) == (200, True)
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("same-origin", "no-store")
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({}, IDS),
        ({"label": ["go", "手話"], "split": "train"}, ["go 10", "a/../b?#"]),
        ({"signer": ""}, ["a/../b?#"]),
        ({"label": "none such"}, []),
        ({"text": " EAT "}, ["007"]),
        ({"where": "age > 30 and num_frames < 9"}, ["go 10", "last"]),
        ({"where": "signer is null or source.path = 'eat.mp4'"}, ["007", "a/../b?#"]),
        ({"sort": "id", "queue": "duplicates"}, ["go 2", "go 10"]),
        ({"sort": "-extra.age"}, ["=sum", "last", "go 10", "go 2", "007", "a/../b?#"]),
        ({"sort": "signer"}, ["go 10", "go 2", "007", "=sum", "last", "a/../b?#"]),
        ({"sort": "-num_frames", "group": "label"}, ["007", "=sum", "go 10", "go 2", "last", "a/../b?#"]),
        ({"queue": "duplicates", "item": 0}, ["go 10", "go 2"]),
        ({"offset": 4, "limit": 1}, ["=sum"]),
    ],
)
def test_a_view_filters_and_sorts(client, view, expected):
    assert [row["id"] for row in client.ask("clips", **view)["clips"]] == expected
    assert client.ids(**view) == expected


def test_each_filter_is_counted_under_the_others(client):
    counts = client.ask("counts", label="go", signer=["cy", "nobody"])
    assert counts["label"]["choices"] == [["go", 1], ["went", 1]]
    assert counts["signer"]["choices"] == [["amy", 1], ["cy", 1], ["nobody", 0]]
    assert counts["split"]["choices"] == [["test", 1]]
    assert dict(counts["status"]["choices"]) == {"unseen": 1, "proposed": 0, "kept": 0, "dropped": 0, "changed": 0}
    assert client.ask("groups", group="label")["groups"] == [["éat", 1], ["go", 2], ["went", 2], ["手話", 1]]


def test_of_many_labels_the_commonest_are_choices_and_the_rest_are_completed(client, monkeypatch):
    monkeypatch.setattr(views, "_MOST_CHOICES", 2)
    assert client.ask("counts", label="éat")["label"] == {"choices": [["éat", 1], ["go", 2], ["went", 2]], "more": 1}
    assert client.ask("names", column="label", text="E")["names"] == [["éat", 1], ["went", 2]]


def test_doubts_filter_an_early_format(tmp_path):
    with reviewing(Path(__file__).with_name("released_sets") / "format-1", tmp_path / "t.csv") as client:
        assert client.ask("counts")["doubt"]["choices"][-1][1] == 1
        (doubtful,) = client.ask("clips", doubt="no_face")["clips"]
        assert (doubtful["label"], doubtful["doubts"]) == ("007", ["no_face"])
        assert doubtful["id"] not in client.ids(doubt="none")


def test_every_sort_that_is_offered_works_and_a_users_columns_are_among_them(tmp_path_factory, tmp_path):
    with reviewing(annotated_set(tmp_path_factory), tmp_path / "t.csv") as client:
        for sort in client.ask("set")["sorts"]:
            assert client.ask("clips", sort=sort)["total"] == 3
        assert [row["value"] for row in client.ask("clips", sort="best.text")["clips"]] == ["held", "long", "short"]
        assert client.ids(where="len(glosses) = 2") == ["long"]
        assert dict(client.ask("clip", id="short")["facts"])["whole"] == "0, 1"


class WriteNamesakes(signreel.Stage):
    """A shard's footer has fields with the names of these columns."""

    reads = ()
    writes = (signreel.Column("path", "float32", (None,)), signreel.Column("frame_rate", "int32"))

    def process(self, clip):
        return {"path": [0.5], "frame_rate": len(clip.times)}


def test_a_users_column_is_not_taken_for_a_field_of_the_footers(made, tmp_path):
    signreel.curate(made, tmp_path / "own", stages=[WriteNamesakes()], workers=1)
    with reviewing(tmp_path / "own") as client:
        assert client.ids(where="frame_rate = 6") == ["007"]
        assert {row["value"] for row in client.ask("clips", sort="path")["clips"]} == {"0.5"}


def test_entries_are_found_without_parsing_the_footer_unless_it_is_unusual(made, monkeypatch):
    clips = signreel.load(made)
    shard = clips.shards[0]
    expected = shards._index_in_footer(clips.folder, shard)
    with monkeypatch.context() as patch:
        patch.setattr(shards, "_index_in_footer", None)
        assert shards.read_index(clips.folder, shard) == expected
    monkeypatch.setattr(shards, "_END_BYTES", 0)
    monkeypatch.setattr(shards, "_END_BYTES_PER_CLIP", 10)
    assert shards.read_index(clips.folder, shard) == expected
    (made / shard.file).unlink()
    with pytest.raises(shards.DamagedShard, match="is missing"):
        shards.read_index(clips.folder, shard)


def test_columns_that_were_read_ahead_need_no_shard(made):
    catalog = Catalog(str(made), {})
    list(catalog.read_ahead())
    shutil.rmtree(made / "data")
    assert catalog.sort_values("source.path").to_pylist() == [row["path"] for row in ROWS]


def test_a_wrong_view_is_explained(client, tmp_path, monkeypatch):
    (tmp_path / "own.csv").write_text("id\nlast\n")
    assert "--where fails" in client.ask("clips", answer=400, where=f"id in (from '{tmp_path}/own.csv')")["error"]
    assert "the columns are id, " in client.ask("clips", answer=400, where="colour = 1")["error"]
    assert "cannot be sorted" in client.ask("clips", answer=400, sort="frames")["error"]
    assert "offset" in client.ask("clips", answer=400, offset=-1)["error"]
    monkeypatch.setattr(views, "_MOST_CONDITION_SECONDS", 0.2)
    endless = "age < (select sum(hash(range)) from range(1000000000000))"
    assert "takes more than 0.2 s" in client.ask("clips", answer=400, where=endless)["error"]


def test_views_go_by_the_decisions_and_a_snapshot_stays_in_place(made):
    with reviewing(made) as client:
        assert client.ids(status="unseen", snapshot="a") == IDS
        assert client.ids(where="label = 'new'") == client.ids(text="blurred") == []
        client.decide("go 2", "007", drop="no", label="new", note="Blurred")
        assert client.ids(status="unseen", snapshot="a") == IDS
        assert len(client.ids(status="unseen", snapshot="b")) == 4
        for view in ({"label": "new"}, {"where": "label = 'new'"}, {"text": "blurred"}, {"status": "changed"}):
            assert client.ids(**view) == ["go 2", "007"]


def groups_in(item):
    return [(group["heading"], [row["id"] for row in group["clips"]]) for group in item["groups"]]


def test_an_audits_findings_are_queues(made, monkeypatch):
    clips = signreel.load(made)
    record = read_audit(clips.folder, clips.manifest)
    with reviewing(made) as client:
        before = client.ask("set")
        assert [queue["total"] for queue in before["queues"]] == [1, 0, 0]
        assert "audit --faces" in before["queues"][2]["hint"]
        replace(record, suspects=[SuspectLabel(1, "go", 0.9)], faces=[0, 0, 0, None, 1, 1]).save(clips.folder, 0)
        assert client.ask("state")["epoch"] != before["epoch"]

        (suspect,) = client.ask("queues/labels")["items"]
        assert groups_in(suspect) == [("", ["go 2"]), ("went", ["last"]), ("go", ["go 10", "=sum"])]
        mixed, named = client.ask("queues/signers")["items"]
        assert groups_in(mixed) == [("bo", ["go 2", "007"]), ("amy", ["go 10"])]
        assert groups_in(named) == [("cy", ["=sum", "last"])]
        monkeypatch.setattr(queues, "_MOST_SHOWN", 2)
        client.decide("go 10", signer="bo")
        assert groups_in(client.ask("queues/signers")["items"][0]) == [("bo", ["go 10", "007"])]

        client.decide("go 10", drop="no")
        assert client.ask("queues/duplicates")["first_open"] == 0
        client.decide("go 2", drop="yes")
        duplicates = client.ask("queues/duplicates")
        assert (duplicates["first_open"], duplicates["items"][0]["is_done"]) == (None, True)


def test_a_runs_errors_are_a_queue(made, tmp_path):
    run = shutil.copytree(Path(__file__).with_name("released_runs") / "format-1-continuous", tmp_path / "run")
    with reviewing(made, run=run) as client:
        assert "signreel evaluate" in client.ask("set")["queues"][-1]["hint"]

    clips = signreel.load(made)
    keys = dict(zip(clips.ids, clip_keys(clips), strict=True))
    said = [("=sum", "go", "went", 0.5, 1), ("last", "went", "go", 0.9, 1), ("go 2", "went", "went", 0.7, 0)]
    answers = [Answer(clip_id, None, *answer, tokens=1, clip_key=keys[clip_id]) for clip_id, *answer in said]
    store_answers(str(run), answers_name(clips), answers)
    with reviewing(made, run=run) as client:
        worst, _ = client.ask("queues/errors")["items"]
        assert groups_in(worst) == [("", ["last"]), ("went", ["go 2"]), ("go", ["go 10", "=sum"])]
        assert client.row("last")["answer"] == {"prediction": "go", "confidence": 0.9, "errors": 1}
        assert client.ids(sort="confidence")[:3] == ["=sum", "go 2", "last"]
