"""Place the boxes of the `signer`, `body` and `hand` views, and tell when a view leaves out some of the signing.

A view is the region of the picture that is stored as a clip's frames, and `--view` chooses among these kinds. Boxes are
in original pixels. docs/method.md describes the rules in words.
"""

from signreel.vision.framing.arms import Hand, raised_hands
from signreel.vision.framing.hand_view import against_hands, frame_hand, signing_hand, with_missed_hands
from signreel.vision.framing.outside import leaves_out, share_outside, signing_space
from signreel.vision.framing.signer_view import frame_body, frame_signer

__all__ = [
    "Hand",
    "against_hands",
    "frame_body",
    "frame_hand",
    "frame_signer",
    "leaves_out",
    "raised_hands",
    "share_outside",
    "signing_hand",
    "signing_space",
    "with_missed_hands",
]
