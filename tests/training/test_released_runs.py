"""A run that any release wrote must open in every later one. Never write these again.

The project holds no weights, so each has its run.json, and the names and shapes of its tensors.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from builders import signer_frames, write_video
from safetensors.torch import save_file

import signreel
from signreel.errors import SignreelError

pytestmark = pytest.mark.stack

RUNS = Path(__file__).parents[1] / "released_runs"


@pytest.mark.parametrize("name", ["format-1-fingerspelling", "format-1-continuous"])
def test_format_1(name, tmp_path, capsys):
    run = shutil.copytree(RUNS / name, tmp_path / "run")
    for file, shapes in json.loads((run / "tensors.json").read_text()).items():
        tensors = {key: torch.zeros(shape) for key, shape in shapes.items()}
        for key in {"letters.bias", "glosses.bias"} & tensors.keys():
            tensors[key][2] = 50
        save_file(tensors, run / file)
    (text,) = signreel.transcribe(run, write_video(tmp_path / "a.mp4", signer_frames()), workers=1).values()
    assert text == json.loads((run / "run.json").read_text())["tokens"][1]
    assert Path(signreel.report(run)).exists()
    assert "another version" not in capsys.readouterr().err
    (run / "run.json").write_text((run / "run.json").read_text().replace('"view": "face"', '"view": "signer"'))
    assert list(signreel.transcribe(run, tmp_path / "a.mp4", workers=1).values()) == [text]
    assert "framed by another version" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", lambda fields: [], "run.json is damaged"),
        ("run.json", lambda fields: {**fields, "tokens": None}, "run.json is damaged .*tokens"),
        ("run.json", lambda fields: {**fields, "format": "other"}, "run.json is damaged"),
        ("run.json", lambda fields: {**fields, "metric": "bleu"}, "run.json is damaged .*bleu"),
        ("run.json", lambda fields: {**fields, "recipe": {**fields["recipe"], "side": "x"}}, "is damaged .*side"),
        ("run.json", lambda fields: {**fields, "recipe": {"preset": "tiny"}}, "is damaged .*which method"),
        ("run.json", lambda fields: {**fields, "format_version": 2}, "is in format 2; upgrade signreel"),
        (".signreel/exhibits.json", lambda fields: {"set": 1}, "exhibits.json is damaged .*; delete it"),
    ],
)
def test_a_damaged_record_gets_one_line(tmp_path, file, change, message):
    run = shutil.copytree(RUNS / "format-1-continuous", tmp_path / "run")
    (run / ".signreel").mkdir()
    (run / file).write_text(json.dumps(change(json.loads((run / "run.json").read_text()))))
    open_run = partial(signreel.evaluate, sets=[]) if file == "run.json" else signreel.report
    with pytest.raises(SignreelError, match=message):
        open_run(run)
