"""Show a clip in a notebook, as a small video that plays in a loop above its id and label."""

import base64
import html
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from signreel.media.video import encode_video
from signreel.vision.boxes import Size, within
from signreel.vision.landmarks.drawing import draw_skeleton
from signreel.vision.landmarks.points import Landmarks
from signreel.vision.views import resize
from signreel.wording import counted

if TYPE_CHECKING:
    from signreel.sets.loading import Clip

# The notebook's file holds the video, so these keep it to a few megabytes.
MOST_FRAMES = 1500
_LONGEST_SIDE = 384

_USUAL_RATE = 25  # for a clip whose frames have no times to go by
_BACKDROP_GREY = 32


def _even_size(size: Size) -> Size:
    """Return the size at which to show a picture. Browsers play only video whose sides are even."""
    width, height = within(size, _LONGEST_SIDE)
    return width + width % 2, height + height % 2


def _stored_frames(clip: "Clip", count: int) -> Iterator[np.ndarray]:
    pictures = clip.pictures("frames")
    size = _even_size(pictures.size)
    for rgb in pictures.stream(range(count)):
        yield resize(rgb, size)


def _skeletons(clip: "Clip", count: int) -> Iterator[np.ndarray]:
    assert clip.landmarks
    width, height = _even_size((clip.width, clip.height))
    for index in range(count):
        picture = np.full((height, width, 3), _BACKDROP_GREY, np.uint8)
        draw_skeleton(picture, clip.landmarks, index, zoom=width / clip.width)
        yield picture


def _frame_rate(clip: "Clip") -> int:
    seconds = clip.times[-1] - clip.times[0]
    if not seconds > 0:
        return _USUAL_RATE
    return max(round((clip.num_frames - 1) / seconds), 1)


def clip_html(clip: "Clip") -> str | None:
    """Return HTML that plays the clip's frames, or else its skeleton. It is None if the clip has neither."""
    count = min(clip.num_frames, MOST_FRAMES)
    if clip.encoded_frames:
        frames = _stored_frames(clip, count)
    elif isinstance(clip.landmarks, Landmarks):
        frames = _skeletons(clip, count)
    else:
        return None
    video = base64.b64encode(encode_video(frames, _frame_rate(clip))).decode()

    length = counted(clip.num_frames, "frame")
    if count < clip.num_frames:
        length = f"the first {count:,} of {length}"
    facts = [fact for fact in (clip.id, clip.label, clip.signer, clip.split, length) if fact]
    caption = " · ".join(f"<bdi>{html.escape(fact)}</bdi>" for fact in facts)
    player = f'<video src="data:video/mp4;base64,{video}" autoplay loop muted playsinline controls></video>'
    return f"{player}<p>{caption}</p>"
