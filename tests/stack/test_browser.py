import shutil

import pytest
from browsers import chromium
from builders import moving_patch, signer_frames, touch, write_video

import signreel

pytestmark = pytest.mark.stack

HOSTILE = '"><img src=x onerror=alert(1)>{{7*7}}'


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    write_video(root / "source/train/a-signer.mp4", signer_frames())
    write_video(root / f"source/dev/{HOSTILE}.mp4", moving_patch(6))
    touch(root, "source/train/<b>broken.mp4")
    signreel.prepare(root / "source", root / "out")
    alone = shutil.copy(root / "out/report.html", root / "alone.html")
    with chromium() as browser:
        page = browser.new_page()
        events = []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(alone.as_uri())
        yield page, events


def test_the_page_needs_nothing_but_itself(opened):
    page, events = opened
    assert events == [page.url]
    assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)") == [480, 480]


def test_doubtful_clips_come_first_and_names_stay_text(opened):
    page, _ = opened
    headings = ["Splits", "Labels", "Copies and labels", "Doubtful clips", "Sample clips", "Rejects"]
    assert page.locator("h2").all_inner_texts() == headings
    assert page.locator("figcaption strong").all_inner_texts() == [f"dev/{HOSTILE}", "train/a-signer"]
    assert page.locator("figure .badge").all_inner_texts() == ["no face"]
    assert page.locator("table").last.locator("td").first.inner_text() == "train/<b>broken"


def test_counts_and_lengths_per_split(opened):
    row = opened[0].locator("table").first.locator("tr").nth(1)
    assert row.locator("td").all_inner_texts()[:7] == ["train", "1", "1", "12", "12", "12", "12"]


def test_it_fits_a_phone(opened):
    page, _ = opened
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
