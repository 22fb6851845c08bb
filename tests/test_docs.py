import json
import os
import re
from pathlib import Path

import pytest
from builders import run_cli, run_python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples():
    for page in PAGES:
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)):
            is_heavy = re.search(r"tensorflow|torch|signreel\.train|import (web)?dataset", code)
            yield pytest.param(code, id=f"{page.name}-{number}", marks=[pytest.mark.stack] if is_heavy else [])


@pytest.fixture(scope="module")
def readme_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    return folder, run_cli("demo", "out/demo", cwd=folder).stdout


def test_the_readme_shows_what_the_demo_prints(readme_run):
    def steady_lines(text):
        return [line for line in text.splitlines() if not line.startswith(("time", "size"))]

    shown = re.search(r"\$ signreel demo out/demo\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]
    assert steady_lines(readme_run[1]) == steady_lines(shown)


def test_the_manual_has_each_field_of_the_manifest(readme_run):
    table = (ROOT / "docs/format.md").read_text().split("## The manifest")[1].split("\n## ")[0]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert sorted(documented) == sorted(json.loads((readme_run[0] / "out/demo/set/manifest.json").read_text()))


@pytest.mark.parametrize("code", list(examples()))
def test_examples_run(readme_run, code):
    env = {
        name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE" or "from_pretrained" not in code
    }
    assert run_python(f"{code}\nprint('reached the end')", cwd=readme_run[0], env=env).endswith("reached the end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
