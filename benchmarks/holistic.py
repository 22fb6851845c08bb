"""Runs MediaPipe Holistic as labs do, in an environment of its own. landmarks.py calls it.

Usage: python benchmarks/holistic.py OUT VIDEO...

OUT/<n>.npz gets each video's points as shares of the frame, the seconds that they took with decoding, and the
hands that MediaPipe Hands finds in each frame taken as a still.
"""

import sys
import time

import cv2
import mediapipe as mp
import numpy as np

PARTS = {"body": ("pose", 33), "left_hand": ("left_hand", 21), "right_hand": ("right_hand", 21), "face": ("face", 468)}


def frames_of(path: str):
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def as_array(found, count: int) -> np.ndarray:
    return np.array([(p.x, p.y, p.z, p.visibility) for p in found.landmark]) if found else np.full((count, 4), np.nan)


def main(out: str, videos: list[str]) -> None:
    cv2.setNumThreads(1)
    stills = mp.solutions.hands.Hands(static_image_mode=True, max_num_hands=2)
    for number, path in enumerate(videos):
        with mp.solutions.holistic.Holistic(model_complexity=1, smooth_landmarks=False) as holistic:
            # Its graph loads the models at the first frame, which is start-up and not counted.
            holistic.process(np.zeros((64, 64, 3), np.uint8))
            started = time.perf_counter()
            results = [holistic.process(frame) for frame in frames_of(path)]
            seconds = time.perf_counter() - started
        parts = {
            part: [as_array(getattr(result, f"{name}_landmarks"), count) for result in results]
            for part, (name, count) in PARTS.items()
        }
        found = (stills.process(frame).multi_hand_landmarks or [] for frame in frames_of(path))
        in_stills = [[as_array(hand, 21) for hand in [*hands, None, None][:2]] for hands in found]
        np.savez(f"{out}/{number}.npz", seconds=seconds, stills=in_stills, **parts)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
