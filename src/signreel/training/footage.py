"""Record which footage a model was trained on, and find other clips that show the same footage.

Footage is recorded as excerpts. An excerpt is a time span of a recording, and here the recording is identified only
by a hash, so that no clip id or name is stored.
"""

from collections.abc import Iterable, Sequence

from signreel.sets.excerpts import Excerpt, Timeline
from signreel.sets.loading import Clips
from signreel.sets.shards import read_index
from signreel.storage.records import digest
from signreel.training.splits import Example
from signreel.wording import counted, some


def _excerpts_by_clip(clips: Clips) -> list[tuple[Excerpt, Excerpt]]:
    """Return two excerpts for each clip, since its footage can be identified in two ways.

    One is the clip's time span in its recording. The other is the hash of the clip's own video stream, which stays
    the same when the file is remuxed. Some sets identify a whole video by that hash.
    """
    indexes = (read_index(clips.folder, shard) for shard in clips.shards)
    spans = (entry.excerpt for index in indexes for entry in index.entries)
    streams = (row["source"]["sha256"] for row in clips.columns("source"))
    return [
        (span._replace(recording=digest(span.recording)), Excerpt(digest(stream)))
        for span, stream in zip(spans, streams, strict=True)
    ]


def _excerpts_by_example(examples: Sequence[Example]) -> list[tuple[Excerpt, Excerpt]]:
    """Return the two excerpts of each example, reading each of their sets once."""
    sets = {id(example.clips): example.clips for example in examples}
    excerpts_by_set = {key: _excerpts_by_clip(clips) for key, clips in sets.items()}
    return [excerpts_by_set[id(example.clips)][example.position] for example in examples]


def footage_of(examples: Sequence[Example]) -> list[Excerpt]:
    """Return the footage of `examples`, sorted so that its order does not say which clips belong together."""
    excerpts = {excerpt for pair in _excerpts_by_example(examples) for excerpt in pair}
    return sorted(excerpts, key=lambda excerpt: (excerpt.recording, excerpt.start, excerpt.stop))


def ids_showing(footage: Iterable[Excerpt], examples: Sequence[Example]) -> list[str]:
    """Return the ids of the examples that show any of `footage`, as `footage_of` gave it."""
    timeline = Timeline(footage)
    pairs = zip(examples, _excerpts_by_example(examples), strict=True)
    return [example.id for example, excerpts in pairs if any(map(timeline.overlaps, excerpts))]


def dev_leak_notes(footage: Iterable[Excerpt], dev: Sequence[Example]) -> list[str]:
    """Return a note if dev clips show training footage, as can easily happen when several sets are combined."""
    ids = ids_showing(footage, dev)
    if not ids:
        return []
    return [f"dev figures flatter it, since it also trains on footage of {counted(len(ids), 'dev clip')}: {some(ids)}"]
