"""Tables with their own headings or in other formats, labels in file names, and boxes around the signer."""

import json
from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest
from builders import drawn, touch, write_video
from corpora import write_text
from hypothesis import given, settings
from hypothesis import strategies as st

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.datasets.patterns import PathPattern
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.options import SourceOptions


def read(source, **options):
    return read_corpus(source, SourceOptions(**options))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_columns_under_their_own_headings(tmp_path):
    touch(tmp_path, "v/a.MOV")
    table = write_text(
        tmp_path / "t.csv", "Title", "Video File;Text;label;From (ms);To (ms);end", "v/a;hi;7;500;900;22"
    )
    with pytest.raises(UsageError, match=r"line 2: .*it has 'video file', 'text', .*--columns 'path=video file,label="):
        read(table)
    (clip,) = read(table, columns="path=Video File, id=video file,label=text,start=from (ms),end=to (ms)").clips
    assert (clip.id, clip.path, clip.label, clip.start, clip.end) == ("v/a", "v/a.MOV", "hi", 0.5, 0.9)
    assert json.loads(clip.extra) == {"table_label": "7", "end": "22"}
    assert "t.csv was not read" in read(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("path=video,label=gloss", "columns video, gloss was found; it has 'video', 'first_frame'"),
        ("video=path", "--columns takes NAME=HEADING"),
        ("path", "--columns takes NAME=HEADING"),
        ("path=video,start=first_frame", "frame numbers are not read"),
    ],
)
def test_columns_that_cannot_be_used(tmp_path, columns, message):
    with pytest.raises(UsageError, match=message):
        read(write_text(tmp_path / "t.json", '[{"video": "a.mp4", "first_frame": 1}]'), columns=columns)


@pytest.mark.parametrize("layout", ["[{},\n{}]", "{}\n{}"])
def test_json(tmp_path, layout):
    table = write_text(
        tmp_path / "t.json", layout.format('{"Video": "a.mp4", "key": 7}', '{"video": "b.mp4", "n": [1]}')
    )
    clips = read(table, columns={"path": "video", "label": "key"}).clips
    assert [(clip.path, clip.label, clip.extra) for clip in clips] == [
        ("a.mp4", "7", "{}"),
        ("b.mp4", "", '{"n": [1]}'),
    ]
    with pytest.raises(UsageError, match="must be a JSON list"):
        read(write_text(table, '{"a.mp4": "hello"}'))


def test_a_workbook_with_the_cells_that_excel_makes(tmp_path):
    rows = [
        ["Our clips"],
        [],
        [None, "Path", "label", "signer", "start", "end"],
        [None, "a.mp4", True, 7, time(0, 1, 2, 500_000), timedelta(hours=25, seconds=1)],
        [None, "b.mp4", "007", 1.5, 0.1 + 0.2, "1:04"],
        [None, "c.mp4", "#N/A", None, 1.234, None],
    ]
    clips = read(workbook(tmp_path / "t.xlsx", notes=[["Read me"]], clips=rows)).clips
    assert [(clip.label, clip.signer, clip.start, clip.end, clip.line) for clip in clips] == [
        ("TRUE", "7", 62.5, 90_001, 4), ("007", "1.5", 0.3, 64, 5), ("#N/A", None, 1.234, None, 6)
    ]  # fmt: skip


def test_workbooks_that_cannot_be_read_for_certain(tmp_path):
    with pytest.raises(UsageError, match=r"line 2: Excel holds 1:02:00, which is also what it makes of 1:02;"):
        read(workbook(tmp_path / "t.xlsx", a=[["path", "start", "end"], ["a.mp4", time(0), time(1, 2)]]))
    with pytest.raises(UsageError, match="the sheets 'a', 'b' are all tables"):
        read(workbook(tmp_path / "t.xlsx", a=[["path"], ["a.mp4"]], b=[["path"], ["b.mp4"]]))
    with pytest.raises(UsageError, match="not a workbook"):
        read(write_text(tmp_path / "t.xlsx", "path", "a.mp4"))


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{label}_{signer}", "x_y/thank_you_amy.mp4", ("thank_you", "amy", "train", {})),
        ("{signer}_{label}", "amy_thank_you.mp4", ("thank_you", "amy", "train", {})),
        ("{label}_{signer}_{take}", "a_b_amy_02.MOV", ("a_b", "amy", "train", {"take": "02"})),
        ("{split}/{signer}/{label} ({})", "x/Val/bo/1.5 (2).mp4", ("1.5", "bo", "dev", {})),
        ("{label}{signer:d}", "e\u0301te\u0301007.mp4", ("été", "007", "train", {})),
        ("{label}/{label}.{signer}", "test/test.cy/1.png", ("test", "cy", "test", {})),
    ],
)
def test_a_pattern(tmp_path, pattern, name, expected):
    touch(tmp_path, name)
    (clip,) = read(tmp_path, pattern=pattern).clips
    assert (clip.label, clip.signer, clip.split, json.loads(clip.extra)) == expected


def test_files_that_do_not_match_are_counted_and_shown(tmp_path):
    touch(tmp_path, "a_amy.mp4", "x_y/intro.mp4")
    corpus = read(tmp_path, pattern="{label}_{signer}")
    assert (len(corpus.clips), corpus.notes) == (1, ["--pattern does not match 1 file, left out: 'x_y/intro'"])
    with pytest.raises(UsageError, match=r"matches no path.*'a_amy'"):
        read(tmp_path, pattern="{label}_{signer}.mp4")


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*"{}:/_.[]()*\\d2a ", "{label}", "{signer}", "{}", "{n:d}"]), min_size=1).map("".join))
def test_any_pattern_gives_text_or_a_message(pattern):
    try:
        (clip,), _ = PathPattern(pattern).apply([ClipRecord("x", "train", "", "a/a_2.d_2 a.mp4")])
    except UsageError as error:
        assert "--pattern" in str(error)  # noqa: PT017
    else:
        assert clip.label in clip.path


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two people sign side by side, and the third place is empty."""
    folder = tmp_path_factory.mktemp("pair")
    left = np.array(drawn(0).frames[:12])
    right = np.array(drawn(1).frames[:12])
    write_video(folder / "a.mp4", np.concatenate([left, right, np.full_like(left, 90)], axis=2))
    height, width = left.shape[1:3]
    rows = [f"a.mp4,left,0,0,{width},{height}", "a.mp4,right,0.34,0,0.66,1", "a.mp4,nobody,0.7,0,1,1"]
    table = write_text(folder / "t.csv", "path,id,x0,y0,x1,y1", *rows)
    signreel.prepare(table, folder / "boxed", keep="frames,motion,landmarks", workers=1)
    signreel.prepare(table, folder / "native", view="native", keep="frames", workers=1)
    signreel.prepare(folder / "native", folder / "again", keep="frames,motion,landmarks", workers=1)
    return folder, width


@pytest.mark.parametrize("name", ["boxed", "again"])
def test_a_box_says_who_signs(pair, name):
    folder, width = pair
    *people, nobody = signreel.load(folder / name)
    for place, clip in enumerate(people):
        xs = clip.face_box[0], np.mean(clip.view_box[::2]), np.nanmedian(clip.landmarks.body[:, 0, 0])
        assert [x // width for x in xs] == [place] * 3
        assert not any(tube.score for tube in clip.tubes if tube.mean_box[0] // width != place)
    assert (nobody.face_box, np.isnan(nobody.landmarks.body).all()) == (None, True)
    assert np.mean(nobody.view_box[::2]) // width == 2


def test_a_box_that_is_none(tmp_path):
    with pytest.raises(UsageError, match="line 3: x0, y0, x1, y1 must be the signer's left"):
        read(write_text(tmp_path / "t.csv", "path,x0,y0,x1,y1", "a.mp4,,,,", "b.mp4,200,100,50,80"))
