import json
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from builders import TINY, moving_patch, touch, write_video
from corpora import count_requests, write_text

import signreel
from signreel import storage
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.corpus import read_corpus
from signreel.datasets.masks import find_masks
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.options import SourceOptions

CLEAN = """\
path,label,split,signer,start,end,notes
clips/a.mp4,null,train,Zoë,0.5,62.5,"one, two"
clips/b.mp4,007,val,NA,,,
"""
EXPECTED = [
    ClipRecord("clips/a@0.5-62.5", "train", "null", "clips/a.mp4", "", "Zoë", '{"notes": "one, two"}', 0.5, 62.5),
    ClipRecord("clips/b", "dev", "007", "clips/b.mp4", "", "NA", '{"notes": ""}'),
]
ROWS = [
    {
        "path": "clips/a.mp4",
        "label": "null",
        "split": "train",
        "signer": "Zoë",
        "start": 0.5,
        "end": 62.5,
        "notes": "one, two",
    },
    {"path": "clips/b.mp4", "label": "007", "split": "val", "signer": "NA", "start": None, "end": None, "notes": ""},
]


def read(folder, content, name="clips.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [replace(clip, stamp="") for clip in read_corpus(folder / name).clips]


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(f'"one{delimiter} two"', "one, two")


AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Excel's Unicode text": separated("\t").encode("utf-16"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": separated(";").replace(".5", ",5"),
    "three decimals": separated(";").replace(".5", ",500"),
    "sep line": "sep=;\n" + separated(";"),
    "tabs": separated("\t"),
    "header case and spaces": CLEAN.replace("path,label", " Path, LABEL ").replace("notes", "Notes"),
    "title": 'Clips of the "path study,,,\n,,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "short rows": CLEAN.replace("NA,,,", "NA"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "repeated header": CLEAN + CLEAN.splitlines()[0],
    "backslashes": CLEAN.replace("clips/", ".\\clips\\"),
    "minutes": CLEAN.replace("62.5", "1:02.5"),
    "hours": CLEAN.replace("62.5", '"00:01:02,500"'),
    "accents as macOS writes them": CLEAN.replace("ë", "e\u0308"),
    "split case": CLEAN.replace("train", "Train").replace("val", "VALIDATION"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_saved_reads_as_the_clean_one(tmp_path, form):
    assert read(tmp_path, AS_SAVED[form]) == EXPECTED


def test_json_lines_and_parquet(tmp_path):
    assert read(tmp_path, "\n\n".join(map(json.dumps, ROWS)), "clips.jsonl") == EXPECTED
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "made.parquet")
    assert read(tmp_path, (tmp_path / "made.parquet").read_bytes(), "clips.parquet") == EXPECTED


def test_only_the_path_is_needed_and_it_may_be_absolute_or_a_uri(tmp_path):
    touch(tmp_path, "a, b.mp4", "far/c.mp4", "far/d.mp4")
    read(tmp_path, f"path\na, b.mp4\n{tmp_path}/far/c.mp4\nfile://{tmp_path}/far/d.mp4\ngone.mp4\n")
    clips = read_corpus(tmp_path / "clips.csv").clips
    assert [clip.stamp == "missing" for clip in clips] == [False, False, False, True]
    assert (clips[0].id, clips[0].label, clips[0].split) == ("a, b", "", "train")


@pytest.mark.parametrize(
    ("text", "seconds"), [('"1,234.5"', 1234.5), ('"1.234,5"', 1234.5), ("1.500", 1.5), ("90:00", 5400)]
)
def test_times(tmp_path, text, seconds):
    assert read(tmp_path, f"path,start\na.mp4,{text}\n")[0].start == seconds


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 2: the text is not UTF-8"),
        ("file,label\na.mp4,x\n", "line 1: no header with the columns path"),
        ("", "line 1: no header"),
        ("path,label,Label\n", "line 1: two columns are named 'label'"),
        ("path,start\na.mp4,1,5\n", "line 2: a cell has no column name"),
        ('path,start\na.mp4,"1,500"\n', "line 2: '1,500' could be 1.5 or 1500 seconds"),
        ("path;start;end\na.mp4;2,5;1.500\n", "line 2: '1.500' could be 1.5 or 1500 seconds"),
        ("Title\npath,start\n\na.mp4,soon\n", "line 4: 'soon' is not a time"),
        ("path,start\na.mp4,-1\n", "line 2: '-1' is not a time"),
        ("path,start\na.mp4,00:01:02:12\n", "line 2: '00:01:02:12' is not a time"),
        ("path,label\n,orphan\n", "line 2: the path is empty"),
        ('path,label\na.mp4,"open\nb.mp4,x\n', 'line 2: a " is not closed'),
        ("path,id\na.mp4,x\nb.mp4,x\n", "lines 2 and 3 would both have the id 'x'"),
    ],
)
def test_what_cannot_be_read_names_the_file_line_and_cause(tmp_path, content, message):
    with pytest.raises(UsageError, match=rf"clips\.csv[,:] {message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start_time,end_time", "0.5,62.5"),
        ("startTime,stopTime", "0.5,1:02.5"),
        ("Start Time,End Time", "0.5,62.5"),
        ("time_start,time_end", "0.5,62.5"),
        ("start_s,end_seconds", "0.5,62.5"),
        ("Start (sec),End (sec)", "0.5,62.5"),
        ("begin,end", "0.5,62.5"),
        ("start,stop", "0.5,62.5"),
        ("onset,offset", "0.5,62.5"),
        ("start_ms,end_ms", "500,62500"),
        ("start,duration", "0.5,62"),
        ("onset_ms,duration_ms", "500,62000"),
        ("Begin Time - ss.msec,End Time - ss.msec,Duration - ss.msec", "0.500,62.500,62.000"),
        (
            "Begin Time - hh:mm:ss.ms,Begin Time - msec,Begin Time - PAL,End Time - hh:mm:ss.ms,End Time - msec",
            "00:00:00.500,500,00:00:00:12,00:01:02.500,62500",
        ),
        ("start_time,end_time,start_frame,end_frame,offset,duration", "0.5,62.5,12,1562,3,9000"),
        ("start,end,onset,offset", "0.5,62.5,1,2"),
    ],
)
def test_the_usual_spellings_of_a_span(tmp_path, header, cells):
    (clip,) = read(tmp_path, f"path,{header}\na.mp4,{cells}\n")
    assert (clip.id, clip.start, clip.end) == ("a@0.5-62.5", 0.5, 62.5)


def test_other_spellings_in_json_lines_and_parquet(tmp_path):
    rows = [{"path": "a.mp4", "StartTime": 1}, {"path": "a.mp4", "StartTime": 2, "EndTime": 3}]
    clips = read(tmp_path, "\n".join(map(json.dumps, rows)), "clips.jsonl")
    assert [(clip.start, clip.end, clip.extra) for clip in clips] == [(1, None, "{}"), (2, 3, "{}")]
    table = pa.table({"path": ["a.mp4"], "begin_ms": [100], "duration_ms": [timedelta(seconds=0.2)]})
    pq.write_table(table, tmp_path / "clips.parquet")
    assert [(clip.start, clip.end) for clip in read_corpus(tmp_path / "clips.parquet").clips] == [(0.1, 0.3)]


@pytest.mark.parametrize(
    ("header", "first", "second", "message"),
    [
        ("begin,end", "12,76.0", "80,120", "'begin' and 'end' hold only whole numbers, which may be frames"),
        (
            "start,end,start_time,end_time",
            "0,37,0,1.277",
            "0,9,0,0.3",
            "line 2: 'end' gives 37 s, but 'end_time' gives",
        ),
        ("start_ms,duration", "0,900", "900,800", "only one of 'start_ms' and 'duration' names its unit"),
        ("start_ms,end_ms", "0,1.500", "0,900", "line 2: '1.500' could be 1.5 or 1500 milliseconds"),
        ("start,end_frame", "0,30", "30,60", "only half of each span would be read, without 'end_frame'"),
        ("from,end", "0,1.5", "1.5,3", "only half of each span would be read, without 'from'"),
        ("start_frame,end_frame", "0,30", "30,60", "lines 2 and 3 .* whole of a.mp4, .* 'end_frame', 'start_frame'"),
        ("start_time", "0", "1.5", "lines 2 and 3 .* different labels, .* 'start_time'"),
        ("Anfang,Schluss", "0.0,1.5", "1.5,3.0", "lines 2 and 3 .* 'anfang', 'schluss'"),
    ],
)
def test_times_that_cannot_be_read_for_certain_are_named(tmp_path, header, first, second, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, f"path,id,label,{header}\na.mp4,1,cat,{first}\na.mp4,2,dog,{second}\n")


@pytest.mark.parametrize("header", ["start_frame,end_frame", "start_time,width", "offset,duration"])
def test_clips_that_may_be_cut_already_stay_whole_with_a_note(tmp_path, header):
    touch(tmp_path, "a.mp4")
    (clip,) = read(tmp_path, f"path,{header}\na.mp4,30,60\n")
    assert (clip.start, clip.end, set(json.loads(clip.extra))) == (None, None, set(header.split(",")))
    (note,) = read_corpus(tmp_path / "clips.csv").notes
    assert f"whole video, since no span is read from '{header.partition(',')[0]}'" in note


def test_two_annotations_of_one_clip_are_no_spans(tmp_path):
    touch(tmp_path, "a.mp4")
    read(tmp_path, "path,id,label,duration,score,end_handshape\na.mp4,1,cat,900,0.9,B\na.mp4,2,dog,900,0.4,S\n")
    corpus = read_corpus(tmp_path / "clips.csv")
    assert ([(clip.start, clip.end) for clip in corpus.clips], corpus.notes) == ([(None, None)] * 2, [])


def test_a_split_name_is_safe_in_a_file_name(tmp_path):
    assert read(tmp_path, "path,split\na.mp4,../Test-unseen\n")[0].split == "test_unseen"
    with pytest.raises(UsageError, match="would both be named a_b"):
        read(tmp_path, "path,split\na.mp4,a-b\nb.mp4,a b\n")


NFC, NFD = "caf\u00e9", "cafe\u0301"
MIXED_FORMS = pytest.mark.parametrize(("written", "on_disk"), [(NFC, NFD), (NFD, NFC)], ids=["NFC", "NFD"])


@MIXED_FORMS
def test_accents_need_not_be_in_the_form_that_the_disk_has(tmp_path, written, on_disk):
    touch(tmp_path, f"{on_disk}/a/{written}.mp4", f"{on_disk}/{on_disk}/1.png", f"{on_disk}.mp4")
    rows = [f"{written}/a/{written}.mp4,{NFC}", f"{written}/{written},{NFD}", f"{tmp_path}/{written}.mp4,{NFD}"]
    clips = read_corpus(write_text(tmp_path / "clips.csv", "path,split", *rows, f"{written}2.mp4,{NFC}")).clips
    assert [clip.id for clip in clips] == [f"{NFC}/a/{NFC}", f"{NFC}/{NFC}", f"{tmp_path}/{NFC}", f"{NFC}2"]
    assert [clip.stamp == "missing" for clip in clips] == [False, False, False, True]
    assert all((tmp_path / clip.path).exists() for clip in clips[:3])
    assert {clip.split for clip in clips} == {NFC}
    assert read_corpus(tmp_path / f"{on_disk}.mp4").clips[0].id == NFC


def test_other_forms_on_a_bucket_cost_one_listing_for_each_folder(tmp_path, monkeypatch):
    bucket = f"memory://{tmp_path.name}"
    rows = [f"{NFC}/{NFC}{n}.mp4" for n in range(100)]
    for row in rows:
        storage.write_bytes(f"{bucket}/{row.replace(NFC, NFD)}", b"x")
    requests = count_requests(monkeypatch)
    clips = read_corpus(write_text(tmp_path / "clips.csv", "path", *rows), SourceOptions(source_root=bucket)).clips
    assert "missing" not in {clip.stamp for clip in clips}
    assert requests["entries"] == 2
    assert requests["find"] < 2 * len(rows) + 5


@MIXED_FORMS
def test_masks_and_boxes_are_found_by_an_id_in_either_form(tmp_path, written, on_disk):
    touch(tmp_path, f"masks/{on_disk}/1.png")
    masks = find_masks(f"{tmp_path}/masks", str(tmp_path), [ClipRecord(written, "train", "", "a.mp4")])
    assert (tmp_path / "masks" / masks[written][0] / "1.png").exists()
    write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", f"{on_disk},1,2,30,40")
    write_text(tmp_path / "BBox" / on_disk / "0000.txt", "1,2,30,40,1")
    for boxes in ("boxes.csv", "BBox"):
        assert read_boxes(tmp_path / boxes, [written], "BOXES")[written].tolist() == [[1, 2, 30, 40]]


def test_recrop_finds_originals_that_a_copy_has_respelled(tmp_path):
    video = write_video(tmp_path / f"source/{NFD}.mp4", moving_patch(4))
    signreel.prepare(write_text(tmp_path / "source/clips.csv", "path", f"{NFC}.mp4"), tmp_path / "set", **TINY)
    (tmp_path / "copy").mkdir()
    video.rename(tmp_path / f"copy/{NFC}.mp4")
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", f"{NFD},0,0,60,60")
    signreel.recrop(tmp_path / "set", boxes, tmp_path / "out", source_root=tmp_path / "copy")
    assert [(clip.id, clip.num_frames) for clip in signreel.load(tmp_path / "out")] == [(NFC, 4)]


def test_a_folder_says_that_its_table_was_not_read(tmp_path):
    touch(tmp_path, "clips/a.mp4")
    read(tmp_path, CLEAN)
    assert read_corpus(tmp_path).notes[0].startswith("clips.csv was not read")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (['"He said', 'goodbye"', "x"], None),
        (['"Open', "x", '"Hello," she said'], None),
        (['"Open', '"closed"', '5" tall'], ['"Open', "closed", '5" tall']),
        (['"two\nlines"', '"a\ttab"', '"Say ""hi"""'], ["two\nlines", "a\ttab", 'Say "hi"']),
    ],
)
@pytest.mark.parametrize("form", ["{path}\t{label}", "{label}\t{path}", "{path}\t{label}\t{signer}"])
def test_quotation_marks_never_join_rows_of_a_tsv_file(tmp_path, form, cells, labels):
    rows = [form.format(path=f"{n}.mp4", label=cell, signer="amy") for n, cell in enumerate(cells)]
    clips = read(tmp_path, "\n".join([form.format(path="path", label="label", signer="signer"), *rows]), "clips.tsv")
    assert [(clip.id, clip.label) for clip in clips] == list(zip("012", labels or cells, strict=True))


def test_a_quoted_cell_of_a_csv_file_may_have_lines_but_no_rows(tmp_path):
    assert read(tmp_path, 'path,label\na.mp4,"Hello\nyes, sir"\n')[0].label == "Hello\nyes, sir"
    with pytest.raises(UsageError, match='line 2: a " opens here and closes in line 3'):
        read(tmp_path, 'path,label\na.mp4,"He said\nb.mp4,goodbye"\n')


def test_joined_tables_and_pasted_names(tmp_path):
    pasted = CLEAN.replace("Zoë", "\u202aZoë\u200b \u202c").replace("label", "label\u200b").splitlines(keepends=True)
    assert read(tmp_path, "".join(["\ufeff", *pasted[:2], "\ufeff", pasted[0], pasted[2]])) == EXPECTED


def test_names_that_look_alike_are_one(tmp_path):
    touch(tmp_path, "\u200ethank\xa0you.mp4")
    assert read_corpus(tmp_path).clips[0].label == "thank you"
    assert read(tmp_path, "path,label\na.mp4,thank\xa0you\n")[0].label == "thank you"
    write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "\u202aa\u200b,1,2,30,40")
    assert list(read_boxes(tmp_path / "boxes.csv", ["a"], "BOXES")) == ["a"]


def typed_table(folder, kind, rows):
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), folder / "t.parquet")
        return folder / "t.parquet"
    return write_text(folder / f"t.{kind}", *map(json.dumps, rows if kind == "jsonl" else [rows]))


@pytest.mark.parametrize("kind", ["json", "jsonl", "parquet"])
def test_numbers_and_lists_read_as_a_spreadsheet_shows_them(tmp_path, kind):
    nan = float("nan")
    rows = [
        {"path": "a.mp4", "id": 7.0, "label": ["A", "B"], "signer": 1.0, "split": nan, "more": [nan, 2.0]},
        {"path": "b.mp4", "id": nan, "label": [], "signer": 1, "split": nan, "more": None},
        {"path": None, "id": nan, "label": None, "signer": nan, "split": nan, "more": None},
        {"path": "c.mp4", "id": 1.5, "label": ["nan"], "signer": nan, "split": nan, "more": None},
    ]
    clips = read_corpus(typed_table(tmp_path, kind, rows)).clips
    assert [(clip.id, clip.label, clip.signer, clip.split) for clip in clips] == [
        ("7", "A B", "1", "train"),
        ("b", "", "1", "train"),
        ("1.5", "nan", None, "train"),
    ]
    assert clips[0].extra == '{"more": [null, 2.0]}'


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ('"signer": ["amy", "bo"]', r'line 1: the signer must be one text or number, not \["amy", "bo"\]'),
        ('"label": {"en": "cat"}', "line 1: the label must be one text or number"),
        ('"label": [["A", "B"], ["C"]]', "line 1: the label's part must be one text or number"),
        ('"label": "A", "label": "B"', "two values for 'label'"),
    ],
)
def test_json_that_gives_no_one_value(tmp_path, members, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, f'{{"path": "a.mp4", {members}}}', "clips.jsonl")


def test_parquets_narrow_floats_and_bytes(tmp_path):
    times = {name: pa.array([value], pa.float32()) for name, value in (("start", 0.2), ("end", 62.12))}
    pq.write_table(pa.table({"path": [b"a.mp4"], "label": ["é".encode()], **times}), tmp_path / "t.parquet")
    (clip,) = read_corpus(tmp_path / "t.parquet").clips
    assert (clip.id, clip.label, clip.start, clip.end) == ("a@0.2-62.12", "é", 0.2, 62.12)
