"""Writes the ranges with which the body and hand networks run in int8, and says what that costs and saves.

Usage: python benchmarks/calibrate.py DATA [FOLDER], where DATA holds signers/. The errors are measured on the videos
in FOLDER, or else on other frames of the signers. Raise the version of the landmarks stage if the ranges change.
"""

import json
import sys
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from signreel.media.video import VideoReader
from signreel.vision.landmarks.networks import OUTPUTS, RANGES, Networks, quickened
from signreel.vision.landmarks.tracking import track
from signreel.vision.litert import LiteModel
from signreel.vision.model_editing import ModelEditor
from signreel.weights import BODY, HAND, read_model

# The first layers, and the body's last, would make most of int8's error for little of its gain.
LAYERS = {BODY: slice(12, 62), HAND: slice(10, None)}
POINTS = {BODY: (39, 5, 25), HAND: (21, 3, 21)}  # the first output's shape, and how many of its points are compared
SAMPLES = 150


def inputs_of(videos: Path) -> dict:
    """What each network is shown, in float32, while it tracks the videos."""
    networks, shown = Networks(read_model), defaultdict(list)
    for model, name in ((BODY, "_body"), (HAND, "_hand")):
        plain = LiteModel(ModelEditor(read_model(model), OUTPUTS[model]).content())
        setattr(networks, name, lambda image, model=model, plain=plain: shown[model].append(image) or plain(image))
    for path in sorted(videos.iterdir()):
        track(((frame.seconds, frame.rgb()) for frame in VideoReader(str(path)).read()), networks, lambda _: None)
    return {model: images[:: len(images) // (2 * SAMPLES) or 1] for model, images in shown.items()}


def ranges_of(model, images: list[np.ndarray]) -> dict[int, list[float]]:
    editor = ModelEditor(read_model(model), OUTPUTS[model])
    with warnings.catch_warnings(action="ignore"):
        interpreter = Interpreter(model_content=editor.content(), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    extremes = {int(index): [] for layer in editor.layers[LAYERS[model]] for index in layer}
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None] / np.float32(255))
        interpreter.invoke()
        for index, seen in extremes.items():
            values = interpreter.get_tensor(index)
            seen.append((-min(values.min(), 0), values.max()))
    # Clipping the odd extreme costs less than spending the 256 levels on it.
    return {
        index: (np.quantile(seen, 0.8, axis=0) * (-1, 1) + 0.0).round(2).tolist() for index, seen in extremes.items()
    }


def compare(model, images: list[np.ndarray]) -> str:
    points, milliseconds, (*shape, count) = [], [], POINTS[model]
    for content in (read_model(model), quickened(model, read_model(model))):
        network, started = LiteModel(content), time.perf_counter()
        outputs = list(map(network, images))
        milliseconds.append(1000 * (time.perf_counter() - started) / len(images))
        points.append(np.array([each[0].reshape(shape)[:count, :2] for each in outputs]))
    is_there = np.array([each[1].item() > 0.5 for each in outputs])
    sizes = (
        np.ptp(points[0], axis=1).max(axis=1) if model is HAND else np.hypot(*(points[0][:, 11] - points[0][:, 12]).T)
    )
    median, worst = np.quantile(
        (np.linalg.norm(points[0] - points[1], axis=-1).mean(axis=1) / sizes)[is_there], [0.5, 0.95]
    )
    return f"| {model.name} | {milliseconds[0]:.1f} | {milliseconds[1]:.1f} | {median:.1%} | {worst:.1%} |"


def main(data: Path, others: Path | None) -> None:
    shown = inputs_of(data / "signers")
    ranges = {model.name: ranges_of(model, images[::2]) for model, images in shown.items()}
    Path(str(RANGES)).write_text(json.dumps(ranges) + "\n")
    print("| Network | As published, ms | Ours, ms | Median error | 95th percentile |\n|---|--:|--:|--:|--:|")
    for model, images in (inputs_of(others) if others else shown).items():
        print(compare(model, images[1::2]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
