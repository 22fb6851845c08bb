"""A rerun keeps a column while its key stays, so a stage that gives something else must get a new version.

stage_outputs/outputs.json has each column's key and a summary of its value, for a few frames of the demo's drawing.
`python tests/test_stage_versions.py` records the columns whose keys have changed, and leaves the others as they are.
"""

import hashlib
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from signreel.datasets.record import ClipRecord, Corpus
from signreel.options import KeepOptions
from signreel.sets.columns import COLUMNS
from signreel.sets.kinds.base import StructKind
from signreel.settings import MATTE_VERSIONS, Settings, Swap
from signreel.stages.graph import Graph
from signreel.stages.node import built_in_node
from signreel.stages.preparing import preparing_graph
from signreel.stages.requests import ClipRequest
from signreel.stages.swap import swapping_stages
from signreel.stages.worker import Worker
from signreel.weights import read_model

FOLDER = Path(__file__).with_name("stage_outputs")
RECORDED = FOLDER / "outputs.json"
TOLERANCES = {"landmarks": (0.005, 0.02), "crops": (0.03, 2)}  # there, a last bit can move a box by a pixel
CASES = {
    **{view: {"view": view} for view in ("signer", "face", "face-scale", "whole", "native")},
    "hand": {"view": "hand", "hand_scale": 2},
    "noise": {"view": "face", "size_noise": 0.2, "position_noise": 0.2, "fps": 10, "image_format": "png"},
    "paper": {"view": "face", "preset": "paper"},
    "released": {"view": "face-scale", "preset": "released"},
    "landmarks": {"keep": "landmarks,crops"},
    "person": {},
    "chroma": {},
}


def numbers_in(kind, value):
    """Another CPU rounds otherwise, so pictures are compared by their size and a thumbnail, and not by a hash."""
    if isinstance(kind, StructKind) and not kind.is_small:
        return [number for name, field in kind.fields.items() for number in numbers_in(field, value[name])]
    if isinstance(value, np.ndarray):
        return [*value.shape, np.isnan(value).mean(), np.nanmean(np.abs(value))]
    if value is not None and not kind.is_small and kind.pictures(value):
        return numbers_of_pictures(kind, value)
    if isinstance(value, dict):
        return numbers_in(kind, list(value.values()))
    if isinstance(value, list | tuple):
        return [number for member in value for number in numbers_in(kind, member)]
    return list(hashlib.sha256(value.encode()).digest()[:3]) if isinstance(value, str) else [value or 0]


def numbers_of_pictures(kind, value):
    pictures = np.float32(kind.decode(value))
    change = np.abs(np.diff(pictures, axis=0)).mean(axis=0)
    thumbnails = [cv2.resize(image, (3, 3), interpolation=cv2.INTER_AREA) for image in (pictures.mean(axis=0), change)]
    size_bytes = sum(map(len, kind.pictures(value)[0].files))
    return [*pictures.shape, size_bytes, *np.ravel(thumbnails)]


def outputs_of(case):
    options = dict(CASES[case])
    inputs = {}
    if options:
        keep = KeepOptions(keep=options.pop("keep", ()))
        graph = preparing_graph(Corpus(str(FOLDER), []), Settings(**options), keep)
    else:
        settings = Settings.for_scenes(Swap(case, 0, "", False, False, MATTE_VERSIONS[case]), "jpeg")
        stages = swapping_stages(str(FOLDER), settings, str(FOLDER), None)
        graph = Graph([built_in_node(stage) for stage in stages], ["frames"])
        inputs = {"swap": {"scene": {"name": "scene", "category": "", "sha256": "scene.png"}}}
    video = "green.mp4" if case == "chroma" else "signer.mp4"
    (row,) = Worker(graph, read_model)([ClipRequest(ClipRecord("clip", "train", "", video), inputs)])
    return {
        name: {"key": key, "value": [round(float(number), 3) for number in numbers_in(COLUMNS[name].kind, row[name])]}
        for name, key in graph.keys.items()
        if name != "pixels_sha256"
    }


@pytest.mark.parametrize("case", CASES)
def test_a_column_changes_only_with_its_key(case):
    recorded = json.loads(RECORDED.read_text())[case]
    for name, now in outputs_of(case).items():
        assert now["key"] == recorded.get(name, {}).get("key"), f"{name} has a new key; run this file to record it"
        advice = f"{name} has changed; raise the version of the stage that writes it, and then run this file"
        np.testing.assert_allclose(
            now["value"], recorded[name]["value"], *TOLERANCES.get(name, (0.002, 0.02)), err_msg=advice
        )


if __name__ == "__main__":
    before = json.loads(RECORDED.read_text())
    blocks = []
    for case in CASES:
        lines = []
        for name, now in outputs_of(case).items():
            old = before.get(case, {}).get(name, {})
            kept = old if old.get("key") == now["key"] else now
            lines.append(f' "{name}": {json.dumps(kept)}')
        blocks.append(f'"{case}": {{\n' + ",\n".join(lines) + "\n}")
    RECORDED.write_text("{" + ",\n".join(blocks) + "}\n")
