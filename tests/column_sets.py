"""Small corpora and sets for the tests of columns, and a user's stage whose columns are per frame or are records."""

import io
import json
import tarfile
from dataclasses import dataclass

import numpy as np
from builders import TINY, drawn, made_once, write_corpus, write_video

import signreel

FRAMES = {"long": 9, "short": 2, "held": 5}
GLOSS = {"tier": str, "text": "string", "start": float, "end": np.float64, "hands": "uint8"}


@dataclass
class Gloss:
    tier: str
    text: str
    start: float
    end: float
    hands: int


def glosses_of(num_frames):
    """A clip has one gloss for every four frames, so the shortest has none."""
    return [
        {"tier": "right", "text": f"SIGN-{number}é", "start": number / 4, "end": number / 4 + 0.1, "hands": 2}
        for number in range(num_frames // 4)
    ]


class Annotate(signreel.Stage):
    """Each per-frame value says which frame it belongs to."""

    reads = ()
    writes = (
        signreel.Column("places", "int32", (None, 2), per_frame=True),
        signreel.Column("names", "string", (None,), per_frame=True),
        signreel.Column("blinks", {"frame": "int16"}, (None,), per_frame=True),
        signreel.Column("whole", "float32", (None,)),
        signreel.Column("glosses", GLOSS, (None,)),
        signreel.Column("best", {"text": "string", "score": "float32"}),
    )

    def process(self, clip):
        frames = range(len(clip.times))
        return {
            "places": [[frame, 1] for frame in frames],
            "names": [f"frame {frame}" for frame in frames],
            "blinks": [{"frame": frame} for frame in frames],
            "whole": list(frames),
            "glosses": [Gloss(**gloss) for gloss in glosses_of(len(frames))],
            "best": {"text": clip.id, "score": 0.5},
        }


def annotated_set(tmp_path_factory):
    """Return the folder of a set with Annotate's columns, which tests must not change."""

    def make(folder):
        rows = [{"id": name, "path": f"{name}.mp4", "signer": name, "frames": count} for name, count in FRAMES.items()]
        signreel.prepare(write_corpus(folder / "source", rows), folder / "set", stages=[Annotate()], **TINY)

    return made_once(tmp_path_factory, "annotated", make) / "set"


def short_signing(tmp_path_factory):
    """Return a table of three short clips of a drawn signer, one in each split."""

    def make(folder):
        rows = []
        for number, split in enumerate(("train", "dev", "test")):
            start = 6 * number
            write_video(folder / f"{split}.mp4", drawn().frames[start : start + 14 + number])
            rows.append({"path": f"{split}.mp4", "label": "word", "split": split})
        write_corpus(folder, rows)

    return made_once(tmp_path_factory, "short-signing", make) / "clips.csv"


def exported(folder, out):
    """Return the JSON and the arrays of each clip of a WebDataset export together, by the clip's id."""
    signreel.export(folder, out, format="webdataset")
    samples = {}
    with tarfile.open(out / "train-00000.tar") as tar:
        for member in tar:
            clip_id, _, extension = member.name.partition(".")
            content = tar.extractfile(member).read()
            if extension == "json":
                samples.setdefault(clip_id, {}).update(json.loads(content))
            elif extension == "npz":
                arrays = np.load(io.BytesIO(content))
                samples.setdefault(clip_id, {}).update({name: array.tolist() for name, array in arrays.items()})
    return samples
