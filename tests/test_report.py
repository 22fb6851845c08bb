import base64
import re
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
from builders import difference, moving_patch, prepare_row, signer_frames, write_frames, write_shard, write_video

import signreel
from signreel.media.images import decode_image
from signreel.reports.page import write_report
from signreel.reports.pictures import COLOURS, busiest_frame, scene_picture
from signreel.sets.fates import Lost


def test_size_does_not_grow_with_the_corpus(demo, tmp_path):
    row = prepare_row(write_frames(tmp_path / "clip", moving_patch(1)))
    like = signreel.load(demo / "set")

    def page_of(count):
        rows = ({**row, "id": f"{n:05d}" * 500, "doubts": ["no_face"] if n % 2 else []} for n in range(count))
        shard = write_shard(str(tmp_path), f"data/train-{count:016d}.parquet", rows, like)
        rejects = [Lost("x" * 5000, "train", "", None, "x.mp4", "unreadable", "y" * 5000)] * count
        write_report(str(tmp_path), replace(like.manifest, shards=[shard]), rejects)
        return (tmp_path / "report.html").read_text()

    small = page_of(220)  # this has just enough doubtful clips to fill their table
    large = page_of(1100)
    assert len(large) < 1.01 * len(small) < 2_500_000
    assert large.count("<img") == 24


def test_the_pictures_show_every_signer_and_the_labels_are_counted(demo, tmp_path):
    row = prepare_row(write_frames(tmp_path / "clip", moving_patch(1)))
    like = signreel.load(demo / "set")
    signers = ["busy"] * 60 + ["b", "c", "d"]
    labels = ["<i>yes</i>"] * 60 + ["no", "", ""]
    rows = [
        {**row, "id": f"{number}{doubts}", "split": "train", "signer": signer, "label": label, "doubts": doubts}
        for doubts in ([], ["no_face"])
        for number, (signer, label) in enumerate(zip(signers, labels, strict=True))
    ]
    shard = write_shard(tmp_path, f"data/train-{0:016d}.parquet", rows, like)
    write_report(str(tmp_path), replace(like.manifest, shards=[shard]), [])

    page = (tmp_path / "report.html").read_text()
    for section in page.split('<h2 id="samples">'):
        assert Counter(re.findall(r"signer <bdi>(\w+)", section)) == {"busy": 9, "b": 1, "c": 1, "d": 1}
    assert "2 labels on 122 clips · 4 clips with no label" in page
    assert '&lt;i&gt;yes&lt;/i&gt;</bdi></td><td class="count">120</td><td class="count">120</td>' in page
    assert "signreel review" in page


def test_the_picture_has_the_face_and_view_boxes_where_they_are(demo):
    clip = signreel.load(demo / "set")[0]
    picture = scene_picture(clip, str(demo / "corpus"))
    for colour, box in (("view", clip.view_box), ("signer", clip.face_box)):
        rows, columns = np.nonzero((picture == COLOURS[colour]).all(axis=-1))
        np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], box, atol=8)


def test_a_report_is_rebuilt_without_the_source(tmp_path):
    def pictures():
        return re.findall(r'<img[^>]* src="([^"]+)"', (tmp_path / "set/report.html").read_text())

    write_video(tmp_path / "source/a.mp4", signer_frames())
    signreel.prepare(tmp_path / "source", tmp_path / "set", workers=1)
    clip = signreel.load(tmp_path / "set")[0]
    of_the_source = pictures()
    shutil.rmtree(tmp_path / "source")
    (tmp_path / "set/report.html").unlink()

    assert signreel.report(tmp_path / "set") == str(tmp_path / "set/report.html")
    assert len(pictures()) == len(of_the_source) == 1
    assert pictures() != of_the_source
    shown = decode_image(base64.b64decode(pictures()[0].partition(",")[2]))
    x0, y0, x1, y1 = map(int, clip.view_box)
    # The stored view stands in its place, and the rest of the frame is a plain grey.
    assert difference(shown[y0:y1, x0:x1], signer_frames()[busiest_frame(clip)][y0:y1, x0:x1]) < 15
    assert difference(shown[y0:y1, : x0 - 8], 96) < 2
