"""Prepare a video as a lab's own script would: OpenCV to decode and for flow, face_recognition, a crop, and JPEG."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import face_recognition
import numpy as np

FLOW_SIDE = 320
FACE_STRIDE = 5  # faces are looked for in every so many frames
CROP_SIZE = (224, 224)


def read(path: Path) -> Iterator[np.ndarray]:
    """Yield a video's frames as (H, W, 3) uint8 BGR."""
    capture = cv2.VideoCapture(str(path))
    while True:
        has_frame, frame = capture.read()
        if not has_frame:
            return
        yield frame


def prepare_video(path: Path) -> list[bytes]:
    """Measure a video's motion, and return a JPEG of the region around the face for each frame."""
    frames = []
    faces = []
    speeds = []
    previous_grey = None
    for number, frame in enumerate(read(path)):
        scale = FLOW_SIDE / max(frame.shape)
        grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), None, None, scale, scale, cv2.INTER_AREA)
        if previous_grey is not None:
            flow = cv2.calcOpticalFlowFarneback(previous_grey, grey, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            speeds.append(cv2.magnitude(flow[..., 0], flow[..., 1]))
        if number % FACE_STRIDE == 0:
            faces += face_recognition.face_locations(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))[:1]
        frames.append(frame)
        previous_grey = grey

    height, width = frames[0].shape[:2]
    whole_frame = (0, width, height, 0)
    top, right, bottom, left = np.mean(faces or [whole_frame], axis=0).astype(int)
    margin = right - left
    region = np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
    crops = (cv2.resize(frame[region], CROP_SIZE) for frame in frames)
    return [cv2.imencode(".jpg", crop)[1].tobytes() for crop in crops]
