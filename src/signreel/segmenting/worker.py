"""The worker of `segment` runs in a child process, where it watches one span of a recording at a time."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial

from signreel import weights
from signreel.datasets.originals import open_original
from signreel.datasets.record import ClipRecord
from signreel.media.frames import Span
from signreel.segmenting.following import Follower
from signreel.segmenting.sightings import Observations
from signreel.segmenting.windows import windows_of
from signreel.stages.worker import rejecting_on_failure
from signreel.vision.detect import BlazeFace
from signreel.vision.landmarks.networks import HAND_MODELS, HandNetworks

VERSION = 2  # raise it with any change to what the worker answers, or a rerun will go on with the old answers
MODELS = [weights.BLAZEFACE, *HAND_MODELS]


@dataclass(frozen=True)
class WatchRequest:
    """Asks what is seen in a span of the recording at `path` from `root`."""

    root: str
    path: str
    stamp: str
    start: float | None
    end: float | None


class SegmentWorker:
    """Answers a WatchRequest. It reads the models from the folder `models`, or from the cache if that is None."""

    def __init__(self, models: str | None) -> None:
        from signreel.vision.flow.stream import load_kernels  # the launcher imports no Numba

        read_model = partial(weights.read_model, folder=models)
        self._follower = Follower(BlazeFace(read_model(weights.BLAZEFACE)), HandNetworks(read_model))
        load_kernels()

    def __call__(self, request: WatchRequest) -> Observations:
        """Return what is seen, or raise ClipRejected."""
        record = ClipRecord(id=request.path, split="", label="", path=request.path, stamp=request.stamp)
        with rejecting_on_failure(request.root, record):
            reader = open_original(request.root, request.path, Span(request.start, request.end))
            with closing(reader.read()) as frames:
                return self._follower.observe(windows_of(frames))
