"""The Public DGS Corpus (Konrad et al.): German conversations, as an ELAN file and three videos for each document.

Tiers end in _A or _B, and those signers' own cameras are <id>_1a1.mp4 and <id>_1b1.mp4. The first video that a file
names shows everyone.
"""

import posixpath
import re
from collections.abc import Iterator

from signreel.datasets.annotations.clips import is_elan, read_annotated, read_document
from signreel.datasets.annotations.document import Annotation, Document
from signreel.datasets.annotations.elan import texts_within
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus

_GERMAN, _ENGLISH = "Deutsche_Übersetzung", "Translation_into_English"
_VIDEO = re.compile(r"(.*\d)_1(c|a1|b1)\.mp4")
_GLOSSES = ("Lexem_Gebärde_r", "Lexem_Gebärde_l")


def _with_glosses(tiers: dict[str, list[Annotation]], name: str, side: str) -> Iterator[Annotation]:
    """Nothing but time ties a sentence to its glosses, or to its other translation."""
    sentences, other = tiers[f"{name}_{side}"], _ENGLISH if name == _GERMAN else _GERMAN
    signs = {each[:3]: each for tier in _GLOSSES for each in tiers.get(f"{tier}_{side}", [])}
    glosses = texts_within(sentences, list(signs.values()))
    translations = texts_within(sentences, tiers.get(f"{other}_{side}", []))
    for sentence, its, translation in zip(sentences, glosses, translations, strict=True):
        yield sentence._replace(extra={**sentence.extra, "glosses": its, "translation": translation})


def _read_document(location: str) -> Document:
    document = read_document(location)
    names = [posixpath.basename(path) for path in document.videos]
    if not (prefix := next((match[1] for match in map(_VIDEO.fullmatch, names) if match), None)):
        return document  # a folder of annotations may hold others too
    for side in "AB":
        camera = f"{prefix}_1{side.lower()}1.mp4"
        if camera not in names:  # some signers have no video, and their clips are then missing
            document.videos[camera] = 0
        document.cameras |= {tier: camera for tier in document.tiers if tier.endswith(f"_{side}")}
        for name in (name for name in (_GERMAN, _ENGLISH) if f"{name}_{side}" in document.tiers):
            document.tiers[f"{name}_{side}"] = list(_with_glosses(document.tiers, name, side))
    return document


def _read(download: Download, files: list[str]) -> Corpus:
    # Its subtitles repeat the English tiers, and do not say who signs.
    subtitles = {f"{posixpath.splitext(posixpath.basename(file))[0]}_en.srt" for file in files if is_elan(file)}
    files = [file for file in files if posixpath.basename(file) not in subtitles]
    if download.options.tier or download.options.annotations or not download.entry.is_folder:
        return read_annotated(download, files, _read_document)
    corpus = read_annotated(download, files, _read_document, [f"{_GERMAN}_A", f"{_GERMAN}_B"])
    corpus.notes.append(f"each clip is a German sentence; for signs, add --tier '{_GLOSSES[0][:-1]}*'")
    return corpus


DGS = CorpusLayout("dgs", r".*\.eaf", _read, {}, signature=r"\d_1(c|a1|b1)\.mp4", takes_annotations=True)
