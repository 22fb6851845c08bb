"""The view stage chooses the region of a clip that the set keeps, and the size at which it is kept.

That region is the view. Its kinds are named after what they frame: `signer`, `body`, `hand`, `face`, `whole` and so on.
A tube is one face or hand, followed through a clip as a series of boxes. A doubt is a warning that is stored with a
clip.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from signreel import weights
from signreel.errors import ClipRejected, Reason
from signreel.sets.columns import Doubt
from signreel.settings import BODY_VIEWS, BOXES_VIEW, Settings
from signreel.stages.base import (
    FOOTAGE,
    INPUTS,
    RECORD,
    BuiltInStage,
    ReadModel,
    Results,
    StageClip,
    Value,
    columns_named,
    raised,
)
from signreel.stages.motion import EXACT_MOTION
from signreel.stages.signer_search import detect_in
from signreel.vision import published
from signreel.vision.boxes import Box, Size, as_box, extent, grown, long_side, on_pixels, scaled, whole_frame
from signreel.vision.detect import BlazePalm
from signreel.vision.framing import (
    Hand,
    frame_body,
    frame_hand,
    frame_signer,
    leaves_out,
    raised_hands,
    share_outside,
    signing_hand,
    signing_space,
    with_missed_hands,
)
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.landmarks.poses import Poses
from signreel.vision.tubes import signer_tubes
from signreel.vision.views import View

VIEW: Value[View] = Value("view", column="view_box")

_VIEWS_WITHOUT_FACES = ("whole", "native", BOXES_VIEW)
_VIEWS_OF_ALL_MOTION = ("signer", "body", "face")  # the `hand` view is meant to leave some motion out
_HAND_SEARCHES_PER_SECOND = 10
_PALM_REGION_SCALE = 1.15  # palms are searched for in a region this many times as long as the `signer` view
# The `hand` view is so tight that a hand is cut off unless its middle is in this inner share of the view.
_INNER_SHARE = 0.75
_MOST_SHARE_OF_SIGHTINGS_OUTSIDE = 0.4  # a hand may be outside the `hand` view this often without a doubt
_DOUBTFUL_SHARE_OUTSIDE = 0.25  # a doubt is raised if a larger share of the signer's motion is outside the view


@dataclass(eq=False)
class ChooseView(BuiltInStage):
    """Chooses one box for the whole clip. Its input is the box of the `boxes` view, or a known box for `hand`."""

    view: str
    size: int
    hand_scale: float | None
    # The next three fields come from the preset, and are described with its rules in settings.py.
    face_region: int
    side_multiple: int | None
    stretches_zooms: bool
    finds_body: bool  # whether the body network looks at a few frames, to place the view or to check it

    name = "view"
    version = 3
    activity = "choosing the view"
    writes = (VIEW, *columns_named("view_box", "content_box", "view_size"))
    doubts = (Doubt.HAND_OUTSIDE, Doubt.MOTION_OUTSIDE)
    settings_used = ("view", "size", "hand_scale", "has_hand_boxes")

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            view=settings.view,
            size=settings.size,
            hand_scale=settings.hand_scale and float(settings.hand_scale),
            face_region=settings.rules.face_region,
            side_multiple=settings.rules.side_multiple,
            stretches_zooms=settings.rules.stretches_zooms,
            finds_body=settings.view in BODY_VIEWS or (settings.view == "face" and not settings.preset),
        )

    def __post_init__(self) -> None:
        self.reads = [FOOTAGE]
        if self.view not in _VIEWS_WITHOUT_FACES:
            self.reads += [EXACT_MOTION, "face_box", "tubes"]

    @property
    def models(self) -> list[weights.Model]:
        models = []
        if self.finds_body:
            models.append(weights.BODY)
        if self.view == "hand":
            models.append(weights.PALM)
        return models

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        if self.finds_body:
            self._body_network = BodyNetwork(read_model)
        if self.view == "hand":
            self._palm_detector = BlazePalm(read_model(weights.PALM))

    def process(self, clip: StageClip) -> Results:
        poses: list[Poses] = []
        if self.finds_body:
            poses, signer_box = self._look_at_signer(clip)
        if VIEW in clip[INPUTS]:
            view = clip[INPUTS][VIEW]
        elif self.view in BODY_VIEWS:
            box = self._box_by_body(clip, poses, signer_box)
            view = View.of(box, (self.size, self.size), clip[FOOTAGE].size)
        else:
            view = self._view_by_rule(clip)
        hands = raised_hands(poses)
        doubts = {
            Doubt.HAND_OUTSIDE: self._cuts_hand(view, hands, clip[FOOTAGE].size),
            Doubt.MOTION_OUTSIDE: self._misses_motion(view, hands, clip),
        }
        return {
            VIEW: view,
            "view_box": view.box,
            "content_box": view.content,
            "view_size": list(view.size),
            "doubts": raised(doubts),
        }

    def _look_at_signer(self, clip: StageClip) -> tuple[list[Poses], Box]:
        """Return the body poses for each of the signer's tubes, and the box of the `signer` view.

        Finding that box has a side effect: it measures the poses in the frames that matter most. The other views and
        the doubts rely on those poses.
        """
        footage = clip[FOOTAGE]
        poses = [Poses(self._body_network, footage.cached, tube) for tube in signer_tubes(clip["tubes"])]
        return poses, frame_signer(poses, clip[EXACT_MOTION], clip[RECORD].region(footage.size))

    def _box_by_body(self, clip: StageClip, poses: list[Poses], signer_box: Box) -> Box:
        """Return the box of the `signer`, `body` or `hand` view."""
        if self.view == "signer":
            return signer_box
        if self.view == "hand":
            return as_box(clip[INPUTS].get(self.name) or self._hand_box(clip, poses, signer_box))
        bodies = [body for tube_poses in poses for body in tube_poses.bodies]
        if not bodies:
            raise ClipRejected(Reason.NO_BODY, "no face with shoulders under it was found; use another view")
        return frame_body(bodies)

    def _hand_box(self, clip: StageClip, poses: list[Poses], signer_box: Box) -> Box:
        """Find the signing hand. The detector is shown only the signer, since in a whole frame a hand is too small."""
        motion = clip[EXACT_MOTION]
        region = grown(signer_box, _PALM_REGION_SCALE)
        stride = math.ceil(round(motion.frame_rate) / _HAND_SEARCHES_PER_SECOND) or 1
        detections = clip[FOOTAGE].sample(lambda frame: detect_in(region, frame, self._palm_detector), stride)
        for tube_poses in poses:
            detections = with_missed_hands(detections, tube_poses)
        detected_face = clip.face_box if clip.tubes else None
        tube = signing_hand(detections, motion, detected_face)
        if tube is None:
            raise ClipRejected(Reason.NO_HAND, "no hand was found; give --hand-boxes, or use another view")
        return frame_hand(tube.boxes, self.hand_scale or 1)

    def _view_by_rule(self, clip: StageClip) -> View:
        """Return a view that follows from the frame's size, the face box or a given box alone."""
        frame_size = clip[FOOTAGE].size
        match self.view:
            case "face":
                return published.face_view(clip["face_box"], frame_size, self.size, self.face_region)
            case "face-scale":
                return published.face_scale_view(clip["face_box"], frame_size, self.size, self.side_multiple)
            case "whole":
                return published.whole_view(frame_size, self.size, self.side_multiple)
            case "native":
                return View.of(whole_frame(frame_size), frame_size, frame_size)
        box = on_pixels(as_box(clip[INPUTS][self.name]))
        if self.stretches_zooms:
            return View.of(box, (self.size, self.size), frame_size)
        width, height = extent(box)
        size = scaled((round(width), round(height)), self.size / long_side(box))
        return View.of(box, size, frame_size)

    def _cuts_hand(self, view: View, hands: Sequence[Hand], frame_size: Size) -> bool:
        """Say whether the view leaves out a raised hand that the original shows."""
        if not hands:
            return False
        if self.view == "hand":
            return leaves_out(grown(view.box, _INNER_SHARE), hands, frame_size, _MOST_SHARE_OF_SIGHTINGS_OUTSIDE)
        return leaves_out(view.box, hands, frame_size, 0)

    def _misses_motion(self, view: View, hands: Sequence[Hand], clip: StageClip) -> bool:
        """Say whether much of what may be signing moves outside the view."""
        if self.view not in _VIEWS_OF_ALL_MOTION:
            return False
        # Until a hand is seen to sign, the signer may be someone else, anywhere in the picture.
        region = signing_space(hands, clip.face_box) or clip[RECORD].region(clip[FOOTAGE].size)
        return share_outside(view.box, clip[EXACT_MOTION], clip.face_box, region) > _DOUBTFUL_SHARE_OUTSIDE


def stored_view(clip: StageClip) -> View:
    """Return the view that a clip's columns describe."""
    width, height = clip["view_size"].tolist()
    return View(clip["view_box"], clip["content_box"], (width, height))
