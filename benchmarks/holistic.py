"""Run MediaPipe Holistic as labs do, in an environment of its own. landmarks.py calls it.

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
    """Yield a video's RGB frames, which are decoded on one thread."""
    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def as_array(found, count: int) -> np.ndarray:
    """Return one part's (count, 4) x, y, z and visibility, which are NaN if it was not found."""
    if not found:
        return np.full((count, 4), np.nan)
    return np.array([(point.x, point.y, point.z, point.visibility) for point in found.landmark])


def hands_in_still(detector, rgb: np.ndarray) -> list[np.ndarray]:
    """Return the two hands that MediaPipe Hands finds in one picture. A hand that it does not find is NaN."""
    hands = list(detector.process(rgb).multi_hand_landmarks or [])
    while len(hands) < 2:
        hands.append(None)
    return [as_array(hand, 21) for hand in hands[:2]]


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
        in_stills = [hands_in_still(stills, frame) for frame in frames_of(path)]
        np.savez(f"{out}/{number}.npz", seconds=seconds, stills=in_stills, **parts)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
