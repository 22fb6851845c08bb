"""The architecture page's recipe for a training task gives a task that works from end to end."""

import ast
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import drawn, run_main, run_python, write_video
from landmark_sets import row_of, write_set

import signreel
from signreel import tasks
from signreel.cli.parser import parse

pytestmark = pytest.mark.stack

ARCHITECTURE = Path(__file__).parents[2] / "docs/architecture.md"
SHAPES = dict(zip(["flat", "bent five", "fist"], np.random.default_rng(0).uniform(0, 400, (3, 21, 3)), strict=True))


@pytest.fixture
def task_name(tmp_path, monkeypatch):
    """Save the recipe's module among the tasks, add its line to their table, and yield its name."""
    recipe = ARCHITECTURE.read_text("utf-8").partition("### Add a training task")[2]
    source, table_line = re.findall(r"```\w+\n(.*?)```", recipe, re.DOTALL)[:2]
    ((name, module),) = ast.literal_eval("{" + table_line + "}").items()
    (tmp_path / f"{module.rpartition('.')[2]}.py").write_text(source)
    monkeypatch.setattr(tasks, "__path__", [*tasks.__path__, str(tmp_path)])
    monkeypatch.setitem(tasks.TASKS, name, module)
    yield name
    sys.modules.pop(module, None)


def showing(split, *names):
    points = np.stack([SHAPES[name] for name in names]).repeat(4, axis=0)
    return row_of(f"{split} {' '.join(names)}", split, ",".join(names), split, {"right_hand": points})


def test_the_recipe_trains_evaluates_and_transcribes(task_name, tmp_path):
    rows = [showing("train", first, second) for first in SHAPES for second in SHAPES if first != second]
    rows += [showing("dev", "fist", "flat"), showing("test", "bent five", "fist")]
    clips = write_set(tmp_path / "set", rows)
    run = tmp_path / "run"

    trained = run_main("train", task_name, clips, run, "--epochs", 3, "--quiet")
    assert "6 train, 1 dev; 3 handshapes" in trained.stdout, trained.stderr
    (figures,) = signreel.evaluate(run, clips).values()
    assert (figures["N"], figures["wer"]) == (2, 0)
    page = (run / "report.html").read_text()
    assert f"{task_name} · landmarks preset" in page
    assert "<td>bent five</td>" in page

    (text,) = signreel.transcribe(run, write_video(tmp_path / "a.mp4", drawn().frames[::4]), workers=1).values()
    assert set(text.split(", ")) <= SHAPES.keys()


def test_the_recipe_has_its_own_help(task_name, capsys):
    for words, expected in (([], "train a recogniser of handshapes"), ([task_name], "--preset {landmarks}")):
        with pytest.raises(SystemExit):
            parse(["train", *words, "--help"])
        assert expected in capsys.readouterr().out


def test_no_task_makes_the_command_line_import_anything_large():
    code = """
import sys
from signreel.cli.main import parse
parse(["train", "continuous", "set", "run"])
print({"torch", "numpy", "msgspec", "signreel.transforms"} & sys.modules.keys())
"""
    assert run_python(code) == "set()\n"
