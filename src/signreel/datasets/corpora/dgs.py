"""The Public DGS Corpus (Konrad et al.) has conversations in German Sign Language, each with an ELAN file.

Two people sign in each. The names of their tiers, which are the file's layers of annotations, end in _A and _B.
Each person has a camera of their own, whose videos are <id>_1a1.mp4 and <id>_1b1.mp4.
The first video that a file names, <id>_1c.mp4, shows everyone.
"""

import posixpath
import re

from signreel.datasets.annotations.clips import is_elan, read_annotated, read_document
from signreel.datasets.annotations.document import Annotation, Document, file_stem, texts_within
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus

# These are the names of the tiers, without the signer's letter.
_GERMAN = "Deutsche_Übersetzung"
_ENGLISH = "Translation_into_English"
_GLOSSES = "Lexem_Gebärde"  # this is followed by _r or _l, for the right or the left hand

_SIGNERS = ("A", "B")
_VIDEO_NAME = re.compile(r"(?P<conversation>.*\d)_1(c|a1|b1)\.mp4")


def _read(download: Download, files: list[str]) -> Corpus:
    """List the conversations' clips. If the user gives only the corpus's folder, each clip is a German sentence."""
    # The corpus's subtitles repeat its English tiers, and do not say who signs.
    subtitle_names = {f"{file_stem(file)}_en.srt" for file in files if is_elan(file)}
    files = [file for file in files if posixpath.basename(file) not in subtitle_names]
    if download.options.tier or download.options.annotations or not download.entry.is_folder:
        return read_annotated(download, files, _read_conversation)
    sentence_tiers = [f"{_GERMAN}_{signer}" for signer in _SIGNERS]
    corpus = read_annotated(download, files, _read_conversation, default_tiers=sentence_tiers)
    corpus.notes.append(f"each clip is a German sentence; for signs, add --tier '{_GLOSSES}_*'")
    return corpus


def _read_conversation(location: str) -> Document:
    """Read an annotation file, tie each tier to its signer's camera, and give each sentence its glosses."""
    document = read_document(location)
    video_names = [posixpath.basename(path) for path in document.videos]
    video_name = next(filter(None, map(_VIDEO_NAME.fullmatch, video_names)), None)
    if video_name is None:  # a folder of annotations may hold files from elsewhere too
        return document
    for signer in _SIGNERS:
        camera = f"{video_name['conversation']}_1{signer.lower()}1.mp4"
        if camera not in video_names:  # some signers have no video, and their clips are then missing
            document.videos[camera] = 0
        document.cameras |= {tier: camera for tier in document.tiers if tier.endswith(f"_{signer}")}
        for language, other_language in ((_GERMAN, _ENGLISH), (_ENGLISH, _GERMAN)):
            tier = f"{language}_{signer}"
            if tier in document.tiers:
                translations = document.tiers.get(f"{other_language}_{signer}", [])
                document.tiers[tier] = _with_texts(document.tiers[tier], _signs(document, signer), translations)
    return document


def _signs(document: Document, signer: str) -> list[Annotation]:
    """Return the signs on the tiers of both of a signer's hands. A sign that stands on both is returned once."""
    right_hand = document.tiers.get(f"{_GLOSSES}_r_{signer}", [])
    left_hand = document.tiers.get(f"{_GLOSSES}_l_{signer}", [])
    unique_signs = {(sign.start, sign.end, sign.text): sign for sign in right_hand + left_hand}
    return list(unique_signs.values())


def _with_texts(
    sentences: list[Annotation], signs: list[Annotation], translations: list[Annotation]
) -> list[Annotation]:
    """Add `glosses` and a `translation` to each sentence's `extra`. They are matched to it by their times alone."""
    glosses_by_sentence = texts_within(sentences, signs)
    translations_by_sentence = texts_within(sentences, translations)
    return [
        sentence._replace(extra={**sentence.extra, "glosses": glosses, "translation": translation})
        for sentence, glosses, translation in zip(sentences, glosses_by_sentence, translations_by_sentence, strict=True)
    ]


DGS = CorpusLayout(
    name="dgs",
    tables=r".*\.eaf",
    read=_read,
    published_clips={},
    signature=r"\d_1(c|a1|b1)\.mp4",
    takes_annotations=True,
)
