import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from builders import TINY, column_of, files_with, run_main, shards_of, write_corpus
from corpora import write_text

import signreel
from signreel.datasets.corrections import CorrectionsTable
from signreel.errors import UsageError
from signreel.pipeline.verify import VerificationFailed
from signreel.sets import query
from signreel.sets.columns import COLUMNS
from signreel.sets.fates import read_lost
from signreel.transforms.pool import ChildProcess

RELEASED = Path(__file__).with_name("released_sets")
ROWS = [
    {"id": f"{signer}.{n}", "path": f"{signer}/{n}.mp4", "label": label, "signer": signer, "split": split}
    | {"frames": 2 + n, "age": age, "Dialect": "north" if n else "", "code": f"00{n}"}
    for signer, split, age in (("amy", "train", 9), ("bo", "train", 31), ("cy", "test", 40))
    for n, label in enumerate(["eat", "go", "no"])
]


class Brightness(signreel.Stage):
    writes = (signreel.Column("brightness"),)

    def process(self, clip):
        return {"brightness": clip.frames.mean()}


def make(folder, rows=ROWS, **options):
    (folder / "src").mkdir(parents=True)
    (folder / "src/broken.mp4").write_bytes(b"no video")
    broken = {"id": "broken", "path": "broken.mp4", "label": "lost", "signer": "cy", "split": "test"}
    signreel.prepare(
        write_corpus(folder / "src", [*rows, broken]), folder / folder.name, max_rejects=1, **TINY | options
    )
    return folder / folder.name


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Its source is gone."""
    made = make(tmp_path_factory.mktemp("sets") / "first", keep="frames,motion")
    shutil.rmtree(made.parent / "src")
    return made


def lost_of(out):
    return {clip.id: (clip.split, clip.label) for clip in read_lost(str(out), signreel.load(out).manifest)}


def test_a_copy_has_the_same_rows_and_starts_no_child(first, tmp_path, monkeypatch):
    monkeypatch.setattr(ChildProcess, "start", lambda _: pytest.fail("a child was started"))
    signreel.curate(first, tmp_path / "out")
    before = signreel.load(first)
    after = signreel.load(tmp_path / "out")
    assert list(after.columns(*after.column_names)) == list(before.columns(*before.column_names))
    assert (after.manifest.stages, lost_of(tmp_path / "out")) == (before.manifest.stages, {"broken": ("test", "lost")})
    assert signreel.verify(tmp_path / "out").clips == 9
    shards = shards_of(tmp_path / "out")
    signreel.curate(first, tmp_path / "out")
    assert shards_of(tmp_path / "out") == shards


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("num_frames >= 4 and not truncated and len(doubts) < 9", "amy.2 bo.2 cy.2"),
        ("extra.age > 10 and label = 'go'", "bo.1 cy.1"),
        ("(extra->>'age') = '9' and dialect is null", "amy.0"),
        ("code = '001' and source.path like 'bo/%'", "bo.1"),
        ("row_number() over (partition by signer order by num_frames) = 1", "amy.0 bo.0 cy.0"),
    ],
)
def test_where(first, tmp_path, where, kept):
    signreel.curate(first, tmp_path / "out", where=where)
    assert sorted(signreel.load(tmp_path / "out").ids) == kept.split()


@pytest.mark.parametrize(
    "where",
    [
        "nmu_frames > 1",
        "num_frames >",
        "num_frames",
        "",
        "count(*) > 1",
        "true; select 1",
        "id in (from read_text('*'))",
    ],
)
def test_a_wrong_condition_gets_one_line_with_the_columns(first, tmp_path, where):
    with pytest.raises(UsageError, match=r"^--where fails \(.*\); the columns are id, split, .*num_frames.*dialect"):
        signreel.curate(first, tmp_path / "out", where=where)
    assert not (tmp_path / "out").exists()


def test_a_lost_clip_stays_unless_the_condition_rules_it_out(first, tmp_path):
    signreel.curate(first, tmp_path / "long", where="num_frames > 2")
    signreel.curate(tmp_path / "long", tmp_path / "go", where="label = 'go'")
    assert (list(lost_of(tmp_path / "long")), lost_of(tmp_path / "go")) == (["broken"], {})
    assert signreel.load(tmp_path / "go").manifest.filtered_from("test") == 2
    card = (tmp_path / "go/README.md").read_text()
    assert "Copied from first. The condition “num\\_frames \\> 2” left out 3 clips.\n- Copied from long." in card


def test_a_table_corrects_rows_and_lost_clips(first, tmp_path):
    table = write_text(
        tmp_path / "fix.csv", "\ufeffID;Label;Split\r\namy.0;drink;\r\nbo.1;;Validation\r\nbroken;found;\r\n"
    )
    out = tmp_path / "out"
    signreel.curate(first, out, table=table, where="label != 'eat'")
    assert column_of(out, "label")["amy.0"] == "drink"
    assert (column_of(out, "label", "dev"), lost_of(out)) == ({"bo.1": "go"}, {"broken": ("test", "found")})
    with pytest.raises(UsageError, match=r"line 3: no clip has the id 'amy\.7'"):
        signreel.curate(first, out, table=write_text(table, "id,label\namy.0,a\namy.7,b\n"))


def test_new_splits_move_lost_clips_too(first, tmp_path):
    out = tmp_path / "out"
    signreel.curate(first, out, splits="dev=cy,test=Amy")
    assert {name[:2]: split for name, split in column_of(out, "split").items()} == {
        "am": "test",
        "bo": "train",
        "cy": "dev",
    }
    assert (lost_of(out), signreel.verify(out).leaks) == ({"broken": ("dev", "lost")}, [])


def test_a_stage_reads_frames_that_are_then_dropped(first, tmp_path):
    out = tmp_path / "out"
    signreel.curate(first, out, stages=[Brightness()], keep="brightness")
    clips = signreel.load(out)
    assert (clips[0].frames, clips[0].motion, clips[0].face_box) == (None, None, None)
    assert clips[4]["brightness"] == pytest.approx(signreel.load(first)[4].frames.mean())
    assert not files_with(out, signreel.load(first)[0].encoded_frames[0])
    signreel.curate(
        out, tmp_path / "bright", where=f"brightness > {np.median([c['brightness'] for c in clips]) + 0.01}"
    )
    assert len(signreel.load(tmp_path / "bright")) == 4
    with pytest.raises(UsageError, match="Brightness reads 'frames', which"):
        signreel.curate(out, tmp_path / "again", stages=[Brightness()])
    with pytest.raises(UsageError, match="--keep takes brightness, not 'frames'"):
        signreel.curate(out, tmp_path / "again", keep="frames")


def test_merging(first, tmp_path):
    second = make(tmp_path / "second", ROWS[:2])
    out = tmp_path / "out"
    with pytest.raises(UsageError, match="only one has motion; choose what both have with --keep"):
        signreel.curate([first, second], out)
    with pytest.raises(UsageError, match=r"the id 'amy\.0'.*; pass --prefix-ids"):
        signreel.curate([first, second], out, keep="frames")
    with pytest.raises(UsageError, match="the first has size 32, not 16"):
        signreel.curate([second, make(tmp_path / "third", ROWS[:1], size=16)], out, prefix_ids=True)
    done = run_main("curate", first, second, out, "--keep", "frames", "--prefix-ids")
    assert "11 written of 11" in done.stdout, done.stderr
    merged = signreel.load(out)
    assert merged["second/amy.1"].encoded_frames == signreel.load(second)["amy.1"].encoded_frames
    assert [each.location for each in merged.manifest.parents] == [str(first), str(second)]
    assert list(lost_of(out)) == ["first/broken", "second/broken"]
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1\nsecond/amy.1,0,0,16,16\n")
    assert signreel.recrop(out, boxes, tmp_path / "cropped", workers=1).counts.written == 1


def test_one_sets_removed_id_says_nothing_of_anothers(tmp_path):
    one = make(tmp_path / "one", ROWS[:2])
    other = make(tmp_path / "other", [ROWS[0], ROWS[2]])
    signreel.remove(one, ids=write_text(tmp_path / "ids", "amy.0\nbroken\n"))
    signreel.curate([one, other], tmp_path / "out")
    assert (signreel.load(tmp_path / "out").ids, signreel.verify(tmp_path / "out").clips) == (
        ["amy.1", "amy.0", "amy.2"],
        3,
    )


def test_a_stricter_rerun_needs_prune(first, tmp_path):
    out = tmp_path / "out"
    signreel.curate(first, out)
    with pytest.raises(UsageError, match="--prune"):
        signreel.curate(first, out, where="signer = 'bo'")
    assert signreel.curate(first, out, where="signer = 'bo'", prune=True).counts.written == 3
    assert "3" in str(signreel.curate(first, tmp_path / "dry", where="signer = 'bo'", dry_run=True))
    assert not (tmp_path / "dry").exists()


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "format-3"])
def test_released_sets_can_be_curated(tmp_path, name):
    signreel.curate(RELEASED / name, tmp_path / "out", where="width > 0")
    before = signreel.load(RELEASED / name)
    after = signreel.load(tmp_path / "out")
    assert list(after.columns(*before.column_names)) == list(before.columns(*before.column_names))
    assert signreel.verify(tmp_path / "out").clips == len(before)


def test_no_file_names_the_makers_folders_and_moved_sets_find_their_parents(tmp_path):
    made = make(tmp_path / "lab", ROWS[:4])
    signreel.curate(made, made.parent / "child")
    signreel.export(made.parent / "child", made.parent / "tars", format="webdataset")
    assert [name for name in files_with(made.parent, str(tmp_path).encode()) if ".signreel" not in name] == []
    moved = shutil.copytree(made.parent, tmp_path / "elsewhere")
    alone = shutil.move(made.parent / "child", tmp_path / "alone")
    assert signreel.load(alone).manifest.parent.location == str(made)
    signreel.remove(moved / "lab", signer="bo")
    for name in ("child", "tars"):
        with pytest.raises(VerificationFailed, match=f"stale: .*{moved / 'lab'}, which has changed"):
            signreel.verify(moved / name)


def test_a_source_in_the_home_folder_is_named_from_there(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "amy"))
    out = tmp_path / "out"
    signreel.prepare(write_corpus(tmp_path / "amy/videos", ROWS[:1]), out, **TINY)
    assert json.loads((out / "manifest.json").read_text())["source_root"] == "~/videos"
    assert signreel.load(out).manifest.source_root == str(tmp_path / "amy/videos")


def test_a_publisher_gives_what_croissant_requires(first, tmp_path):
    out = tmp_path / "out"
    signreel.curate(first, out, license="CC-BY-4.0", creator="A <lab>")
    assert "croissant.json lacks url, datePublished;" in signreel.verify(out).notes[0]
    card = (out / "README.md").read_text()
    assert "- Made by: A \\<lab\\>" in (card)
    assert "--url, --date-published" in card
    signreel.curate(first, out, url="https://example.org/set", date_published="2026-01-31")
    said = json.loads((out / "croissant.json").read_text())
    assert (said["license"], said["creator"]["name"], said["datePublished"]) == ("CC-BY-4.0", "A <lab>", "2026-01-31")
    assert signreel.verify(out).notes == []
    with pytest.raises(UsageError, match="--date-published must be a date"):
        signreel.curate(first, out, date_published="31/1/2026")


def test_a_condition_forgets_a_name_that_is_removed(first, tmp_path):
    out = tmp_path / "out"
    signreel.curate(first, out, where="signer in ('amy', 'bo')")
    signreel.remove(out, signer="amy")
    assert [each.where for each in signreel.load(out).manifest.curations] == ["signer in ('(removed)', 'bo')"]


class FrameRate(signreel.Stage):
    writes = (signreel.Column("frame_rate"),)

    def process(self, clip):
        return {"frame_rate": clip.num_frames}


def test_where_reads_a_users_column_that_is_named_like_a_field_of_the_footer(first, tmp_path):
    signreel.curate(first, tmp_path / "own", stages=[FrameRate()])
    signreel.curate(tmp_path / "own", tmp_path / "out", where="frame_rate > 3")
    assert signreel.load(tmp_path / "out").ids == ["amy.2", "bo.2", "cy.2"]


def test_where_reads_a_key_of_extra_in_whatever_case_each_clip_has_it():
    rows = [{"extra": '{"Age": "9"}'}, {"extra": '{"age": "31"}'}, {"extra": "{}"}]
    assert query.evaluate("age < 10", rows, [COLUMNS["extra"]]) == [True, False, None]


def test_a_table_corrects_the_decomposed_id_of_an_older_set(tmp_path):
    table = write_text(tmp_path / "t.csv", "id,label", "caf\u00e9,coffee")
    assert CorrectionsTable.open(table, {"cafe\u0301"}, lambda _: False).cell("cafe\u0301", "label") == "coffee"


@pytest.mark.parametrize("name", ["format-1", "format-3", None])
def test_the_footer_gives_what_the_columns_hold(first, name):
    clips = signreel.load(RELEASED / name if name else first)
    small = ["id", "doubts", "width", "height", "face_box", "face_origin", "hands_found"]
    stored = [{each: row[each] for each in small} for row in clips.columns(*small, "times")]
    assert list(clips.columns(*small)) == stored


class LabelLength(signreel.Stage):
    reads = ("label",)
    writes = (signreel.Column("letters", "int32"),)

    def process(self, clip):
        return {"letters": len(clip.label)}


def test_a_column_that_was_made_from_a_label_does_not_outlive_it(tmp_path):
    made = make(tmp_path / "lab", ROWS[:2], stages=[LabelLength()])
    relabel = write_text(tmp_path / "fix.csv", "id,label", "amy.0,drink")
    with pytest.raises(UsageError, match=r"'letters' was made from the label.*stages=.*--keep frames$"):
        signreel.curate(made, tmp_path / "out", table=relabel)
    signreel.curate(made, tmp_path / "renamed", table=write_text(tmp_path / "who.csv", "id,signer", "amy.0,di"))
    signreel.curate(made, tmp_path / "dropped", table=relabel, keep="frames")
    assert signreel.load(tmp_path / "dropped").own_columns == {}
    signreel.curate(made, tmp_path / "out", table=relabel, stages=[LabelLength()])
    assert column_of(tmp_path / "out", "letters") == {"amy.0": 5, "amy.1": 2}


def test_nor_in_a_set_that_was_cropped_again(tmp_path):
    made = make(tmp_path / "lab", ROWS[:1], stages=[LabelLength()])
    cropped = tmp_path / "cropped"
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "amy.0,0,0,16,16")
    signreel.recrop(made, boxes, cropped, workers=1)
    table = write_corpus(tmp_path / "lab/src", [ROWS[0] | {"label": "drink"}])
    signreel.prepare(table, made, stages=[LabelLength()], **TINY)
    signreel.recrop(made, boxes, cropped, workers=1)
    assert column_of(cropped, "letters") == {"amy.0": 5}
    relabel = write_text(tmp_path / "fix.csv", "id,label", "amy.0,go")
    with pytest.raises(UsageError, match="'letters' was made from the label"):
        signreel.curate(cropped, tmp_path / "out", table=relabel)
    signreel.curate(cropped, tmp_path / "out", table=relabel, stages=[LabelLength()])
    assert column_of(tmp_path / "out", "letters") == {"amy.0": 2}
