import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from builders import made_once, run_main, run_python

from signreel.cli.parser import parse
from signreel.errors import Reason
from signreel.sets.columns import Doubt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(*, heavy):
    """Yield the manual's Python examples that need a heavy library, or those that need none."""
    for page in PAGES:
        if page.name == "tutorial.md":  # test_tutorial.py runs it, on its own footage
            continue
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)):
            if "SLURMCluster" in code:  # test_slurm.py makes the same calls, with a node's means
                continue
            is_heavy = re.search(r"tensorflow|torch|signreel\.train|import (web)?dataset", code)
            if bool(is_heavy) == heavy:
                yield pytest.param(code, id=f"{page.name}-{number}")


@pytest.fixture(scope="module")
def readme_run(tmp_path_factory):
    """A folder in which the README's first command was run, with what it printed in `printed.txt`."""

    def run_demo(folder):
        (folder / "printed.txt").write_text(run_main("demo", "out/demo", cwd=folder).stdout)

    return made_once(tmp_path_factory, "readme", run_demo)


def test_the_readme_shows_what_the_demo_prints(readme_run):
    """test_tutorial.py runs the commands that follow it, which need PyTorch and a browser."""
    shown = re.search(r"\$ signreel demo out/demo .*\n((?:[^$].*\n)+)", PAGES[0].read_text())[1]
    assert set(shown.splitlines()) <= set((readme_run / "printed.txt").read_text().splitlines())


def test_the_manual_has_each_field_of_the_manifest(readme_run):
    table = (ROOT / "docs/format.md").read_text().split("## The manifest")[1].split("\n## ")[0]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
    assert sorted(documented) == sorted(json.loads((readme_run / "out/demo/set/manifest.json").read_text()))


def test_the_reference_is_what_the_code_gives():
    reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference, "run `make reference`"


@pytest.mark.parametrize(("heading", "names"), [("Rejects", Reason), ("Doubts", Doubt)])
def test_each_reject_reason_and_each_doubt_is_explained_once(heading, names):
    section = (ROOT / "docs/checking.md").read_text().split(f"## {heading}")[1].split("\n## ")[0]
    assert sorted(re.findall(r"^\| `(\w+)`", section, re.MULTILINE)) == sorted(names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_that_are_shown_parse(page):
    for command in re.findall(r"^\$ signreel (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE):
        _, keywords = parse(shlex.split(command, comments=True))
        assert not keywords.get("beam_args") or "--runner" in keywords["beam_args"], command


@pytest.fixture
def folder(readme_run, tmp_path):
    return shutil.copytree(readme_run, tmp_path / "readme")


@pytest.mark.parametrize("code", list(examples(heavy=False)))
def test_examples_run(folder, monkeypatch, capsys, code):
    monkeypatch.chdir(folder)
    Path("example.py").write_text(f"{code}\nprint('reached the end')", "utf-8")
    runpy.run_path("example.py", run_name="__main__")
    assert capsys.readouterr().out.endswith("reached the end\n")


@pytest.mark.stack
@pytest.mark.parametrize("code", list(examples(heavy=True)))
def test_heavy_examples_run(folder, code):
    env = dict(os.environ)
    if "from_pretrained" in code:
        del env["HF_HUB_OFFLINE"]
    assert run_python(f"{code}\nprint('reached the end')", cwd=folder, env=env).endswith("reached the end\n")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
