"""Does docs/tutorial.md as it is written, on drawn signers."""

import re
import shlex
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from browsers import chromium
from builders import run_cli, run_python

import signreel
from signreel.media.video import encode_video
from signreel.synthetic.takes import FRAME_RATE, Take, draw_take

pytestmark = pytest.mark.stack

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
SIGNERS = ["amy", "bo", "cy", "dee", "eli"]
SIGNS = ["RAIN", "SUN", "WIND"]
# The other lines that the page shows rest on the clock or on floating point.
STEADY = ("plan ", "source ", "splits ", "labels ", "rates ", "missing ", "dry run ", "clips ", "reject", "report")


def film(path, sign, signer, number):
    take = Take(seed=0, number=number, split="", signer=signer, label=sign, task="continuous")
    path.write_bytes(encode_video(draw_take(take).frames, FRAME_RATE))


def drop_a_clip_of_train(command, folder):
    """Run the `review` command, and drop a clip on its page."""
    arguments = [sys.executable, "-m", "signreel", *shlex.split(command), "--no-browser", "--port", "0"]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as server, chromium() as browser:
        try:
            address = server.stdout.readline().split()[-1]
            page = browser.new_page()
            page.goto(f"{address}#split=train")
            page.locator(".is-playing").first.wait_for()
            page.keyboard.press("d")
            page.get_by_text("1 of 30 seen").wait_for()
        finally:
            server.terminate()


def test_the_tutorial_leads_from_videos_to_a_model(tmp_path):
    videos = tmp_path / "videos"
    videos.mkdir()
    for number, (name, sign, take) in enumerate(product(SIGNERS, SIGNS, (1, 2))):
        film(videos / f"{sign}_{name}_{take}.mp4", sign, SIGNERS.index(name), number)
    (videos / "SUN_amy_3.mp4").touch()
    film(tmp_path / "new.mp4", "RAIN", signer=7, number=99)

    printed = {}
    for language, block in re.findall(r"```(console|python)\n(.*?)```", TUTORIAL, re.DOTALL):
        if language == "python":
            printed["python"] = run_python(block, cwd=tmp_path)
        for command, shown in re.findall(r"^\$ signreel (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            if command.startswith("review"):
                drop_a_clip_of_train(command, tmp_path)
                continue
            done = run_cli(*shlex.split(command), cwd=tmp_path)
            assert done.returncode == 0, done.stderr
            assert {line for line in shown.splitlines() if line.startswith(STEADY)} <= set(done.stdout.splitlines())
            printed[command.split()[0]] = done.stdout

    assert len(printed["python"].splitlines()) == 30
    assert len(signreel.load(tmp_path / "clean")) == 29
    assert printed["verify"].startswith("intact")
    signers = [{clip.signer for clip in signreel.load(tmp_path / "clean", split)} for split in ("train", "dev", "test")]
    assert sorted(name for names in signers for name in names) == SIGNERS
    assert all(text in (tmp_path / "set/report.html").read_text() for text in ("Hand coverage", "SUN_amy_3"))
    assert "6 of 6" in printed["evaluate"]
    # Guessing gets a third right. How much more the model gets may vary with the processor.
    assert float(re.search(r"accuracy ([\d.]+)%", printed["evaluate"])[1]) > 100 / len(SIGNS)
    assert printed["transcribe"] in [f"new.mp4\t{sign}\n" for sign in SIGNS]
    assert (tmp_path / "1-new.shown.mp4").stat().st_size
