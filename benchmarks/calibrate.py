"""Write the ranges with which the body and hand networks run in int8, and say what that costs and saves.

Usage: python benchmarks/calibrate.py DATA [FOLDER], where DATA holds signers/. The errors are measured on the videos
in FOLDER, or else on other frames of the signers. Raise the version of the landmarks stage if the ranges change.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from signreel.media.video import VideoReader
from signreel.vision.landmarks.networks import OUTPUTS, RANGES, Networks, quickened
from signreel.vision.landmarks.points import SHOULDERS
from signreel.vision.landmarks.tracking import track
from signreel.vision.litert import LiteModel
from signreel.vision.model_editing import ModelEditor
from signreel.weights import BODY, HAND, Model, read_model

# The first layers, and the body's last, would make most of int8's error for little of its gain.
LAYERS = {BODY: slice(12, 62), HAND: slice(10, None)}
POINT_SHAPES = {BODY: (39, 5), HAND: (21, 3)}  # of each network's first output
COMPARED_POINTS = {BODY: 25, HAND: 21}  # the legs are seldom in the picture
SAMPLES = 150
RANGE_QUANTILE = 0.8  # clipping the odd extreme costs less than spending the 256 levels on it


class Recorder:
    """This stands in for a network. It runs in float32, and keeps each image that it is shown."""

    def __init__(self, model: Model) -> None:
        self.images: list[np.ndarray] = []
        self._network = LiteModel(ModelEditor(read_model(model), OUTPUTS[model]).content())

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        self.images.append(image)
        return self._network(image)


def inputs_of(videos: Path) -> dict[Model, list[np.ndarray]]:
    """Return about twice SAMPLES of the images that each network is shown while it tracks the videos in a folder."""
    recorders = {BODY: Recorder(BODY), HAND: Recorder(HAND)}
    networks = Networks(read_model)
    networks._body = recorders[BODY]
    networks._hand = recorders[HAND]
    for path in sorted(videos.iterdir()):
        frames = ((frame.seconds, frame.rgb()) for frame in VideoReader(str(path)).read())
        track(frames, networks, face_at=lambda _: None)
    inputs = {}
    for model, recorder in recorders.items():
        stride = max(len(recorder.images) // (2 * SAMPLES), 1)
        inputs[model] = recorder.images[::stride]
    return inputs


def ranges_of(model: Model, images: list[np.ndarray]) -> dict[int, list[float]]:
    """Return the lowest and highest value to allow for, in each tensor of the layers that are to run in int8."""
    editor = ModelEditor(read_model(model), OUTPUTS[model])
    with warnings.catch_warnings(action="ignore"):
        interpreter = Interpreter(model_content=editor.content(), experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    reaches = {int(tensor): [] for layer in editor.layers[LAYERS[model]] for tensor in layer}
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None] / np.float32(255))
        interpreter.invoke()
        for tensor, below_and_above_zero in reaches.items():
            values = interpreter.get_tensor(tensor)
            below_and_above_zero.append((-min(values.min(), 0), values.max()))
    ranges = {}
    for tensor, below_and_above_zero in reaches.items():
        extremes = np.quantile(below_and_above_zero, RANGE_QUANTILE, axis=0) * (-1, 1)
        ranges[tensor] = (extremes + 0.0).round(2).tolist()  # adding zero turns -0.0 into 0.0
    return ranges


def run(model: Model, content: bytes, images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return one version of a model's (N, points, 2) points and (N,) presences, and its milliseconds for an image."""
    network = LiteModel(content)
    network(images[0])  # the first call loads it
    started = time.perf_counter()
    outputs = [network(image) for image in images]
    milliseconds = 1000 * (time.perf_counter() - started) / len(images)
    points = np.array([output[0].reshape(POINT_SHAPES[model]) for output in outputs])
    presences = np.array([output[1].item() for output in outputs])
    return points[:, : COMPARED_POINTS[model], :2], presences, milliseconds


def compare(model: Model, images: list[np.ndarray]) -> str:
    """Return a model's row of the table. Errors are shares of the hand's size, or of the width of the shoulders."""
    published, _, published_ms = run(model, read_model(model), images)
    ours, presences, our_ms = run(model, quickened(model, read_model(model)), images)
    if model is HAND:
        sizes = np.ptp(published, axis=1).max(axis=1)
    else:
        left, right = SHOULDERS
        sizes = np.hypot(*(published[:, left] - published[:, right]).T)
    errors = np.linalg.norm(published - ours, axis=-1).mean(axis=1) / sizes
    median, worst = np.quantile(errors[presences > 0.5], [0.5, 0.95])
    return f"| {model.name} | {published_ms:.1f} | {our_ms:.1f} | {median:.1%} | {worst:.1%} |"


def main(data: Path, others: Path | None) -> None:
    inputs = inputs_of(data / "signers")
    ranges = {model.name: ranges_of(model, images[::2]) for model, images in inputs.items()}
    Path(str(RANGES)).write_text(json.dumps(ranges) + "\n")
    if others:
        inputs = inputs_of(others)
    print("| Network | As published, ms | Ours, ms | Median error | 95th percentile |\n|---|--:|--:|--:|--:|")
    for model, images in inputs.items():
        print(compare(model, images[1::2]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
