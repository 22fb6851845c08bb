"""WLASL (Li et al., 2020) has isolated ASL words, in videos/<video_id>.mp4.

WLASL_v0.3.json lists the words, each with its `gloss` and its `instances`. An instance is one clip.
"""

import json
from typing import Any

from signreel import storage
from signreel.datasets.cells import cell_text
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, as_extra
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError

_FRAME_RATE = 25  # the table counts frames at this rate, whatever a video's own frame rate is


def _read(download: Download, tables: list[str]) -> Corpus:
    """List a clip for each instance of each word. `--source-root` may name `videos` itself, or the folder above."""
    table = tables[0]
    root = download.root_beside(table)
    root_is_videos_folder = download.media_root and not storage.find(storage.join(root, "videos"))
    path_prefix = "" if root_is_videos_folder else "videos/"
    clips = []
    try:
        for word in json.loads(read_text(table)):
            for instance in word["instances"]:
                clips.append(_record(word["gloss"], instance, path_prefix))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{table} is not WLASL's list of glosses and instances ({error!r})") from error
    return Corpus(root, clips)


def _record(gloss: str, instance: dict[str, Any], path_prefix: str) -> ClipRecord:
    """Return the record of one instance. Its id, signer and split are taken out of it, and the rest is the `extra`."""
    video_id = cell_text(instance.pop("video_id"), "id")
    signer = instance.pop("signer_id", None)
    first_frame = instance["frame_start"]  # frames count from 1
    last_frame = instance["frame_end"]  # this frame is included, and -1 stands for the video's last
    split = str(instance.pop("split"))
    return ClipRecord(
        id=video_id,
        split=split,
        label=cell_text(gloss, "label"),
        path=f"{path_prefix}{video_id}.mp4",
        signer=cell_text(signer, "signer") or None,
        extra=as_extra(instance),
        start=(first_frame - 1) / _FRAME_RATE if first_frame > 1 else None,
        end=last_frame / _FRAME_RATE if last_frame > 0 else None,
        may_be_trimmed=True,  # the official preprocessing cuts the YouTube clips, and leaves the table as it was
    )


WLASL = CorpusLayout(name="wlasl", tables=r"WLASL_v[\d.]+\.json", read=_read, published_clips={"all": 21083})
