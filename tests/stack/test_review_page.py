"""The jobs of the review page, done in real Chromium on the real server."""

import csv
import shlex
import shutil
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from browsers import chromium
from builders import TINY, made_once, moving_patch, run_main, wait_for, write_corpus, write_video
from elan_files import tier, write_eaf
from review_server import serving

import signreel
from signreel.sets.answers import Answer, answers_name, clip_keys, store_answers
from signreel.synthetic.takes import Take, draw_take

pytestmark = pytest.mark.stack

SIGNERS = ["amy", "bo", "cy", "dee"]
SIGNS = ["RAIN", "SUN", "WIND"]
MISLABELLED = "dee/WIND"  # its label is RAIN
COPY = "copy"  # of amy/RAIN, in the split test
CLIPS = len(SIGNERS) * len(SIGNS) + 1
HOSTILE = '"><img src=x onerror=alert(1)>'
ARABIC = "مطر غزير!"


def make_set(folder):
    rows = []
    for number, (signer, sign) in enumerate(product(SIGNERS, SIGNS)):
        clip_id = f"{signer}/{sign}"
        take = Take(seed=0, number=number, split="", signer=SIGNERS.index(signer), label=sign, task="continuous")
        write_video(folder / f"{clip_id}.mp4", draw_take(take).frames)
        label = "RAIN" if clip_id == MISLABELLED else sign
        rows.append({"id": clip_id, "path": f"{clip_id}.mp4", "label": label, "signer": signer, "split": "train"})
    shutil.copy(folder / "amy/RAIN.mp4", folder / "copy.mp4")
    rows.append(rows[0] | {"id": COPY, "path": "copy.mp4", "split": "test"})
    signreel.prepare(write_corpus(folder, rows), folder / "set", keep="frames,motion,landmarks,crops", workers=1)
    signreel.audit(folder / "set", table=folder / "audited.csv", faces=True, workers=1)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with an audited `set`, which tests must not change, and the audit's table."""
    return made_once(tmp_path_factory, "review-page", make_set)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table.csv"


@pytest.fixture
def review(browser, made, table):
    """Return a function that serves a set and opens its page. No script of a page may fail, or reach elsewhere."""
    faults = []
    with ExitStack() as stack:

        def open_page(folder=made / "set", run=None):
            address = stack.enter_context(serving(folder, table, run))
            context = stack.enter_context(browser.new_context(viewport={"width": 1280, "height": 720}))
            context.on("weberror", lambda error: faults.append(error.error.stack))
            context.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
            return new_tab(context, address)

        yield open_page
    assert faults == []


def new_tab(context, address):
    page = context.new_page()
    page.goto(address)
    page.locator(".is-playing").first.wait_for()
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def enter(page, key, text):
    """Answer the question that `key` asks."""
    press(page, key)
    page.keyboard.insert_text(text)
    press(page, "Enter")


def tile(page, clip_id):
    return page.locator(f'.tile[data-id="{clip_id}"]')


def shown_ids(page):
    tiles = page.eval_on_selector_all(".tile[data-id]", "tiles => tiles.map(tile => ({...tile.dataset}))")
    return [each["id"] for each in sorted(tiles, key=lambda each: int(each["index"]))]


def choice(page, facet, value):
    return page.locator(f'.choice:has(input[name="{facet}"][value="{value}"])')


def pixels(canvas):
    return canvas.evaluate("canvas => canvas.toDataURL()")


def wait_for_change(canvas, before):
    wait_for(lambda: pixels(canvas) != before, seconds=30)


def saved(page, table):
    """Return, once the page says that all is saved, the decisions in the table for each clip that has any."""
    page.locator("#save-state", has_text="✓ Saved").wait_for()
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = {row.pop("id"): row for row in csv.DictReader(file)}
    decisions = {}
    for clip_id, row in rows.items():
        cells = {column: text for column, text in row.items() if text and column not in ("finding", "suggested")}
        if cells:
            decisions[clip_id] = cells
    return decisions


def test_tiles_play_and_say_what_they_are(review, expect):
    page = review()
    first = tile(page, "amy/RAIN")
    assert first.locator(".caption").inner_text().split() == ["RAIN", "amy", "train"]
    canvas = first.locator("canvas.is-playing")
    wait_for_change(canvas, pixels(canvas))
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [1280, 720]
    press(page, "?")
    expect(page.locator("#keys")).to_contain_text("Keep, and move on")


def test_a_set_of_only_landmarks_plays_as_skeletons(review, made, tmp_path, expect):
    signreel.curate(made / "set", tmp_path / "points", keep="landmarks", where="signer = 'bo'", workers=1)
    page = review(tmp_path / "points")
    canvas = page.locator(".is-playing").first
    wait_for_change(canvas, pixels(canvas))
    press(page, "Enter")
    expect(page.locator("#position")).to_contain_text("Frame")
    wait_for_change(page.locator("#picture"), pixels(page.locator("#picture")))


def test_filters_have_counts_and_live_in_the_address(review, expect):
    page = review()
    count = page.locator("#clip-count")
    choice(page, "label", "SUN").click()
    expect(count).to_have_text("4 clips")
    expect(choice(page, "signer", "amy")).to_have_text("amy1")
    enter(page, "/", "BO")
    expect(count).to_have_text("1 clip")
    page.reload()
    expect(count).to_have_text("1 clip")
    assert shown_ids(page) == ["bo/SUN"]
    page.go_back()
    expect(count).to_have_text("4 clips")
    expect(page.locator("#search")).to_have_value("")

    enter(page, "Shift+F", "no_such_column > 1")
    expect(page.locator("#grid-message")).to_contain_text("no_such_column")
    enter(page, "Shift+F", "signer < 'c'")
    expect(count).to_have_text("2 clips")
    page.locator("#sort").select_option("signer")
    page.locator("#descending").check()
    wait_for(lambda: shown_ids(page) == ["bo/SUN", "amy/SUN"], seconds=30)

    page.get_by_text("Clear the filters").click()
    expect(count).to_have_text(f"{CLIPS} clips")
    press(page, "g")
    expect(page.locator(".heading")).to_have_text(["RAIN6", "SUN4", "WIND3"])


def test_decisions_from_the_keyboard_reach_the_set_that_the_shown_command_makes(review, made, table, tmp_path, expect):
    page = review(shutil.copytree(made / "set", tmp_path / "set"))
    press(page, "k", "d", "l", "s", "Tab", "Enter")
    expect(tile(page, "amy/WIND")).to_contain_text("SUN")
    press(page, "Shift+ArrowRight")
    expect(page.locator("#target")).to_have_text("2 clips selected")
    enter(page, "s", "eli")
    enter(page, "p", "dev")
    enter(page, "n", "too dark")
    enter(page, "t", "0.08 0")
    expect(tile(page, "bo/SUN")).to_contain_text("trimmed")
    both = {"signer": "eli", "split": "dev", "note": "too dark", "trim_start": "0.0800"}
    assert saved(page, table) == {
        "amy/RAIN": {"drop": "no"},
        "amy/SUN": {"drop": "yes"},
        "amy/WIND": {"drop": "no", "label": "SUN"},
        "bo/RAIN": both,
        "bo/SUN": both,
    }
    expect(page.locator("#progress-text")).to_have_text(f"3 of {CLIPS} seen")

    press(page, "c")
    _, *arguments = shlex.split(page.locator("#curate-command").text_content())
    assert run_main(*arguments).returncode == 0
    before = {clip.id: clip for clip in signreel.load(made / "set")}
    after = {clip.id: clip for clip in signreel.load(arguments[2])}
    assert set(before) - set(after) == {"amy/SUN"}
    assert after["amy/WIND"].label == "SUN"
    assert (after["bo/SUN"].signer, after["bo/SUN"].split) == ("eli", "dev")
    assert list(after["bo/SUN"].times) == list(before["bo/SUN"].times[2:])


def test_undo_outlives_a_reload_and_returns_to_the_clip(review, table, expect):
    page = review()
    press(page, "k", "Control+a")
    expect(page.locator("#target")).to_have_text(f"{CLIPS} clips selected")
    press(page, "d")
    assert list(saved(page, table).values()) == [{"drop": "yes"}] * CLIPS
    page.reload()
    page.locator(".is-playing").first.wait_for()
    press(page, "u")
    expect(page.locator("#notice")).to_have_text(f"Undone: Dropped {CLIPS} clips")
    assert saved(page, table) == {"amy/RAIN": {"drop": "no"}}
    press(page, "Control+z")
    expect(page.locator("#target")).to_have_text("amy/RAIN")
    assert saved(page, table) == {}
    press(page, "Shift+U")
    expect(tile(page, "amy/RAIN")).to_contain_text("✓ kept")


def test_keeping_a_screen_spares_what_is_dropped_or_out_of_sight_and_shifts_nothing(review, table, expect):
    page = review()
    choice(page, "status", "unseen").click()
    page.get_by_text("Clear the filters").wait_for()
    expect(page.locator(".is-playing")).to_have_count(CLIPS)
    order = shown_ids(page)
    press(page, "d", "Shift+K")
    assert saved(page, table) == {order[0]: {"drop": "yes"}} | {each: {"drop": "no"} for each in order[1:12]}
    expect(choice(page, "status", "unseen")).to_have_text("not seen1")
    assert shown_ids(page) == order
    page.reload()
    expect(page.locator("#clip-count")).to_have_text("1 clip")


def test_keys_go_by_their_place_on_other_layouts_and_leave_an_input_method_alone(review, table, expect):
    page = review()
    grid = page.locator("#grid")
    grid.dispatch_event("keydown", {"key": "л", "code": "KeyK"})  # Russian
    grid.dispatch_event("keydown", {"key": "d", "code": "KeyH"})  # Dvorak
    grid.dispatch_event("keydown", {"key": "Process", "code": "KeyL"})  # an input method
    devtools = page.context.new_cdp_session(page)
    devtools.send("Input.imeSetComposition", {"text": "あめ", "selectionStart": 2, "selectionEnd": 2})
    page.locator("#prompt-input").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(page.locator("#prompt")).to_be_visible()
    page.keyboard.insert_text("雨")
    press(page, "Enter")
    assert saved(page, table) == {
        "amy/RAIN": {"drop": "no"},
        "amy/SUN": {"drop": "yes"},
        "amy/WIND": {"drop": "no", "label": "雨"},
    }


def test_text_stays_text_and_runs_in_its_own_direction(review, expect):
    page = review()
    enter(page, "n", HOSTILE)
    enter(page, "l", HOSTILE)
    enter(page, "l", ARABIC)
    expect(choice(page, "label", ARABIC)).to_be_visible()
    labels = [tile(page, clip_id).locator(".label") for clip_id in ("amy/RAIN", "amy/SUN")]
    assert [label.inner_text() for label in labels] == [HOSTILE, ARABIC]
    assert [label.evaluate("label => getComputedStyle(label).direction") for label in labels] == ["ltr", "rtl"]
    press(page, "Home", "Enter")
    expect(page.locator("#about h2")).to_have_text(HOSTILE)
    assert page.locator("img").count() == 1  # the page's own icon


def test_the_original_of_a_long_clip_shows_at_every_time(review, tmp_path, expect):
    # Each second of the video is five grey levels brighter than the last.
    write_video(tmp_path / "a.mp4", [np.full((48, 64, 3), level, np.uint8) for level in range(240)], rate=5)
    (tmp_path / "clips.csv").write_text("id,path,start,end\nlong,a.mp4,3,45\n")
    signreel.prepare(tmp_path / "clips.csv", tmp_path / "set", **TINY)
    page = review(tmp_path / "set")
    tile(page, "long").dblclick()
    expect(page.locator("#position")).to_contain_text("of 210")
    press(page, "r")
    expect(page.locator("#original")).to_be_visible()

    def shows_level(level):
        middle = "canvas => canvas.getContext('2d').getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data[0]"
        return abs(page.locator("#original").evaluate(middle) - level) < 5

    track = page.locator("#timeline").bounding_box()
    for seconds in (46, 25, 10, 40):
        share = (seconds - 1) / 46  # the timeline has two more seconds at each end of the clip
        page.mouse.click(track["x"] + share * track["width"], track["y"] + track["height"] / 2)
        wait_for(partial(shows_level, 5 * seconds), seconds=15)


def test_one_clip_is_stepped_through_with_its_layers_and_trimmed(review, made, table, expect):
    times = signreel.load(made / "set")[1].times
    page = review()
    tile(page, "amy/SUN").dblclick()
    position = page.locator("#position")
    expect(position).to_contain_text(f"of {len(times)}")
    expect(page.locator("#crops figcaption")).to_have_text(["right hand", "face", "left hand"])
    page.locator("#timeline").click(position={"x": 1, "y": 10})
    press(page, ".", ".", ".", ".", ",")
    expect(position).to_have_text(f"Frame 4 of {len(times)} · {times[3]:.2f} s")
    picture = page.locator("#picture")
    for key in "ebm":
        before = pixels(picture)
        press(page, key)
        wait_for_change(picture, before)
    press(page, "r")
    expect(page.locator("#original")).to_be_visible()

    press(page, "i")
    track = page.locator("#timeline").bounding_box()
    page.locator("#trim-end").hover()
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * 10 / len(times), track["y"])
    page.mouse.up()
    expect(page.locator("#trim-text")).to_contain_text("Keeps frames 4 to 10")
    cells = saved(page, table)["amy/SUN"]
    assert [float(cells["trim_start"]), float(cells["trim_end"])] == pytest.approx([times[3], times[10]])

    press(page, "ArrowRight")
    page.wait_for_url("**clip=amy%2FWIND")
    page.reload()
    expect(page.locator("#about h2")).to_have_text("WIND")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()


def test_an_audits_findings_are_gone_through(review, made, table, expect):
    shutil.copy(made / "audited.csv", table)
    page = review()
    title = page.locator("#finding-title")
    press(page, "2")
    expect(title).to_contain_text("across train and test")
    assert sorted(shown_ids(page)) == ["amy/RAIN", COPY]
    press(page, "a", "3")
    expect(title).to_have_text("Suspect label: RAIN → WIND")
    expect(page.locator(".heading > bdi")).to_contain_text(["This clip", "RAIN", "WIND"])
    assert shown_ids(page)[0] == MISLABELLED
    press(page, "a")
    expect(page.locator("#finding-list a").first).to_contain_text("✓")
    assert saved(page, table) == {
        "amy/RAIN": {"drop": "yes"},
        COPY: {"drop": "no"},
        MISLABELLED: {"drop": "no", "label": "WIND"},
    }

    press(page, "4")
    expect(title).to_contain_text("One face")
    of_one_face = shown_ids(page)
    press(page, "Control+a")
    expect(page.locator("#target")).to_contain_text("selected")
    enter(page, "s", "eli")
    decisions = saved(page, table)
    assert {decisions[clip_id]["signer"] for clip_id in of_one_face} == {"eli"}


def test_a_models_errors_are_a_queue(review, made, tmp_path, table, expect):
    run = shutil.copytree(Path(__file__).parents[1] / "released_runs/format-1-continuous", tmp_path / "run")
    clips = signreel.load(made / "set")
    key = list(clip_keys(clips))[1]
    answer = Answer("amy/SUN", "amy", "SUN", "WIND", confidence=0.9, errors=1, tokens=1, clip_key=key)
    store_answers(str(run), answers_name(clips), [answer])
    page = review(run=run)
    page.get_by_text("Model's errors").click()
    expect(page.locator("#finding-title")).to_contain_text("SUN → WIND")
    expect(tile(page, "amy/SUN")).to_contain_text("90%")
    press(page, "k")
    assert saved(page, table) == {"amy/SUN": {"drop": "no"}}


def test_a_failed_save_is_shown_and_outlives_its_tab(review, table, expect):
    page = review()
    table.write_text("id,drop\nno such clip,yes\n")
    press(page, "d", "k", "k", "u")
    expect(page.locator("#problem")).to_contain_text("Not saved: 2 decisions")
    expect(page.locator("#problem")).to_contain_text("no such clip")
    expect(tile(page, "amy/RAIN")).to_contain_text("not saved")
    page.close()

    table.write_text("id,drop\ncy/SUN,yes\n")
    next_page = new_tab(page.context, page.url)
    assert saved(next_page, table) == {
        "cy/SUN": {"drop": "yes"},
        "amy/RAIN": {"drop": "yes"},
        "amy/SUN": {"drop": "no"},
    }
    expect(next_page.locator("#problem")).to_be_hidden()


def test_a_second_tab_keeps_in_step(review, table, expect):
    first = review()
    second = new_tab(first.context, first.url)
    press(first, "d")
    press(second, "ArrowRight", "k")
    expect(tile(second, "amy/RAIN")).to_contain_text("✕ dropped")
    expect(tile(first, "amy/SUN")).to_contain_text("✓ kept")
    assert saved(first, table) == {"amy/RAIN": {"drop": "yes"}, "amy/SUN": {"drop": "no"}}


def test_a_removed_signer_leaves_an_open_page(review, made, tmp_path, expect):
    folder = shutil.copytree(made / "set", tmp_path / "set")
    page = review(folder)
    signreel.remove(folder, signer="bo")
    expect(page.locator("#clip-count")).to_have_text(f"{CLIPS - len(SIGNS)} clips")
    assert [clip_id for clip_id in shown_ids(page) if clip_id.startswith("bo/")] == []


def test_a_grid_that_is_taller_than_any_element_scrolls_to_its_end_with_few_tiles(review, expect):
    total = 2_000_000
    page = review()
    [row] = page.request.get(f"{page.url}api/clips?limit=1").json()["clips"]

    def list_many(route):
        offset = int(parse_qs(urlsplit(route.request.url).query).get("offset", [0])[0])
        route.fulfill(json={"total": total, "clips": [row | {"label": str(offset + each)} for each in range(100)]})

    page.route("**/api/clips?*", list_many)
    page.reload()
    expect(page.locator("#clip-count")).to_have_text("2,000,000 clips")
    page.locator("#grid").evaluate("grid => grid.scrollTo(0, grid.scrollHeight)")
    expect(page.locator(".label", has_text=str(total - 1))).to_be_in_viewport(ratio=1)
    assert page.locator(".tile").count() <= 30
    expect(page.locator(".has-cursor")).to_be_in_viewport()  # or a key would decide on a clip that is out of sight
    press(page, "Home", "ArrowDown")
    expect(page.locator(".has-cursor .label")).to_have_text("6")
    expect(page.locator(".has-cursor")).to_be_in_viewport(ratio=1)


def test_annotations_lie_under_the_timeline_and_a_click_goes_to_one(review, expect, tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(50, step=1))
    tiers = tier("text", ("a1", 1000, 2000, ARABIC)), tier("gloss", ("a2", 0, 1200, "A"), ("a3", 1600, 1800, HOSTILE))
    signreel.prepare(write_eaf(tmp_path / "source/a.eaf", *tiers), tmp_path / "set", tier="text", **TINY)
    page = review(tmp_path / "set")
    page.locator(".tile").first.dblclick()
    expect(page.locator(".annotation")).to_have_text(["A", HOSTILE, ARABIC])
    page.locator(".annotation").nth(1).click()
    expect(page.locator("#position")).to_contain_text("Frame 16 of 25")
    expect(page.locator(".annotation.is-current")).to_have_text([HOSTILE, ARABIC])
    timeline = page.locator("#timeline").bounding_box()
    block = page.locator(".annotation").nth(1).bounding_box()
    assert (block["x"] - timeline["x"]) / timeline["width"] == pytest.approx(0.6, abs=0.01)
