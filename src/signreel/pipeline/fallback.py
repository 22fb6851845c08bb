"""Give a fallback face box to each clip in which no face was found.

The views (stored regions) that follow published papers are placed by the face box. So a clip with no face borrows the
mean box of other clips, and is prepared again in a second pass.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from signreel.datasets.corpora import source_video
from signreel.datasets.record import Corpus
from signreel.pipeline.target import Passes, SetInProgress, one_pass
from signreel.sets.fates import Lost
from signreel.sets.shards import Entry
from signreel.settings import Settings
from signreel.stages.faces import FindFaces, NeedsFallback
from signreel.stages.graph import Graph
from signreel.stages.requests import ClipRequest
from signreel.transforms.sharding import as_lost
from signreel.vision.boxes import Box, Size, mean_boxes


def passes_of_prepare(settings: Settings, faces_by_size: Mapping[Size, Box] | None = None) -> Passes:
    """Return the passes that these settings need. `faces_by_size` may give the fallback box for each frame size."""
    if not settings.needs_face:
        return one_pass
    return partial(_two_passes, by_video=settings.rules.falls_back_by_video, faces_by_size=faces_by_size)


def _two_passes(
    in_progress: SetInProgress, graph: Graph, *, by_video: bool, faces_by_size: Mapping[Size, Box] | None
) -> Iterator[Iterable[ClipRequest]]:
    """Yield the requests for every clip, and then those for the clips that have no face and can borrow a box."""
    yield _not_known_to_be_faceless(in_progress, graph)

    corpus = in_progress.admitted.corpus
    waiting = [clip for clip in in_progress.lost if clip.frame_size]
    faces = fallback_faces(corpus, in_progress.entries, waiting, by_video=by_video, faces_by_size=faces_by_size)
    in_progress.lost = [clip for clip in in_progress.lost if clip.id not in faces]
    requests = []
    for record in corpus.clips:
        if record.id in faces:
            inputs = {**in_progress.target.inputs.get(record.id, {}), FindFaces.name: faces[record.id]}
            requests.append(ClipRequest.of(graph, record, inputs))
    yield requests


def _not_known_to_be_faceless(in_progress: SetInProgress, graph: Graph) -> Iterator[ClipRequest]:
    """Yield the first pass's requests, skipping clips in which an earlier run of the same search found no face.

    Those clips go straight into `in_progress.lost`, where they wait for the second pass.
    """
    # For each stored clip that borrowed a face box, this maps the key of its media to its frame size.
    frame_sizes = {}
    for index in in_progress.held.sound:
        if index.keys.get("tubes") == graph.keys.get("tubes"):
            lent = [entry for entry in index.entries if FindFaces.name in (entry.input_keys or ())]
            frame_sizes.update({entry.media_key: (entry.width, entry.height) for entry in lent})

    for request in in_progress.requests(graph):
        if frame_sizes and request.media_key in frame_sizes:
            why = NeedsFallback(frame_sizes[request.media_key])
            in_progress.lost.append(as_lost(request.record, why, request.key))
        else:
            yield request


def fallback_faces(
    corpus: Corpus,
    written: Sequence[Entry],
    waiting: Sequence[Lost],
    *,
    by_video: bool,
    faces_by_size: Mapping[Size, Box] | None = None,
) -> dict[str, Box]:
    """Return, by id, the box that each waiting clip can borrow. A clip that can borrow none is left out.

    The box is the mean face box of the written training clips with the same frame size. With `by_video`, the clips of
    every split count, and the mean of the clips cut from the same video is preferred.
    """

    def groups(clip_id: str, frame_size: Size | None) -> list[Hashable]:
        """Return the groups that the clip is in, in order of preference."""
        video = source_video(corpus, clip_id) if by_video else None
        return [frame_size] if video is None else [(video, frame_size), frame_size]

    lenders = []
    for entry in written:
        if entry.face_box and entry.face_origin == "detected" and (by_video or entry.split == "train"):
            lenders += [(group, entry.face_box) for group in groups(entry.id, (entry.width, entry.height))]
    means: Mapping = mean_boxes(lenders) if faces_by_size is None else faces_by_size

    faces = {}
    for clip in waiting:
        boxes = [means[group] for group in groups(clip.id, clip.frame_size) if group in means]
        if boxes:
            faces[clip.id] = boxes[0]
    return faces
