"""WLASL (Li et al., 2020): isolated ASL words, in WLASL_v0.3.json and videos/<video_id>.mp4."""

import json
import posixpath
from typing import Any

from signreel import storage
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus, as_extra, cell_text
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError

_FRAME_RATE = 25


def _record(gloss: str, instance: dict[str, Any], folder: str) -> ClipRecord:
    video_id, signer = cell_text(instance.pop("video_id"), "id"), instance.pop("signer_id", None)
    first, last = instance["frame_start"], instance["frame_end"]  # from 1, the last included; -1 is the video's last
    return ClipRecord(
        id=video_id,
        split=str(instance.pop("split")),
        label=cell_text(gloss, "label"),
        path=f"{folder}{video_id}.mp4",
        signer=cell_text(signer, "signer") or None,
        extra=as_extra(instance),
        start=(first - 1) / _FRAME_RATE if first > 1 else None,
        end=last / _FRAME_RATE if last > 0 else None,
        may_be_trimmed=True,  # the official preprocessing cuts the YouTube clips, and leaves the table as it was
    )


def _read(download: Download, tables: list[str]) -> Corpus:
    root = download.media_root or posixpath.dirname(tables[0])
    folder = "" if download.media_root and not storage.find(storage.join(root, "videos")) else "videos/"
    try:
        words = json.loads(read_text(tables[0]))
        return Corpus(root, [_record(word["gloss"], each, folder) for word in words for each in word["instances"]])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{tables[0]} is not WLASL's list of glosses and instances ({error!r})") from error


WLASL = CorpusLayout("wlasl", r"WLASL_v[\d.]+\.json", _read, {"all": 21083})
