"""What a module must say to add a published corpus."""

from collections.abc import Callable
from dataclasses import dataclass

from signreel.datasets.download import Download
from signreel.datasets.record import Corpus


@dataclass(frozen=True)
class Layout:
    name: str  # for --corpus
    tables: str  # a pattern for the file names by which it is recognised
    read: Callable[[Download, list[str]], Corpus]  # given the files that matched; decodes nothing
    published_clips: dict[str, int]  # by split, or under "all"
    subfolder: str = ""  # of a clip's folder, that may hold its frames; looked for only in the clips that are taken
