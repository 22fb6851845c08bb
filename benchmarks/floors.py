"""Do the least that each job must do, with the bare libraries. The time that this takes is the job's floor."""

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
    """Return how long one call of `work` takes by the wall clock."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def decoded(video: Path) -> Iterator[np.ndarray]:
    """Yield a video's frames as (H, W, 3) uint8 BGR, on one thread."""
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        scaler = av.video.reformatter.VideoReformatter()
        for frame in container.decode(video=0):
            yield scaler.reformat(frame, format="bgr24", threads=1).to_ndarray()


def _encode_jpeg(picture: np.ndarray) -> None:
    cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])


def _run_network(model: Model, frame: np.ndarray, side: int) -> None:
    """Run a network on a frame that is scaled to a square. Each thread loads its own copy of the network."""
    networks = vars(_this_thread)
    if model.name not in networks:
        networks[model.name] = LiteModel(read_model(model))
    networks[model.name](cv2.resize(frame, (side, side)))


def decode_crop_encode(video: Path) -> None:
    """Store a square of each frame that is four fifths of its short side, about what the default view takes."""
    for frame in decoded(video):
        height, width = frame.shape[:2]
        side = min(height, width) * 4 // 5
        left = (width - side) // 2
        square = frame[:side, left : left + side]
        _encode_jpeg(cv2.resize(square, (224, 224), interpolation=cv2.INTER_AREA))


def landmark_networks(video: Path) -> None:
    """Run the networks for the body, both hands and the face, as they were published, on each frame."""
    for frame in decoded(video):
        for model, side in ((BODY, 256), (HAND, 224), (HAND, 224), (FACE_MESH, 192)):
            _run_network(model, frame, side)


def person_network(video: Path) -> None:
    """Run the network that finds a person's matte on each frame, and store the frame."""
    for frame in decoded(video):
        _run_network(SELFIE, frame, 256)
        _encode_jpeg(frame)


def decode_jpegs(images: list[bytes]) -> None:
    """Decode a stored clip's frames."""
    for image in images:
        cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR_RGB)
