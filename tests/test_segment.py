"""`segment` finds who signs when in recordings that are spliced from real clips, and `prepare` reads its rows."""

import csv
import json
import shutil
from itertools import chain

import cv2
import numpy as np
import pytest
from builders import made_once, moving_patch, run_main, touch, write_video

import signreel
from signreel.errors import UsageError
from signreel.media.frames import Span
from signreel.media.video import VideoReader
from signreel.pipeline.watching import Watcher, _spans_of

RATE = 30  # as the signer clips have
TITLE_FRAMES = 30
DISSOLVE_FRAMES = 12
INSET = (1040, 540, 1253, 700)  # a sixth of the frame's width


def frames_of(path, size=(640, 480)):
    return [frame.rgb(size) for frame in VideoReader(str(path), Span()).read()]


def bystanders(data, size):
    return frames_of(next((data / "several-people").iterdir()), size)


def dissolved(first, second):
    """Return the frames of two shots, which overlap in a dissolve."""
    shares = np.linspace(0, 1, DISSOLVE_FRAMES + 2)[1:-1]
    pairs = zip(first[-DISSOLVE_FRAMES:], second, shares, strict=False)
    blended = [cv2.addWeighted(earlier, 1 - share, later, share, 0) for earlier, later, share in pairs]
    return first[:-DISSOLVE_FRAMES] + blended + second[DISSOLVE_FRAMES:]


def write_programme(data, folder):
    """Write a title, a cut to one signer, a cut to another and a dissolve to a third. Return when each shot lasts."""
    again, book, night = (frames_of(data / f"signers/{word}.mkv") for word in ("again", "book", "night"))
    title = [np.full((480, 640, 3), (20, 40, 120), np.uint8)] * TITLE_FRAMES
    again = again[:44]  # so that the cut falls in the middle of a sign
    book = book[24:]
    write_video(folder / "programme.mp4", title + again + dissolved(book, night), rate=RATE)
    second_cut = TITLE_FRAMES + len(again)
    dissolve_end = second_cut + len(book)
    return {
        "again": (TITLE_FRAMES / RATE, second_cut / RATE),
        "book": (second_cut / RATE, (dissolve_end - DISSOLVE_FRAMES) / RATE),
        "night": (dissolve_end / RATE, (dissolve_end - DISSOLVE_FRAMES + len(night)) / RATE),
    }


def write_inset(data, folder):
    """Write a signer in a corner of a programme, which cuts from two people to a photo in the middle of the sign."""
    left, top, right, bottom = INSET
    signer = frames_of(data / "signers/again.mkv", (right - left, bottom - top))
    photo = cv2.resize(cv2.imread(str(min((data / "scenes").rglob("*.jpg")))), (1280, 720))
    behind = chain(bystanders(data, (1280, 720))[:36], [photo] * len(signer))
    frames = [picture.copy() for picture, _ in zip(behind, signer, strict=False)]
    for frame, inset in zip(frames, signer, strict=True):
        frame[top:bottom, left:right] = inset
    write_video(folder / "inset.mp4", frames, rate=RATE, options={"preset": "veryfast"})


def write_videos(data, folder):
    shots = write_programme(data, folder / "videos")
    (folder / "shots.json").write_text(json.dumps(shots))
    write_inset(data, folder / "videos")
    pairs = zip(frames_of(data / "signers/again.mkv"), frames_of(data / "signers/learn.mkv"), strict=False)
    write_video(folder / "videos/=two <b>.mp4", [np.hstack(pair)[:, 80:-80] for pair in pairs], rate=RATE)
    write_video(folder / "videos/talking.mp4", bystanders(data, (640, 360))[:40], rate=12)
    touch(folder, "videos/broken.mp4")


@pytest.fixture(scope="module")
def segmented(data, tmp_path_factory):
    def build(folder):
        write_videos(data, folder)
        run = run_main("segment", "videos", "spans.csv", "--elan", "elan", "--workers", 1, cwd=folder)
        assert run.returncode == 0, run.stderr
        (folder / "printed.txt").write_text(run.stdout)

    return made_once(tmp_path_factory, "segmented", build)


@pytest.fixture
def lab(segmented, tmp_path, monkeypatch):
    """A copy of that folder, in which nothing may be watched again."""
    monkeypatch.setattr(Watcher, "_run", lambda _, requests, *__: only_broken(requests))
    return shutil.copytree(segmented, tmp_path / "lab")


def only_broken(requests):
    assert [request.path for request in requests] == ["broken.mp4"]


def rows_in(table, video):
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["path"] == f"videos/{video}"]
    return [row | {name: float(row[name]) for name in ("start", "end", "x0", "y0", "x1", "y1")} for row in rows]


def raised_seconds(data, word):
    """Return the times in a signer clip at which a raised hand was model-labelled."""
    return [
        int(frame) / RATE for frame in json.loads((data / "fingertips.json").read_text())[f"{word}.mkv"]["fingertips"]
    ]


def test_each_shot_has_a_row_that_stays_inside_it(segmented):
    shots = json.loads((segmented / "shots.json").read_text())
    rows = rows_in(segmented / "spans.csv", "programme.mp4")
    assert len(rows) == len(shots)
    for row, (start, end) in zip(rows, shots.values(), strict=True):
        assert start - 0.001 <= row["start"] < row["end"] <= end
    assert rows[0]["end"] == rows[1]["start"] == pytest.approx(shots["book"][0], abs=0.001)


def test_an_inset_keeps_one_row_across_a_cut_behind_it(segmented, data):
    (row,) = rows_in(segmented / "spans.csv", "inset.mp4")
    raised = raised_seconds(data, "again")
    assert row["start"] <= min(raised) < max(raised) <= row["end"]
    left, top, right, bottom = INSET
    assert left - 20 <= row["x0"] < row["x1"] <= right + 20
    assert top - 20 <= row["y0"] < row["y1"] <= bottom + 20


def test_two_who_sign_get_a_row_each(segmented):
    left, right = sorted(rows_in(segmented / "spans.csv", "=two <b>.mp4"), key=lambda row: row["x0"])
    assert {left["person"], right["person"]} == {"1", "2"}
    assert left["x1"] < right["x0"]


def test_people_who_do_not_sign_get_none(segmented):
    assert rows_in(segmented / "spans.csv", "talking.mp4") == []


def test_a_bad_file_is_rejected_with_its_reason_and_names_stay_text(segmented):
    assert "rejected  broken: " in (segmented / "printed.txt").read_text()
    page = (segmented / "spans.html").read_text()
    assert ("=two &lt;b&gt;" in page, "<b>.mp4" in page, "broken" in page) == (True, False, True)


def test_prepare_makes_the_same_clips_of_the_table_and_of_the_elan_files(lab):
    options = {"view": "whole", "size": 32, "keep": "frames", "workers": 1}
    signreel.prepare(lab / "spans.csv", lab / "of table", **options)
    signreel.prepare(lab / "videos", lab / "of elan", annotations=lab / "elan", **options)
    of_table, of_elan = (
        {clip.id: (clip.times.tolist(), clip.view_box) for clip in signreel.load(lab / name)}
        for name in ("of table", "of elan")
    )
    assert len(of_table) == 6
    assert of_table == of_elan


def test_the_default_view_is_on_the_rows_signer(lab):
    signreel.prepare(lab / "spans.csv", lab / "set", workers=1, limit=3)
    for clip in signreel.load(lab / "set"):
        left, top, right, bottom = clip.face_box
        assert float(clip.extra["x0"]) < left < right < float(clip.extra["x1"])
        assert float(clip.extra["y0"]) < top < bottom < float(clip.extra["y1"])


def test_other_limits_need_no_second_look(lab):
    summary = signreel.segment(lab / "videos", lab / "spans.csv", min_seconds=0.3, max_seconds=0.7)
    rows = rows_in(lab / "spans.csv", "inset.mp4")
    assert len(rows) > 1
    assert all(0.3 <= row["end"] - row["start"] <= 0.701 for row in rows)
    assert list(summary.rejects) == ["broken"]


def test_a_cue_gets_its_signers_box_and_one_with_no_signing_is_left_out(lab):
    (lab / "cues").mkdir()
    (lab / "cues/inset.srt").write_text("1\n00:00:00,500 --> 00:00:01,800\n=again, please\n")
    (lab / "cues/talking.srt").write_text("1\n00:00:00,500 --> 00:00:01,800\nHello\n")
    (unlabelled,) = rows_in(lab / "spans.csv", "inset.mp4")
    summary = signreel.segment(lab / "videos", lab / "spans.csv", annotations=lab / "cues")
    assert (summary.rows, "left out 1 cue during which nobody signs" in summary.notes) == (1, True)
    signreel.prepare(lab / "spans.csv", lab / "set", view="whole", size=32, keep="frames", workers=1)
    (clip,) = signreel.load(lab / "set")
    assert clip.label == "=again, please"
    assert float(clip.extra["x0"]) == pytest.approx(unlabelled["x0"], abs=10)


def test_what_a_person_has_edited_is_not_replaced(lab):
    with (lab / "elan/inset.eaf").open("a") as file:
        file.write("<!-- checked -->")
    summary = signreel.segment(lab / "videos", lab / "spans.csv", elan=lab / "elan")
    assert (lab / "elan/inset.eaf").read_text().endswith("<!-- checked -->")
    assert any("inset.eaf" in note for note in summary.notes)

    (lab / "spans.csv").write_text("mine")
    with pytest.raises(UsageError, match="--overwrite"):
        signreel.segment(lab / "videos", lab / "spans.csv")
    assert (lab / "spans.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["clip.mp4", "spans.txt"], 2, "must end in .csv"),
        (["clip.mp4", "spans.csv", "--min-seconds", 9, "--max-seconds", 3], 2, "is more than --max-seconds"),
        (["clip.mp4", "spans.csv", "--shift", 2], 2, "go with --annotations"),
        (["clip.mp4", "spans.csv", "--elan", "clip.mp4"], 2, "is a file"),
        (["missing", "spans.csv"], 2, "missing"),
        (["broken.mp4", "spans.csv"], 1, "no video could be read"),
    ],
)
def test_a_mistake_gets_one_line_and_no_table(tmp_path, arguments, status, message):
    write_video(tmp_path / "clip.mp4", moving_patch(2))
    touch(tmp_path, "broken.mp4")
    run = run_main("segment", *arguments, "--quiet", cwd=tmp_path)
    assert (run.returncode, len(run.stderr.splitlines()), message in run.stderr) == (status, 1, True), run.stderr
    assert not (tmp_path / "spans.csv").exists()


@pytest.mark.parametrize("seconds", [0, 3, 89, 91, 7200])
def test_spans_of_about_a_minute_cover_a_recording_and_overlap(seconds):
    spans = _spans_of(seconds)
    assert (spans[0][0], spans[-1][1]) == (None, None)
    assert all((end or seconds) - (start or 0) < 100 for start, end in spans)
    assert all(spans[number][0] < spans[number - 1][1] for number in range(1, len(spans)))
