"""The least that each job must do, with the bare libraries. Each function takes one video or one stored clip."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from signreel.vision.litert import LiteModel
from signreel.weights import BODY, FACE_MESH, HAND, SELFIE, Model, read_model

_this_thread = threading.local()


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def decoded(video: Path) -> Iterator[np.ndarray]:
    with av.open(video) as file:
        file.streams.video[0].thread_count = 1
        scaler = av.video.reformatter.VideoReformatter()
        for frame in file.decode(video=0):
            yield scaler.reformat(frame, format="bgr24", threads=1).to_ndarray()


def _jpeg(picture: np.ndarray) -> None:
    cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])


def _network(model: Model, frame: np.ndarray, side: int) -> None:
    if model.name not in (models := vars(_this_thread)):
        models[model.name] = LiteModel(read_model(model))
    models[model.name](cv2.resize(frame, (side, side)))


def decode_crop_encode(video: Path) -> None:
    """The crop is a square of four fifths of the short side, about what the default view takes."""
    for frame in decoded(video):
        side = min(frame.shape[:2]) * 4 // 5
        square = frame[:side, (frame.shape[1] - side) // 2 :][:, :side]
        _jpeg(cv2.resize(square, (224, 224), interpolation=cv2.INTER_AREA))


def landmark_networks(video: Path) -> None:
    """As published, on each frame."""
    for frame in decoded(video):
        for model, side in ((BODY, 256), (HAND, 224), (HAND, 224), (FACE_MESH, 192)):
            _network(model, frame, side)


def person_network(video: Path) -> None:
    for frame in decoded(video):
        _network(SELFIE, frame, 256)
        _jpeg(frame)


def decode_jpegs(images: list[bytes]) -> None:
    for image in images:
        cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)
