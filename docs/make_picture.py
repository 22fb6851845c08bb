"""Take docs/demo.jpg, the README's picture, which shows `signreel review` on the demo's drawn signers."""

import sys
import tempfile
from pathlib import Path

import signreel

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from browsers import chromium
from review_server import serving

WINDOW = {"width": 1280, "height": 786}  # this fits three rows of tiles
KEYS = ["k", "k", "k", "d", "k", "k", "k", "k"]
# The tiles are photographed once they have played for this long, so that the hands are raised.
PLAYING_MILLISECONDS = 600


def photograph(folder, picture):
    """Decide on the first few clips of the set in `folder`, and save a screenshot of the page."""
    with serving(folder) as address, chromium() as browser:
        page = browser.new_page(viewport=WINDOW, device_scale_factor=1.5)
        page.goto(address)
        page.locator("#tile-17 .is-playing").wait_for()
        for key in KEYS:
            page.keyboard.press(key)
        page.locator("#save-state", has_text="✓ Saved").wait_for()
        page.wait_for_timeout(PLAYING_MILLISECONDS)
        page.screenshot(path=picture, quality=85)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        signreel.demo(work)
        demo_set = Path(work, "set")
        photograph(demo_set, Path(__file__).with_name("demo.jpg"))
