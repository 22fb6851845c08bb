"""`audit` as a command: what it prints, keeps and proposes. Its copies are exact here, which needs no real footage."""

import csv
import errno
import json
import shutil
from pathlib import Path

import pytest
from builders import TINY, hub_copy, made_once, run_main, write_corpus
from corpora import write_text

import signreel
from signreel.auditing.record import NOT_AUDITED
from signreel.errors import UsageError
from signreel.pipeline import audit as audit_module
from signreel.sets.ownership import Locked, locked
from signreel.transforms.auditing import AuditJob

ROWS = [
    {"id": "go-1", "path": "go.mp4", "signer": "amy", "label": "go", "split": "train"},
    {"id": "go-2", "path": "go.mp4", "signer": "amy", "label": "went", "split": "train"},
    {"id": "=eat", "path": "eat.mp4", "signer": "bo", "label": "eat", "split": "train"},
    {"id": "alone", "path": "alone.mp4", "signer": "bo", "label": "no", "split": "train"},
    {"id": "eat-1", "path": "eat.mp4", "signer": "cy", "label": "eat", "split": "test"},
    {"id": "eat-2", "path": "eat.mp4", "signer": "cy", "label": "eat", "split": "test"},
]
GROUPS = [["go-1", "go-2"], ["=eat", "eat-1", "eat-2"]]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    def make(root):
        signreel.prepare(write_corpus(root / "corpus", ROWS), root / "set", **TINY)
        shutil.rmtree(root / "corpus")  # an audit needs no source

    return made_once(tmp_path_factory, "audit", make)


@pytest.fixture
def made(lab, tmp_path):
    return shutil.copytree(lab / "set", tmp_path / "set")


def audit(sets, **options):
    return signreel.audit(sets, workers=1, **options)


def rows_in(table):
    with table.open(newline="", encoding="utf-8-sig") as file:
        return {row["id"].removeprefix("'"): row for row in csv.DictReader(file)}


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".signreel" not in path.parts)
    return {path.name: path.read_bytes() for path in files}


def test_it_prints_what_it_found_and_changes_only_the_report(made):
    before = contents_of(made)
    run = run_main("audit", made, "--quiet", "--workers", 1)
    assert run.stdout.splitlines()[:4] == [
        "clips     6 in 1 set",
        "copies    2 groups of duplicates, with 5 clips; 1 across splits, 1 with different labels",
        "          '=eat', 'eat-1', 'eat-2': across train and test",
        "          'go-1', 'go-2': with the labels 'go', 'went'",
    ]
    assert "not judged, since that takes landmarks" in run.stdout
    assert "next      add --table" in run.stdout
    assert [name for name, content in contents_of(made).items() if content != before[name]] == ["report.html"]

    found = json.loads(run_main("audit", made, "--json", "--quiet").stdout)
    assert (found["duplicates"], found["suspect_labels"], "signers" in found) == (GROUPS, [], False)
    assert audit(made) == found


def test_curate_applies_the_table_and_the_test_keeps_all_its_clips(made, tmp_path):
    table = tmp_path / "my table.csv"
    assert f"signreel curate {made} OUT --table '{table}'" in str(audit(made, table=table))
    rows = rows_in(table)
    assert {clip_id for clip_id, row in rows.items() if row["drop"]} == {"go-2", "=eat"}
    assert rows["=eat"]["finding"] == "duplicate of 'eat-1', 'eat-2', across train and test; audit proposes to drop it"
    assert not any(row["label"] for row in rows.values())

    signreel.curate(made, tmp_path / "clean", table=table)
    assert signreel.load(tmp_path / "clean").ids == ["go-1", "alone", "eat-1", "eat-2"]

    written = table.read_bytes()
    audit(made, table=table)
    assert table.read_bytes() == written


@pytest.mark.parametrize(
    ("decisions", "dropped"),
    [
        (["go-1,yes,"], {"go-1", "=eat"}),  # the other copy must then stay
        (["go-2,no,", "=eat,no,"], set()),
        (["go-2,,test", "=eat,,test"], {"go-1"}),
    ],
)
def test_a_persons_decisions_stand(made, tmp_path, decisions, dropped):
    table = write_text(tmp_path / "table.csv", "id,drop,split", *decisions)
    audit(made, table=table)
    assert {clip_id for clip_id, row in rows_in(table).items() if row["drop"] == "yes"} == dropped


def test_a_persons_remarks_stay_and_outdated_findings_go(made, tmp_path):
    table = write_text(
        tmp_path / "table.csv",
        "id,finding,suggested,mine",
        "go-1,too dark,leave,x",
        "alone,duplicate of 'gone'; blurred; suspect label ('no' looks like 'go'),go,y",
    )
    audit(made, table=table)
    rows = rows_in(table)
    assert rows["go-1"]["finding"] == "too dark; duplicate of 'go-2', with the labels 'go', 'went'"
    assert (rows["go-1"]["suggested"], rows["go-1"]["mine"]) == ("leave", "x")
    assert (rows["alone"]["finding"], rows["alone"]["suggested"], rows["alone"]["mine"]) == ("blurred", "", "y")


def test_several_sets_get_prefixes_and_keep_no_id_of_each_other(made, tmp_path):
    other = tmp_path / "other"
    signreel.curate(made, other, where="id = 'alone'")
    table = tmp_path / "table.csv"
    found = audit([made, other], table=table)
    assert ["set/alone", "other/alone"] in found["duplicates"]
    assert "--prefix-ids" in str(found)
    assert signreel.verify(other).audit[0] == "1 group of duplicates, 1 with clips of another set"
    assert not any(b"eat" in path.read_bytes() for path in (other / ".signreel/audit").glob("*.json"))
    signreel.curate([made, other], tmp_path / "merged", table=table, prefix_ids=True)
    assert signreel.load(tmp_path / "merged", "train").ids == ["set/go-1", "set/alone"]


def test_verify_and_the_report_speak_only_for_the_set_that_was_audited(made):
    def report():
        return (made / "report.html").read_text().lower()

    assert (signreel.verify(made).audit, NOT_AUDITED in report()) == ([NOT_AUDITED], True)
    audit(made)
    verified = signreel.verify(made)
    assert verified.audit == ["2 groups of duplicates", "its labels could not be judged"]
    assert "'=eat' in train and 'eat-1' in test show the same footage" in verified.leaks
    assert ("2 groups of duplicates" in report(), NOT_AUDITED in report()) == (True, False)

    signreel.remove(made, signer="amy")
    assert (signreel.verify(made).audit, NOT_AUDITED in report()) == ([NOT_AUDITED], True)
    (untouched,) = signreel.load(made, "test").shards
    (kept,) = (made / ".signreel/audit").iterdir()
    assert kept.name.startswith(untouched.sha256[:24])


def test_a_rerun_does_only_the_jobs_that_are_lacking(made, monkeypatch):
    audit(made)
    lost, damaged = sorted((made / ".signreel/audit").glob("*.msgpack"))
    done = []
    carry_out = AuditJob.carry_out
    monkeypatch.setattr(AuditJob, "carry_out", lambda job, *rest: done.append(job.name) or carry_out(job, *rest))
    assert (audit(made)["duplicates"], done) == (GROUPS, [])
    lost.unlink()
    damaged.write_bytes(b"\x92")
    assert (audit(made)["duplicates"], sorted(done)) == (GROUPS, [lost.name, damaged.name])


def test_a_damaged_shard_is_named_and_the_rest_is_audited(made):
    (shard,) = made.glob("data/test-*")
    whole = shard.read_bytes()
    start = whole.index(b"\xff\xd8\xff")
    shard.write_bytes(whole[:start] + bytes(40) + whole[start + 40 :])
    found = audit(made)
    assert found["duplicates"] == [["go-1", "go-2"], ["=eat", "eat-2"]]
    assert "1 clip could not be read; the first is 'eat-1'" in found["notes"][0]
    shard.write_bytes(whole)
    assert audit(made)["duplicates"] == GROUPS


def test_a_set_that_cannot_be_written_is_audited_all_the_same(lab, tmp_path, monkeypatch):
    def refuse(folder):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(audit_module, "locked", refuse)  # permissions would not stop root
    copy = hub_copy(lab / "set", tmp_path / "copy")
    before = contents_of(copy)
    found = audit(copy)
    assert (found["duplicates"], "cannot be written" in found["notes"][0]) == (GROUPS, True)
    assert (contents_of(copy), (copy / ".signreel").exists()) == (before, False)


def test_a_set_with_nothing_to_compare_is_not_called_clean(tmp_path):
    signreel.prepare(write_corpus(tmp_path / "corpus", ROWS[:2]), tmp_path / "set", **TINY | {"keep": "motion"})
    assert "copies    not looked for" in str(audit(tmp_path / "set"))
    assert "were not looked for" in signreel.verify(tmp_path / "set").audit[0]


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "format-3", "own-names-0.4.0"])
def test_released_sets_are_audited(tmp_path, name):
    released = Path(__file__).with_name("released_sets") / name
    sets = [shutil.copytree(released, tmp_path / copy) for copy in "ab"]
    found = audit(sets)
    ids = signreel.load(released).ids
    assert found["duplicates"] == [[f"a/{clip_id}", f"b/{clip_id}"] for clip_id in ids]
    assert signreel.verify(sets[0]).clips == len(ids)


def test_mistakes_are_refused_before_any_work(made, lab, tmp_path):
    with pytest.raises(UsageError, match="is not a set"):
        audit(tmp_path)
    assert not (tmp_path / ".signreel").exists()
    with pytest.raises(UsageError, match="more than one SET is named 'set'"):
        audit([made, shutil.copytree(lab / "set", tmp_path / "elsewhere/set")])
    with pytest.raises(UsageError, match="no clip has the id 'stranger'"):
        audit(made, table=write_text(tmp_path / "other.csv", "id,label", "stranger,x"))
    with locked(str(made)), pytest.raises(Locked):
        audit(made)
    assert not (made / ".signreel/audit").exists()
