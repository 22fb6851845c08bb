"""The files in `failing/` of the test data, each of which has a fault of one kind."""

import pytest

from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.storage import MISSING

# Each clip's label, start and end, and then any signer and split; or the refusal.
EXPECTED = {
    "elan-linked-pose": [("A", 1, 2), ("B", 3, 4)],
    "elan-multibyte-encoding": [("手話", 1, 2)],
    "elan-repeated-ids": [("A", 1, 2), ("B", 3, 4), ("C", 5, 6)],
    "json-nan": [("A", 0, 1, "amy", "train"), ("", 1, 2, None, "train")],
    "srt-bare-ampersand": [("law&regulation", 1, 2), ("parts&sections", 3, 4)],
    "subtitle-break-codes": [("red kite", 1, 2), ("over hills", 3, 4)],
    "subtitle-invisible-text": [("hello", 1, 2), ("hello", 3, 4)],
    "subtitle-next-cue-in-label": [("one", 1, 2), ("two", 3, 4), ("three", 5, 6)],
    "vtt-text-after-blank-line": [("one", 1, 2), ("two", 3, 4), ("three", 5, 6)],
    "xlsx-merged-cells": [
        ("A", 0, 1, "amy", "train"),
        ("B", 1, 2, "amy", "train"),
        ("C", 2, 3, "bo", "test"),
        ("D", 3, 4, "bo", "test"),
    ],
    "xlsx-uncomputed-formulas": "open the workbook in a spreadsheet program and save it",
    "youtube-held-line": [("red green", 1, 2), ("blue pink", 2.4, 4)],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_gives_its_right_result(data, name):
    (source,) = (path for path in (data / "failing" / name).glob("a.*") if path.suffix != ".mp4")
    options = SourceOptions(tier="SIGN" if name == "elan-linked-pose" else ())
    expected = EXPECTED[name]
    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            read_corpus(source, options)
        return
    corpus = read_corpus(source, options)
    found = [(clip.label, clip.start, clip.end, clip.signer, clip.split) for clip in corpus.clips]
    assert [values[: len(expected[0])] for values in found] == expected
    assert MISSING not in {clip.stamp for clip in corpus.clips}
    assert corpus.notes == []
