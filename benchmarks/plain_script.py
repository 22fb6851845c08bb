"""The script that a lab would write: OpenCV to decode and for flow, face_recognition, a crop, and JPEG."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import face_recognition
import numpy as np

FLOW_SIDE = 320


def read(path: Path) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield frame


def prepare_video(path: Path) -> list[bytes]:
    frames, faces, speeds, previous = [], [], [], None
    for frame in read(path):
        scale = FLOW_SIDE / max(frame.shape)
        grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), None, None, scale, scale, cv2.INTER_AREA)
        if previous is not None:
            flow = cv2.calcOpticalFlowFarneback(previous, grey, None, 0.5, 3, 15, 3, 5, 1.2, 0)
            speeds.append(cv2.magnitude(flow[..., 0], flow[..., 1]))
        if len(frames) % 5 == 0:
            faces += face_recognition.face_locations(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))[:1]
        frames.append(frame)
        previous = grey
    height, width = frames[0].shape[:2]
    top, right, bottom, left = np.mean(faces or [(0, width, height, 0)], axis=0).astype(int)
    side = right - left
    region = np.s_[max(top - side, 0) : bottom + side, max(left - side, 0) : right + side]
    return [cv2.imencode(".jpg", cv2.resize(frame[region], (224, 224)))[1].tobytes() for frame in frames]
