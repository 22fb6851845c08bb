"""A tube is the boxes of one face or one hand, linked through a clip.

A clip's list of face tubes has the signer's first. `signer.py` and `published.py` put them in that order.
"""

from dataclasses import dataclass

import numpy as np

from signreel.vision.boxes import Box, as_box, long_side, overlaps

Detections = dict[int, np.ndarray]  # the (N, 4) boxes of each frame that was searched, by ascending frame number

_BUSY_SHARE_OF_SCORE = 1 / 4  # a tube is busy if its score is over this share of the first tube's


@dataclass(frozen=True)
class Tube:
    """A tube has the boxes in which one thing was detected, and interpolates its box in any other frame."""

    frames: np.ndarray  # (K,): the numbers of the frames in which it was detected, ascending
    boxes: np.ndarray  # (K, 4), in original pixels
    score: float = 0.0  # how much its owner seems to sign, comparable only among the tubes of one clip

    def __post_init__(self) -> None:
        if not len(self.frames) or self.boxes.shape != (len(self.frames), 4):
            raise ValueError(f"a tube needs K frames and (K, 4) boxes, not {self.frames.shape} and {self.boxes.shape}")

    @property
    def span(self) -> np.ndarray:
        """The numbers of all the frames from the first detection to the last."""
        return np.arange(self.frames[0], self.frames[-1] + 1)

    @property
    def mean_box(self) -> Box:
        """The mean of the boxes in every frame of the span."""
        return as_box(self.boxes_at(self.span).mean(axis=0))

    @property
    def side(self) -> float:
        """The long side of the mean box. For the signer's tube, this is the unit of the lengths "in faces"."""
        return long_side(self.mean_box)

    def frames_around(self, gap: int, frame_count: int) -> np.ndarray:
        """Return the numbers of the frames in which the face or hand may be present, in a clip of `frame_count` frames.

        The detector searched frames that are `gap` apart, so this is the span with `gap - 1` more frames at each end.
        """
        return np.arange(max(self.frames[0] - gap + 1, 0), min(self.frames[-1] + gap, frame_count))

    def boxes_at(self, frames: np.ndarray) -> np.ndarray:
        """Return the (N, 4) boxes in these frames: interpolated between detections, and constant beyond the ends."""
        return np.stack([np.interp(frames, self.frames, edges) for edges in self.boxes.T], axis=1)

    def box_at(self, frame: int) -> Box:
        """Return the box in one frame, as `boxes_at` gives it."""
        return as_box(self.boxes_at(np.array([frame]))[0])


def link(detections: Detections, least_overlap: float, *, first_match: bool = False) -> list[Tube]:
    """Link the detections into tubes.

    Each tube is extended, across any gap, with the box that overlaps its last box most, if their IoU is over
    `least_overlap`. The remaining boxes start new tubes. With `first_match`, the oldest tube chooses first, and takes
    the first box that overlaps enough.
    """
    chains: list[Detections] = []  # the tubes so far, each with a single (4,) box for each of its frames
    last_boxes: list[np.ndarray] = []
    for frame, boxes in detections.items():
        ious = overlaps(np.array(last_boxes), boxes)
        matches = np.argwhere(ious > least_overlap)
        if not first_match:
            matches = matches[np.argsort(-ious[ious > least_overlap], kind="stable")]
        unused_boxes = set(range(len(boxes)))
        for chain_index, box_index in matches.tolist():
            if box_index in unused_boxes and frame not in chains[chain_index]:
                chains[chain_index][frame] = boxes[box_index]
                last_boxes[chain_index] = boxes[box_index]
                unused_boxes.remove(box_index)
        for box_index in sorted(unused_boxes):
            chains.append({frame: boxes[box_index]})
            last_boxes.append(boxes[box_index])
    return [Tube(np.array(list(chain)), np.array(list(chain.values()))) for chain in chains]


def best_first(tubes: list[Tube]) -> list[Tube]:
    """Return the tubes in order of their scores, from the highest."""
    return sorted(tubes, key=lambda tube: -tube.score)


def _is_signers(tube: Tube, first: Tube) -> bool:
    """Return whether a tube is the `first` of its clip, or is a busy one that is never seen together with the first."""
    is_busy = tube.score > _BUSY_SHARE_OF_SCORE * first.score
    return tube is first or (is_busy and not np.isin(tube.frames, first.frames).any())


def signer_tubes(tubes: list[Tube]) -> list[Tube]:
    """Return the signer's tubes among a clip's. There can be several, since a step aside or a cut starts a new tube."""
    return [tube for tube in tubes if _is_signers(tube, tubes[0])]


def bystander_tubes(tubes: list[Tube]) -> list[Tube]:
    """Return the tubes of a clip that are not the signer's."""
    return [tube for tube in tubes if not _is_signers(tube, tubes[0])]


def faces_in(tubes: list[Tube], frames: np.ndarray) -> np.ndarray:
    """Return a box for each of these N frames as (N, 4), from whichever tube was detected nearest to it in time."""
    gaps = [np.abs(tube.frames[:, None] - frames).min(axis=0) for tube in tubes]
    nearest_tubes = np.argmin(gaps, axis=0)
    boxes = np.stack([tube.boxes_at(frames) for tube in tubes])
    return boxes[nearest_tubes, np.arange(len(frames))]
