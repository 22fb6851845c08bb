"""Brings any source to one frame rate."""

import copy
from collections.abc import Generator

from signreel.media.frames import Frame, Reader


class Resampled(Reader):
    """For each tick of an even clock that starts at the first frame, the nearest frame. Nothing is blended."""

    def __init__(self, source: Reader, fps: float) -> None:
        self._source, self._fps, self.span, self.studio = source, fps, source.span, source.studio

    def extent(self) -> tuple[int, float]:
        seconds = self._source.extent()[1]
        return round(seconds * self._fps), seconds

    def read(self) -> Generator[Frame]:
        frames = self._source.read()
        held = next(frames)
        origin, ticks, gap = held.seconds, 0, 0.0

        def held_until(seconds: float) -> Generator[Frame]:
            nonlocal ticks
            # The millisecond keeps a tie from falling either way as a container rounds its times.
            while origin + ticks / self._fps <= seconds + 1e-3:
                shown = copy.copy(held)
                shown.seconds = origin + ticks / self._fps
                ticks += 1
                yield shown

        for frame in frames:
            gap = frame.seconds - held.seconds
            yield from held_until(held.seconds + gap / 2)
            held = frame
        # The last frame lasts as long as the one before it, and there is always a first tick.
        yield from held_until(max(held.seconds + gap - 0.5 / self._fps, origin))
        source = self._source
        self.truncated, self.damaged = source.truncated, source.damaged
        self.frame_rate, self.sha256 = source.frame_rate, source.sha256
