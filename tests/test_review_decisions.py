"""What `review` saves to the table, whatever else happens to that table or to the set meanwhile."""

import errno
import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from builders import column_of, files_with, run_main
from corpora import write_text
from review_server import IDS, copy_of_lab, reviewing

import signreel
from signreel.sets.removals import Removals


@pytest.fixture
def made(tmp_path_factory, tmp_path):
    return copy_of_lab(tmp_path_factory, tmp_path / "it's a $lab")


@pytest.fixture
def table(made):
    return made.with_name("set.corrections.csv")


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_command_that_is_shown_applies_the_decisions_and_the_set_stays(made):
    made.with_name("set-reviewed").mkdir()  # this is somebody else's
    before = contents_of(made)
    with reviewing(made) as client:
        client.decide("go 2", "last", drop="yes")
        client.decide("007", label=" =1+1 ", signer="ليلى", split="Validation", trim_start=0.04, trim_end=0.16)
        state = client.decide("go 10", drop="no", note="fine")
    assert (state["statuses"], state["changed"]) == ({"unseen": 3, "proposed": 0, "kept": 1, "dropped": 2}, 1)
    assert contents_of(made) == before

    assert run_main(*shlex.split(state["command"])[1:]).returncode == 0
    out = made.with_name("set-reviewed-2")
    assert sorted(signreel.load(out).ids) == ["007", "=sum", "a/../b?#", "go 10"]
    clip = signreel.load(out)["007"]
    assert (clip.label, clip.signer, clip.split, clip.times.tolist()) == ("=1+1", "ليلى", "dev", [0.04, 0.08, 0.12])

    with reviewing(made) as client:
        assert client.decide("go 10", drop="yes")["command"] == state["command"]
    assert run_main(*shlex.split(state["command"])[1:]).returncode == 0
    assert "go 10" not in column_of(out, "label")


@pytest.mark.parametrize("options", [{"label_from": "age"}, {"where": "age > 10"}, {"prefix_ids": True}])
def test_the_command_spares_a_set_that_was_curated_in_another_way(made, options):
    signreel.curate(made, made.with_name("set-reviewed"), **options)
    with reviewing(made) as client:
        assert str(made.with_name("set-reviewed-2")) in shlex.split(client.ask("state")["command"])


def test_the_command_spares_a_set_that_another_command_made_from_a_curated_one(made):
    curated = made.with_name("curated")
    signreel.curate(made, curated)
    boxes = write_text(made.with_name("boxes.csv"), "id,x0,y0,x1,y1", "last,0,0,20,20")
    signreel.recrop(curated, boxes, made.with_name("curated-reviewed"), workers=1)
    with reviewing(curated) as client:
        assert str(made.with_name("curated-reviewed-2")) in shlex.split(client.ask("state")["command"])


def test_awkward_texts_read_back(made, table):
    texts = ["=1+1", "007", "1-2", "'tis", 'עברית, "é"', "true"]
    with reviewing(made) as client:
        for clip_id, text in zip(IDS, texts, strict=True):
            client.decide(clip_id, label=text, note=text)
        client.decide("last", signer="two\r\nlines\x00")
    assert "go 2,'007,,,,,,,,'007" in table.read_text("utf-8-sig")
    with reviewing(made) as client:
        rows = client.ask("clips")["clips"]
    assert [row["label"] for row in rows] == [row["note"] for row in rows] == texts
    assert (rows[-1]["signer"], rows[-1]["was"]) == ("two lines", {"label": "went", "signer": "cy"})


@pytest.mark.parametrize(
    ("ids", "cells", "status", "message"),
    [
        (["007", "nothing"], {"drop": "yes"}, 404, "no clip with the id 'nothing'"),
        (["007"], {"drop": "maybe"}, 400, "drop"),
        (["007"], {"finding": "mine"}, 400, "finding"),
        (["007"], {"split": "all"}, 400, "cannot be the name of a split"),
        (["007"], {"trim_start": 0.1, "trim_end": 0.05}, 400, "leaves no frame"),
        (["007", "last"], {"label": "new", "trim_start": 0.15}, 400, "leaves no frame of 'last'"),
        (["007"], {"note": "a" * 200_000}, 400, "note"),
    ],
)
def test_a_wrong_decision_changes_nothing(made, table, ids, cells, status, message):
    with reviewing(made) as client:
        before = client.ask("clips")
        assert message in client.decide(*ids, answer=status, **cells)["error"]
        assert client.ask("clips") == before
        client.decide("go 2", drop="no")
    assert table.read_text().splitlines()[1:] == ["go 2,,,,no,,,,,"]


def test_undo_outlasts_the_server_and_spares_what_was_changed_since(made, table):
    with reviewing(made) as client:
        client.decide("007", label="first")
        decided = client.decide("007", "go 2", "last", label="second", drop="no")
        client.decide("last", label="third")
    with reviewing(made) as client:
        undone = client.undo(decided)
        assert [(row["label"], row["status"]) for row in undone["clips"]] == [
            ("first", "unseen"),
            ("went", "unseen"),
            ("third", "kept"),
        ]
        assert undone["skipped"] == 1
        assert [row["label"] for row in client.undo(undone)["clips"]] == ["second", "second"]


def test_a_spreadsheets_save_is_taken_up_and_kept(made, table):
    with reviewing(made) as client:
        revision = client.decide("007", drop="no")["revision"]
        assert client.ask("state")["revision"] == revision
        write_text(table, "id;drop;Who;trim_end", "7;no;Ann;", "last;x;Bo;0,05")
        assert client.ask("state")["revision"] != revision
        assert (client.row("last")["status"], client.row("last")["trim_end"]) == ("dropped", 0.05)

        # This save leaves the file's size and time as they were.
        status = table.stat()
        table.write_bytes(table.read_bytes().replace(b"Ann", b"Eve"))
        os.utime(table, ns=(status.st_atime_ns, status.st_mtime_ns))
        client.decide("=sum", trim_start=1.5)
    assert table.read_text().splitlines() == [
        "id;drop;Who;trim_end;trim_start",
        "007;no;Eve;;",
        "last;x;Bo;0,05;",
        "'=sum;;;;1,5000",
    ]


def test_a_table_that_cannot_be_read_is_shown_and_left_alone(made, table):
    with reviewing(made) as client:
        client.decide("007", drop="no")
        broken = write_text(table, "id,drop", "007,maybe").read_bytes()
        assert "line 2: in drop, 'maybe'" in client.ask("state")["problem"]
        assert "nothing was saved" in client.decide("last", drop="no", answer=409)["error"]
        assert (table.read_bytes(), client.row("007")["status"]) == (broken, "kept")
        write_text(table, "id,drop", "007,yes")
        assert client.decide("last", drop="no")["problem"] is None


def test_a_failed_save_is_reported_and_can_be_tried_again(made, table, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with reviewing(made) as client:
        client.decide("007", drop="no")
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full_disk)
            assert "No space left" in client.decide("last", note="lost", answer=409)["error"]
        assert client.row("last")["note"] == ""
        client.decide("last", note="lost")
    assert table.read_text().splitlines()[1:] == ["007,,,,no,,,,,", "last,,,,,,,,,lost"]


def test_two_servers_lose_nothing_of_each_other(made):
    with reviewing(made) as first, reviewing(made) as second, ThreadPoolExecutor(6) as threads:
        decisions = [threads.submit(first.decide, clip_id, label="one") for clip_id in IDS[:3]]
        decisions += [threads.submit(second.decide, clip_id, label="two") for clip_id in IDS[3:]]
        for decision in decisions:
            decision.result()
        for client in (first, second):
            assert [row["label"] for row in client.ask("clips")["clips"]] == ["one"] * 3 + ["two"] * 3


def test_an_audits_proposal_is_unseen_until_a_person_confirms_it(made, table):
    with reviewing(made) as client:
        client.decide("last", label="mine")
        signreel.audit(made, table=table, workers=1)
        assert (client.ids(status="proposed"), client.ids(status="unseen")) == (["go 2"], IDS)
        confirmed = client.decide("go 2", drop="yes")
        assert client.undo(confirmed)["clips"][0]["status"] == "proposed"
        client.decide("go 2", drop="yes")
        signreel.audit(made, table=table, workers=1)
        assert (client.row("go 2")["status"], client.row("last")["label"]) == ("dropped", "mine")


def test_a_signer_who_is_removed_meanwhile_leaves_the_page_and_the_table(made, table):
    made.with_name("audited.csv").rename(table)
    with reviewing(made) as client:
        decided = client.decide("007", note="private")
        epoch = client.decide("last", signer="Bo")["epoch"]
        client.play("frames", id="007")
        removed = signreel.remove(made, signer="bo", workers=1)

        assert client.ask("state")["epoch"] != epoch
        assert client.ids() == ["go 10", "a/../b?#", "=sum"]
        assert [name for name, _ in client.ask("counts")["signer"]["choices"]] == ["", "amy", "cy"]
        for route in ("preview", "clip", "frames", "overlay", "original"):
            client.ask(route, answer=404, id="007")
        assert "footage of its recording was removed" in client.ask("original", answer=422, id="go 10")["error"]
        assert client.undo(decided)["skipped"] == 1
        assert "was removed" in client.decide("=sum", signer="BO", answer=400)["error"]

    assert table.read_text().splitlines()[1:] == ["go 10,,,,,,,,,", "last,,(removed),,yes,,,,,"]
    assert "gave 'last' to a removed signer" in str(removed)
    assert not files_with(made.parent, b"private")
    signreel.curate(made, made.with_name("out"), table=table)


def test_remove_purges_a_table_with_mistakes_and_reports_one_that_it_cannot_read(made, table):
    write_text(table, "id,drop", '"7,yes')
    assert "may still name them" in str(signreel.remove(made, signer="amy", workers=1))
    write_text(table, "id,drop", "7,yes", "go 10,no", "typo,maybe")
    signreel.remove(made, signer="bo", workers=1)
    assert table.read_text().splitlines() == ["id,drop", "typo,maybe"]


def test_a_removal_counts_before_the_shards_change_and_in_a_set_made_from_them(made):
    child = made.with_name("child")
    signreel.curate(made, child)
    with reviewing(made, made.with_name("audited.csv")) as parents, reviewing(child) as childs:
        assert "go 2" in parents.row("go 10")["finding"]
        Removals.of(["bo"], ["go 2", "007"]).save(str(made), is_unfinished=True)
        for client in (parents, childs):
            assert client.ids() == ["go 10", "a/../b?#", "=sum", "last"]
            assert client.ids(where="count(*) over () = 4") == client.ids()
            assert client.ask("names", column="signer", text="b")["names"] == []
            client.ask("preview", answer=404, id="go 2")
        assert (parents.row("go 10")["finding"], parents.ask("queues/duplicates")["items"]) == ("", [])
