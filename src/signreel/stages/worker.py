"""A worker runs in a child process, and answers the main process's requests by running the stages of one graph."""

import copy
import gc
import pickle
import traceback
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import msgspec

from signreel import storage, weights
from signreel.datasets.originals import blaming_storage
from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected, Reason, SignreelError, UsageError, is_machine_failure
from signreel.machine import Stopwatch
from signreel.media.playback import Playback
from signreel.sets.columns import COLUMNS
from signreel.sets.shards import LazyRow
from signreel.stages.base import FOOTAGE, Reading, ReadModel
from signreel.stages.cost import Cost, CostRequest, measure_cost
from signreel.stages.decode import is_as_stored
from signreel.stages.evaluation import ClipInSet, Evaluation
from signreel.stages.graph import Graph
from signreel.stages.node import Node
from signreel.stages.requests import Answer, ClipRequest, Prepared, SpanRequests, stored_in_all
from signreel.storage import archives


class Worker:
    """Answers requests with the stages of `graph`, each of which it sets up before its first use."""

    def __init__(self, graph: Graph, read_model: ReadModel) -> None:
        self.graph = graph
        self._read_model = read_model
        self._ready: set[Node] = set()

    def __call__(self, request: Sequence[ClipRequest] | SpanRequests | CostRequest) -> Prepared | list[Answer] | Cost:
        """Answer one request. Raise ClipRejected if it is for a single clip, and that clip is rejected."""
        if isinstance(request, SpanRequests):
            return list(self._prepare_spans(request))
        if isinstance(request, CostRequest):
            self.set_up(self.graph.nodes)
            with rejecting_on_failure(self.graph.root, request.clip[0].record):
                return measure_cost(self.graph, request)
        with rejecting_on_failure(self.graph.root, request[0].record):
            return self._prepare(request)

    def set_up(self, nodes: Iterable[Node]) -> None:
        """Set up those of the stages that have not been set up yet."""
        for node in nodes:
            if node not in self._ready:
                node.setup(self._read_model)
                self._ready.add(node)

    def _prepare_spans(self, spans: SpanRequests) -> Iterator[Answer]:
        path = spans.clips[0][0].record.path
        with closing(Playback(storage.join(self.graph.root, path))) as playback:
            for requests in spans.clips:
                try:
                    with rejecting_on_failure(self.graph.root, requests[0].record):
                        yield self._prepare(requests, playback)
                except ClipRejected as rejection:
                    yield copy.copy(rejection)  # the copy has no traceback, which would hold the clip's frames
                gc.collect()  # a clip's frames and decoder sit in reference cycles

    def _prepare(self, requests: Sequence[ClipRequest], playback: Playback | None = None) -> Prepared:
        """Return, for each request, the clip's doubts and the columns that it lacks."""
        stored = stored_in_all(requests)
        running = self.graph.to_run(stored)
        self.set_up(running)
        passes = sum(node.holds_frames for node in running)
        reading = Reading(Stopwatch(), playback, is_read_again=passes > 1)
        clips = [_clip_in_set(request, stored) for request in requests]

        lacking = [name for name in self.graph.keys if name not in stored]
        try:
            with closing(Evaluation(self.graph, clips, reading)) as evaluation:
                rows = evaluation.rows(lacking)
        except ClipRejected:
            if not _differs_from_stored(clips[0]):
                raise
        if _differs_from_stored(clips[0]):
            # The stored columns do not match this decoding, so compute every column again.
            return self._prepare([msgspec.structs.replace(request, stored=None) for request in requests])

        for request, row in zip(requests, rows, strict=True):
            for name in request.stored_columns.intersection(row):  # only another set lacked these
                del row[name]
        return Prepared(rows, reading.stopwatch.seconds)


def _clip_in_set(request: ClipRequest, stored_columns: frozenset[str]) -> ClipInSet:
    """Return the clip as a request describes it, with its `stored_columns` to be read when a stage asks for them."""
    clip = ClipInSet(request.record, request.inputs or {})
    stored = request.stored
    if stored and stored.trim:
        row = stored.trimmed(stored_columns)
        clip.stored = row
        clip.doubts.extend(row.doubts)
    elif stored:
        small = [name for name in stored_columns if name in COLUMNS and COLUMNS[name].kind.is_small]
        clip.stored = LazyRow(stored.folder, stored.shard, stored.position, list(stored_columns), small)
        clip.doubts.extend(stored.doubts)
    if stored and (edits := stored.edits(stored_columns)):
        clip.stored = ChainMap(edits, clip.stored)  # type: ignore[arg-type]
    return clip


def _differs_from_stored(clip: ClipInSet) -> bool:
    """Say whether the decoded frames differ from those behind the stored columns, as after an upgrade of FFmpeg."""
    footage = clip.computed.get(FOOTAGE)
    if footage is None or not footage.times or "source" not in clip.stored:
        return False
    return not is_as_stored(footage, clip.stored)


@contextmanager
def rejecting_on_failure(root: str, record: ClipRecord) -> Iterator[None]:
    """Turn an unexpected exception into the clip's rejection, unless the storage or the machine is to blame.

    One bad clip must never stop a run. A fault that affects every clip still fails the run, through `--max-rejects`.
    """
    with blaming_storage(root, record):
        try:
            yield
        except (ClipRejected, SignreelError, MemoryError):
            raise
        except Exception as error:
            if not isinstance(error, av.FFmpegError):  # FFmpeg gives the system's error codes to bad files too
                if isinstance(error, OSError):
                    raise
                if is_machine_failure(error):
                    raise SignreelError(f"the machine failed, with {error!r}; run it again") from error
            detail = f"{error!r} in {_our_last_line(error)}; this may be a bug in signreel"
            raise ClipRejected(Reason.CRASHED, detail) from error


def _our_last_line(error: Exception) -> str:
    """Return the file and the line of the traceback's innermost frame that is in signreel's code."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "signreel" in Path(frame.filename).parts]
    return f"{Path(ours[-1].filename).name}, line {ours[-1].lineno}"


@dataclass(frozen=True)
class WorkerFactory:
    """Makes the worker in a child process. Only the child unpickles the graph, and so imports a user's code."""

    pickled_graph: bytes
    # The models are read from this folder, or from the cache if None. They are too large for Dataflow's job graph.
    models: str | None
    archive_listings: bytes = b""  # those that the launcher has made, if it is on this machine

    def __call__(self) -> Worker:
        """Return a worker whose stages are all set up."""
        archives.adopt_listings(self.archive_listings)
        try:
            graph = pickle.loads(self.pickled_graph)
        except (ImportError, AttributeError) as error:
            advice = "install what it imports there"
            raise UsageError(f"a worker cannot load one of the stages ({error}); {advice}") from None
        worker = Worker(graph, partial(weights.read_model, folder=self.models))
        worker.set_up(graph.nodes)
        return worker
