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

from signreel.datasets.record import ClipRecord
from signreel.media.pictures import Coding
from signreel.options import KeepOptions
from signreel.sets.columns import COLUMNS
from signreel.settings import MATTE_VERSIONS, Settings, Swap
from signreel.stages.decode import Decode
from signreel.stages.graph import Graph, finding_stages
from signreel.stages.preparing import preparing_graph
from signreel.stages.swap import SwapBackground
from signreel.stages.worker import ClipRequest, Worker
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


def numbers_in(column, value):
    """Another CPU rounds otherwise, so pictures are compared by their size and a thumbnail, and not by a hash."""
    if column.fields:
        return [number for leaf in column.leaves(value) for number in numbers_in(*leaf)]
    if isinstance(value, np.ndarray):
        return [*value.shape, np.isnan(value).mean(), np.nanmean(np.abs(value))]
    if (codec := column.codec) and codec.pictures:
        pictures = np.float32(codec.decode(value))
        change = np.abs(np.diff(pictures, axis=0)).mean(axis=0)
        thumbnails = (
            cv2.resize(each, (3, 3), interpolation=cv2.INTER_AREA) for each in (pictures.mean(axis=0), change)
        )
        return [*pictures.shape, sum(map(len, codec.pictures(value).files)), *np.ravel(list(thumbnails))]
    if isinstance(value, dict | list | tuple):
        return [
            number
            for each in (value.values() if isinstance(value, dict) else value)
            for number in numbers_in(column, each)
        ]
    return list(hashlib.sha256(value.encode()).digest()[:3]) if isinstance(value, str) else [value or 0]


def outputs_of(case):
    if CASES[case]:
        graph, inputs = (
            preparing_graph(
                str(FOLDER),
                Settings(**{n: v for n, v in CASES[case].items() if n != "keep"}),
                KeepOptions(keep=CASES[case].get("keep", ())),
            ),
            {},
        )
    else:
        swap = SwapBackground(case, MATTE_VERSIONS[case], False, False, Coding(), str(FOLDER), None)
        settings = Settings.for_scenes(Swap(case, 0, "", False, False), "jpeg")
        graph = Graph([Decode(str(FOLDER), None), *finding_stages(settings), swap], ["frames"])
        inputs = {"swap": {"scene": {"name": "scene", "category": "", "sha256": "scene.png"}}}
    video = "green.mp4" if case == "chroma" else "signer.mp4"
    (row,) = Worker(graph, read_model)([ClipRequest(ClipRecord("clip", "train", "", video), inputs)])
    return {
        name: {"key": key, "value": [round(float(number), 3) for number in numbers_in(COLUMNS[name], row[name])]}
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
    before, lines = json.loads(RECORDED.read_text()), []
    for case in CASES:
        old = before.get(case, {})
        columns = {n: old[n] if old.get(n, {}).get("key") == now["key"] else now for n, now in outputs_of(case).items()}
        lines += [f'"{case}": {{\n' + ",\n".join(f' "{n}": {json.dumps(each)}' for n, each in columns.items()) + "\n}"]
    RECORDED.write_text("{" + ",\n".join(lines) + "}\n")
