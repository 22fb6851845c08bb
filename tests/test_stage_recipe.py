"""A stage is one module and one line in the registry, as docs/architecture.md says."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from builders import moving_patch, run_python, write_video
from corpora import write_text

import signreel
from signreel.datasets.record import ClipRecord
from signreel.sets.columns import Column, Doubt
from signreel.stages.base import FOOTAGE, BuiltInStage, Value
from signreel.stages.decode import Decode
from signreel.stages.graph import Graph
from signreel.stages.node import built_in_node
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.weights import read_model

ARCHITECTURE = Path(__file__).parents[1] / "docs/architecture.md"
COMMANDS = """
from signreel.cli.main import main

small = ["--view", "whole", "--workers", "1", "--quiet"]
assert main(["prepare", "a.mp4", "without", "--keep", "frames", *small]) == 0
assert main(["prepare", "a.mp4", "set", "--keep", "frames", *small]) == 0
assert main(["prepare", "a.mp4", "set", "--keep", "frames,sharpness", *small]) == 0
assert main(["recrop", "set", "boxes.csv", "inherited", "--quiet"]) == 0
assert main(["recrop", "without", "boxes.csv", "added", "--keep", "frames,sharpness", "--quiet"]) == 0
"""


def test_the_recipe_adds_a_stage_that_keep_chooses(tmp_path):
    section = ARCHITECTURE.read_text().split("### Add a stage")[1].split("\n### ")[0]
    module = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    line = re.search(r"the line `(.*?)` to `STAGES`", section)[1]
    package = shutil.copytree(Path(signreel.__file__).parent, tmp_path / "site/signreel")
    (package / "stages/sharpness.py").write_text(module)
    registry = package / "stages/registry.py"
    text = registry.read_text().replace("    CutCrops,\n", f"    CutCrops,\n    {line}\n")
    registry.write_text(
        text.replace("\n\n# Each", "\nfrom signreel.stages.sharpness import MeasureSharpness\n\n# Each")
    )
    write_video(tmp_path / "a.mp4", moving_patch(3))
    write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "a,0,0,50,50")

    printed = run_python(COMMANDS, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(package.parent)})

    assert "measuring sharpness" in printed
    assert "sharpness" not in signreel.load(tmp_path / "without").column_names
    sharpness = [signreel.load(tmp_path / name)[0]["sharpness"].tolist() for name in ("set", "inherited", "added")]
    assert len(sharpness[0]) == 3
    assert min(sharpness[0]) > 0
    assert sharpness[0] == sharpness[1] == sharpness[2]


FRAME_COUNT = Value("frame count", column="count")


@dataclass(eq=False)
class Count(BuiltInStage):
    name = "count"
    version = 1
    activity = "counting"
    reads = (FOOTAGE,)
    writes = (FRAME_COUNT, Column("count", "int32"))
    doubts = (Doubt.CUT,)

    def process(self, clip):
        count = sum(1 for _ in clip[FOOTAGE])
        return {FRAME_COUNT: count, "count": count, "doubts": ["cut"]}


@dataclass(eq=False)
class CountIfAsked(BuiltInStage):
    name = "answer"
    version = 1
    activity = "answering"
    reads = ("id", FRAME_COUNT)
    writes = (Column("answer", "int32"),)

    def process(self, clip):
        return {"answer": clip[FRAME_COUNT] if clip.id == "asks" else 0}


@pytest.mark.parametrize(("clip_id", "answer", "doubts"), [("asks", 3, ["cut"]), ("does not ask", 0, [])])
def test_a_value_is_worked_out_only_on_demand_and_then_its_doubts_are_kept(tmp_path, clip_id, answer, doubts):
    write_video(tmp_path / "a.mp4", moving_patch(3))
    stages = [Decode(str(tmp_path), None), Count(), CountIfAsked()]
    graph = Graph([built_in_node(stage) for stage in stages], ["answer"])
    prepared = Worker(graph, read_model)([ClipRequest(ClipRecord(clip_id, "train", "", "a.mp4"))])
    assert (prepared[0]["answer"], prepared[0]["doubts"]) == (answer, doubts)
    assert ("counting" in prepared.seconds) == bool(answer)
    assert "count" not in prepared[0]
    assert "cut" in graph.doubts_behind["answer"]
