"""Does docs/tutorial.md and the README's first example as they are written, on drawn signers."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pytest
from browsers import chromium
from builders import run_cli, run_python

import signreel
from signreel.media.video import encode_video
from signreel.synthetic.takes import FRAME_RATE, Take, draw_take

pytestmark = pytest.mark.stack

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
README = (ROOT / "README.md").read_text()
SIGNERS = ["amy", "bo", "cy", "dee", "eli"]
SIGNS = ["RAIN", "SUN", "WIND"]
LOOP = ["prepare", "audit", "review", "curate", "train", "evaluate"]
# These lines of what the pages show rest on floating point, or on a library's version.
UNSTEADY = ("size ", "dev ", "set ", "clean ", "out/clean ", "new.mp4")


def film(path, sign, signer, number):
    take = Take(seed=0, number=number, split="", signer=signer, label=sign, task="continuous")
    path.write_bytes(encode_video(draw_take(take).frames, FRAME_RATE))


def shown_commands(block):
    """Yield the arguments of each command in a block of a page, and the lines that the page shows below it."""
    for command, shown in re.findall(r"^\$ signreel (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
        yield shlex.split(command, comments=True), shown.splitlines()


def run_as_shown(arguments, shown, folder):
    """Run a command, check that it prints the steady lines among those `shown`, and return all that it printed."""
    done = run_cli(*arguments, cwd=folder)
    assert done.returncode == 0, done.stderr
    steady = {line for line in shown if not line.startswith(UNSTEADY)}
    assert steady <= set(done.stdout.splitlines()), done.stdout
    return done.stdout


@contextmanager
def review_page(arguments, folder):
    """Run the `review` command, and yield its page once a clip plays there."""
    command = [sys.executable, "-m", "signreel", *arguments, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server, chromium() as browser:
        try:
            address = server.stdout.readline().split()[-1]
            page = browser.new_page()
            page.goto(address)
            page.locator(".is-playing").first.wait_for()
            yield page
        finally:
            server.terminate()


def accept_the_findings(page):
    """Accept the proposal for the two copies, and then the one for the suspect label."""
    for tab, finding, seen in [("Duplicates", "RAIN", 2), ("Suspect labels", "WIND", 3)]:
        page.locator("#tabs a", has_text=tab).click()
        page.locator("#finding-title", has_text=finding).wait_for()
        page.locator(".is-playing").first.wait_for()
        page.keyboard.press("a")
        page.get_by_text(f"{seen} of 31 seen").wait_for()
    page.locator("#save-state", has_text="Saved").wait_for()


def score_in(printed):
    """Return the score in the first row of the table that `evaluate` printed."""
    first_row = printed.splitlines()[1]
    return float(first_row.split()[1])


def test_the_readme_leads_from_the_demo_to_a_score(tmp_path):
    first_block = re.search(r"```console\n(.*?)```", README, re.DOTALL)[1]
    commands = list(shown_commands(first_block))
    assert [arguments[0] for arguments, _ in commands] == ["demo", *LOOP]

    printed = {}
    for arguments, shown in commands:
        if arguments[0] == "review":
            with review_page(arguments, tmp_path) as page:
                page.get_by_text("0 of 24 seen").wait_for()
        else:
            printed[arguments[0]] = run_as_shown(arguments, shown, tmp_path)

    assert "4 of 4" in printed["evaluate"]
    # The exact score may vary with the processor.
    assert score_in(printed["evaluate"]) > 60


def test_the_tutorial_leads_from_videos_to_a_model(tmp_path):
    videos = tmp_path / "videos"
    videos.mkdir()
    for number, (name, sign, take) in enumerate(product(SIGNERS, SIGNS, (1, 2))):
        film(videos / f"{sign}_{name}_{take}.mp4", sign, SIGNERS.index(name), number)
    (videos / "SUN_amy_3.mp4").touch()
    shutil.copy(videos / "RAIN_amy_1.mp4", videos / "RAIN_amy_3.mp4")
    (videos / "WIND_bo_2.mp4").rename(videos / "SUN_bo_3.mp4")
    film(tmp_path / "new.mp4", "RAIN", signer=7, number=99)

    printed = {}
    for language, block in re.findall(r"```(console|python)\n(.*?)```", TUTORIAL, re.DOTALL):
        if language == "python":
            printed["python"] = run_python(block, cwd=tmp_path)
        for arguments, shown in shown_commands(block):
            if arguments[0] == "review":
                with review_page(arguments, tmp_path) as page:
                    accept_the_findings(page)
                printed["review"] = ""
            else:
                printed[arguments[0]] = run_as_shown(arguments, shown, tmp_path)

    assert [command for command in printed if command in LOOP] == LOOP
    assert len(printed["python"].splitlines()) == 30
    clean = signreel.load(tmp_path / "clean")
    assert "RAIN_amy_3" not in clean.ids
    assert clean["SUN_bo_3"].label == "WIND"
    signers = [{clip.signer for clip in signreel.load(tmp_path / "clean", split)} for split in ("train", "dev", "test")]
    assert sorted(name for names in signers for name in names) == SIGNERS
    assert all(text in (tmp_path / "set/report.html").read_text() for text in ("Hand coverage", "SUN_amy_3"))
    assert "6 of 6" in printed["evaluate"]
    # Guessing gets a third right. How much more the model gets may vary with the processor.
    assert score_in(printed["evaluate"]) > 100 / len(SIGNS)
    assert printed["transcribe"] in [f"new.mp4\t{sign}\n" for sign in SIGNS]
    assert (tmp_path / "1-new.shown.mp4").stat().st_size
