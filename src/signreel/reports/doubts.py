"""Explain each doubt to the user, in the report and in a command's summary.

A doubt is a warning about a clip that was written but may be wrong. docs/checking.md has the threshold for each. In the
texts, the view is the region that a clip was cropped to, and a matte is the mask that separates the signer from the
background.
"""

from typing import NamedTuple

from signreel.sets.columns import Doubt


class DoubtText(NamedTuple):
    """The words for one doubt."""

    badge: str  # a few words that are shown beside a clip's id
    meaning: str  # one sentence


DOUBT_TEXT = {
    Doubt.NO_FACE: DoubtText("no face", "No face was found, so the crop rests on motion or on other clips' faces."),
    Doubt.FACE_SELDOM: DoubtText("face seldom seen", "The signer's face was found in few of the frames."),
    Doubt.RIVAL_TUBES: DoubtText("rival face", "A second face was found, and could be the signer's."),
    Doubt.NOBODY_SIGNS: DoubtText("nobody signs", "Someone is in the picture, but was not seen to raise a hand."),
    Doubt.HAND_OUTSIDE: DoubtText("hand outside the view", "A raised hand was seen outside the stored picture."),
    Doubt.MOTION_OUTSIDE: DoubtText("motion outside the view", "Much of the movement is outside the stored picture."),
    Doubt.TRUNCATED: DoubtText("truncated", "Frames that its label may need are lacking, so training leaves it out."),
    Doubt.DAMAGED: DoubtText("damaged", "The file is damaged here, so some pictures may be smeared or lost."),
    Doubt.CUT: DoubtText("cut", "The picture jumps from one frame to the next, as in a cut to another signer."),
    Doubt.NO_BODY: DoubtText("no body", "The signer's body was found in few of the frames."),
    Doubt.HAND_MISSING: DoubtText("hand missing", "A raised hand often has no landmarks."),
    Doubt.MATTE_MISSES_FACE: DoubtText("matte misses the face", "The signer's face is often cut away."),
    Doubt.MATTE_MISSES_MOTION: DoubtText("matte misses motion", "Something fast, such as a hand, is cut away."),
    Doubt.MATTE_HAS_HOLES: DoubtText("matte has holes", "The new scene shows through the signer's body."),
    Doubt.MATTE_KEEPS_BACKGROUND: DoubtText("matte keeps background", "A part of the old background is left."),
    Doubt.MATTE_UNSURE: DoubtText(
        "matte unsure", "Along much of the outline, the signer looks like the wall or a shadow."
    ),
    Doubt.MATTE_JUMPS: DoubtText("matte jumps", "The signer's outline changes suddenly from one frame to the next."),
}
