"""The options that `prepare`, `scenes` and `recrop` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import UsageError
from signreel.pipeline.runners import Runner, choose_runner
from signreel.settings import DEFAULT_MAX_REJECTS, DEFAULT_SHARD_CLIPS, check_whole, check_workers


class RunKeywords(TypedDict, total=False):
    dry_run: bool
    workers: int | None
    shard_clips: int
    max_rejects: float
    hang_seconds: int | None
    overwrite: bool
    prune: bool
    beam_args: Sequence[str]
    progress: bool


@dataclass(frozen=True)
class RunOptions:
    """How a run goes. None of it changes a row."""

    dry_run: bool = False
    workers: int | None = None
    shard_clips: int = DEFAULT_SHARD_CLIPS
    max_rejects: float = DEFAULT_MAX_REJECTS
    hang_seconds: int | None = None
    overwrite: bool = False
    prune: bool = False
    beam_args: Sequence[str] = ()
    progress: bool = False

    def __post_init__(self) -> None:
        check_workers(self.workers)
        check_whole("--shard-clips", self.shard_clips, 1)
        if self.hang_seconds is not None:
            check_whole("--hang-seconds", self.hang_seconds, 2)
        if not 0 <= self.max_rejects <= 1:
            raise UsageError(f"--max-rejects must be a share from 0 to 1, not {self.max_rejects}")

    @cached_property
    def runner(self) -> Runner:
        return choose_runner(self.beam_args)

    def locate_out(self, out: storage.PathLike, source: storage.PathLike) -> str:
        folder = storage.locate(out)
        self.runner.check_can_reach("OUT", [folder])
        if storage.join(storage.locate(source), "").startswith(storage.join(folder, "")):
            raise UsageError("SOURCE is OUT or lies inside it; name another OUT")
        return folder

    def check_can_work_on(self, corpus: Corpus) -> None:
        self.runner.check_can_reach("the clip", (storage.join(corpus.root, clip.path) for clip in corpus.clips))
        self.runner.check_has_signreel()
