"""Hold a clip's landmarks, say what each point is, and offer the usual ways to normalise and select them."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product
from types import ModuleType
from typing import Any

import numpy as np

PARTS = {"body": 33, "left_hand": 21, "right_hand": 21, "face": 468}  # how many points each part has
HANDS = ("left_hand", "right_hand")

# These are the numbers of the body's points. An `arm` indexes each pair, and is the signer's own left or right.
LEFT = 0
RIGHT = 1
ARMS = LEFT, RIGHT
NOSE = 0
SHOULDERS = 11, 12
ELBOWS = 13, 14
WRISTS = 15, 16
PINKY_KNUCKLES = 17, 18
INDEX_KNUCKLES = 19, 20
HIPS = 23, 24
KNEES = 25, 26
ANKLES = 27, 28
VISIBILITY = 3  # in a body as the network gives it, this column follows x, y and z

_BODY_JOINTS = "SHOULDER ELBOW WRIST PINKY INDEX THUMB HIP KNEE ANKLE HEEL FOOT_INDEX".split()
BODY_NAMES = [
    *"NOSE LEFT_EYE_INNER LEFT_EYE LEFT_EYE_OUTER RIGHT_EYE_INNER RIGHT_EYE RIGHT_EYE_OUTER".split(),
    *"LEFT_EAR RIGHT_EAR MOUTH_LEFT MOUTH_RIGHT".split(),
    *(f"{side}_{joint}" for joint, side in product(_BODY_JOINTS, ["LEFT", "RIGHT"])),
]
_FINGERS = "INDEX_FINGER MIDDLE_FINGER RING_FINGER PINKY".split()
HAND_NAMES = [
    *"WRIST THUMB_CMC THUMB_MCP THUMB_IP THUMB_TIP".split(),
    *(f"{finger}_{joint}" for finger, joint in product(_FINGERS, ["MCP", "PIP", "DIP", "TIP"])),
]


def _limbs(*chains: str) -> list[tuple[int, int]]:
    """Return each pair of neighbours in these chains, which list the numbers of their points."""
    limbs: list[tuple[int, int]] = []
    for chain in chains:
        limbs += pairwise(map(int, chain.split()))
    return limbs


_HAND_LIMBS = _limbs("0 1 2 3 4", "0 5 6 7 8", "5 9 10 11 12", "9 13 14 15 16", "13 17 18 19 20", "0 17")
# These are the pairs of points that are joined by a line when each part is drawn.
LIMBS = {
    "body": [
        *_limbs("0 1 2 3 7", "0 4 5 6 8", "9 10"),  # the head
        *_limbs("11 12", "23 24"),  # the shoulders and the hips
        *_limbs("11 13 15 17 19 15 21", "12 14 16 18 20 16 22"),  # the arms
        *_limbs("11 23 25 27 29 31 27", "12 24 26 28 30 32 28"),  # the flanks and the legs
    ],
    "left_hand": _HAND_LIMBS,
    "right_hand": _HAND_LIMBS,
    "face": [
        *_limbs("61 146 91 181 84 17 314 405 321 375 291 409 270 269 267 0 37 39 40 185 61"),  # the outer lips
        *_limbs("78 95 88 178 87 14 317 402 318 324 308 415 310 311 312 13 82 81 80 191 78"),  # the inner lips
        *_limbs("263 249 390 373 374 380 381 382 362 398 384 385 386 387 388 466 263"),  # the left eye
        *_limbs("33 7 163 144 145 153 154 155 133 173 157 158 159 160 161 246 33"),  # the right eye
        *_limbs("276 283 282 295 285", "300 293 334 296 336", "46 53 52 65 55", "70 63 105 66 107"),  # the brows
        *_limbs("10 338 297 332 284 251 389 356 454 323 361 288 397 365 379 378 400 377 152"),  # the outline, down
        *_limbs("152 148 176 149 150 136 172 58 132 93 234 127 162 21 54 103 67 109 10"),  # and up again
    ],
}

_CONTOURS = sorted({point for limb in LIMBS["face"] for point in limb})
_ALL = slice(None)
_BOTH_HANDS = dict.fromkeys(HANDS, _ALL)
# Each subset says which points it takes of which parts, in order.
SUBSETS: dict[str, dict[str, Any]] = {
    "all": {"body": _ALL, "face": _ALL, **_BOTH_HANDS},
    "contours": {"body": _ALL, "face": _CONTOURS, **_BOTH_HANDS},
    "reduced": {"body": [*SHOULDERS, *ELBOWS, *WRISTS, *HIPS], "face": _CONTOURS, **_BOTH_HANDS},
    "hands": _BOTH_HANDS,
    "arms": {"body": [NOSE, *SHOULDERS, *ELBOWS, *WRISTS]},
}


def _library_of(array: Any) -> ModuleType:
    """Return PyTorch for a tensor, and otherwise NumPy. The functions that this module calls are alike in both."""
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it, and nobody else should need it
    if torch and torch.is_tensor(array):
        return torch
    return np


def _as_float32(array: Any) -> Any:
    """Return a tensor as a float32 tensor on the same device, and anything else as a float32 array."""
    return np.asarray(array, np.float32) if _library_of(array) is np else array.float()


def _is_padding(points: Any) -> Any:
    """Flag the frames of a part's (..., T, points, 3) `points` that are all zeros, as only a batch's padding is."""
    return (points == 0).all(-1).all(-1)


@dataclass(frozen=True)
class Landmarks:
    """These are the points of the signer's body, hands and face in each frame of a clip.

    Each part is (T, points, 3) float32: x and y in the upright original's pixels, and z at the same scale. A part is
    NaN in the frames where it was not found. Those made from PyTorch's items hold tensors, and those made from a batch
    have its axis in front.
    """

    body: np.ndarray
    left_hand: np.ndarray
    right_hand: np.ndarray
    face: np.ndarray
    world: np.ndarray  # (T, 33, 3): the body in metres, from between the hips
    visibility: np.ndarray  # (T, 33): the chance that each point of the body can be seen
    confidence: Mapping[str, np.ndarray]  # (T,) for each part, and 0 where it was not found

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def found(self, part: str) -> np.ndarray:
        """Return the (T,) bool flags of the frames in which a part was found. It need not have all its points."""
        points = self[part]
        is_found = ~_library_of(points).isnan(points[..., 0]).all(-1)
        is_batch = points.ndim == 4  # only a batch has padding, and looking for it reads every point
        return is_found & ~_is_padding(points) if is_batch else is_found


def as_landmarks(landmarks: Landmarks | Mapping[str, Any]) -> Landmarks:
    """Return `Landmarks`, as they are, or build them from the dict of an item, a batch, a row or a TFDS example."""
    if isinstance(landmarks, Landmarks):
        return landmarks
    arrays = {name: _as_float32(landmarks[name]) for name in (*PARTS, "world", "visibility")}
    confidence = {part: _as_float32(landmarks["confidence"][part]) for part in PARTS}
    return Landmarks(**arrays, confidence=confidence)


def with_only(landmarks: Landmarks, parts: Collection[str]) -> Landmarks:
    """Return a clip's landmarks with NaN for all but the `parts`, which are among body, hands, contours and face."""
    blanked = [name for name in ("body", "face") if name not in parts]
    if "hands" not in parts:
        blanked += HANDS
    changes: dict[str, Any] = {name: np.full_like(landmarks[name], np.nan) for name in blanked}
    if "contours" in parts and "face" in blanked:
        changes["face"][:, _CONTOURS] = landmarks.face[:, _CONTOURS]
        blanked.remove("face")
    if "body" in blanked:
        changes["world"] = np.full_like(landmarks.world, np.nan)
        changes["visibility"] = np.zeros_like(landmarks.visibility)
    zeros = {name: np.zeros_like(landmarks.confidence[name]) for name in blanked}
    return replace(landmarks, **changes, confidence={**landmarks.confidence, **zeros})


def _mean_over_frames(values: Any, is_counted: Any) -> Any:
    """Return the (..., 1, 1, C) mean of (..., T, C) `values` where (..., T) `is_counted`, or NaN if it nowhere is."""
    library = _library_of(values)
    counted = library.where(is_counted[..., None], values, 0)
    # In float32, the rounding of a sum would depend on how much padding follows the clip.
    total = counted.sum(-2, dtype=library.float64)
    with np.errstate(invalid="ignore"):
        mean = total / is_counted.sum(-1)[..., None]
    return _as_float32(mean[..., None, None, :])


def normalize_landmarks(landmarks: Landmarks | Mapping[str, Any]) -> Landmarks:
    """Return the landmarks in units that do not depend on where the signer is, or how large.

    The clip's mean point between the shoulders is at x = y = 0, and their mean distance is the unit.
    z is only scaled, since each part's has an origin of its own. With no body in any frame, all is NaN.
    Each clip of a batch is normalised by itself, and its padding stays zero. Tensors give tensors.
    """
    given = as_landmarks(landmarks)
    library = _library_of(given.body)
    has_body = given.found("body") & ~_is_padding(given.body)  # a clip that was taken out of a batch has padding too
    left = given.body[..., SHOULDERS[LEFT], :]
    right = given.body[..., SHOULDERS[RIGHT], :]

    origin = _mean_over_frames((left + right) / 2, has_body)
    origin[..., 2] = 0
    across = left - right
    widths = library.sqrt(across[..., :1] ** 2 + across[..., 1:2] ** 2)
    unit = _mean_over_frames(widths, has_body)

    parts = {}
    for part in PARTS:
        points = given[part]
        parts[part] = library.where(_is_padding(points)[..., None, None], 0, (points - origin) / unit)
    return replace(given, **parts)


def select_landmarks(landmarks: Landmarks | Mapping[str, Any], subset: str = "all") -> Any:
    """Return a subset of the landmarks as one (T, points, 3) array. docs/landmarks.md lists the subsets.

    The points are in the order body, face, left hand, right hand. A batch gives (B, T, points, 3), and tensors give a
    tensor.
    """
    if subset not in SUBSETS:
        raise ValueError(f"the subset must be one of {', '.join(SUBSETS)}, not {subset!r}")
    given = as_landmarks(landmarks)
    parts = [given[part][..., points, :] for part, points in SUBSETS[subset].items()]
    return _library_of(given.body).concatenate(parts, axis=-2)
