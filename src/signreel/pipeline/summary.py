"""What a run found and did."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import Shortfall
from signreel.reports.page import DOUBT_TEXT
from signreel.sets.columns import Doubt
from signreel.sets.fates import Lost
from signreel.sets.folder import REJECTS, REPORT, split_order
from signreel.sets.manifest import Counts
from signreel.wording import as_lines, byte_size, commonest, counted, shares, some, tally

_LONGEST_LABEL_SHOWN = 30


@dataclass(frozen=True)
class Findings:
    """What SOURCE turned out to hold."""

    layout: str
    splits: dict[str, int]
    labels: Counter[str]
    signers: int
    rates: Counter[str]  # of the originals
    passed_over: Counter[str]
    notes: list[str]
    fps: float | None = None  # the rate that all clips were brought to, if any

    @classmethod
    def of(cls, corpus: Corpus, rates: Sequence[float | None] | None, fps: float | None = None) -> "Findings":
        splits = Counter(clip.split for clip in corpus.clips)
        return cls(
            layout=corpus.layout,
            splits={name: splits[name] for name in sorted(splits, key=split_order)},
            labels=Counter(clip.label for clip in corpus.clips if clip.label),
            signers=len({clip.signer for clip in corpus.clips} - {None}),
            rates=Counter("with no rate" if rate is None else f"at {round(rate, 2):g} fps" for rate in rates or ()),
            passed_over=corpus.passed_over,
            notes=list(corpus.notes),
            fps=fps,
        )

    def lines(self) -> list[tuple[str, str]]:
        examples = (
            label if len(label) <= _LONGEST_LABEL_SHOWN else f"{label[:_LONGEST_LABEL_SHOWN]}..."
            for label, _ in self.labels.most_common(3)
        )
        rates = commonest(self.rates)
        if rates and self.fps:
            rates = f"all stored at {self.fps:g} fps; the originals have {rates}"
        return [
            ("source", self.layout + (f", {counted(self.signers, 'signer')}" if self.signers else "")),
            ("splits", ", ".join(f"{name} {count:,}" for name, count in self.splits.items())),
            ("labels", f"{len(self.labels):,}, such as {some(examples)}" if self.labels else "none"),
            ("rates", rates),
            ("not video", commonest(self.passed_over)),
            *(("note", note) for note in self.notes),
        ]


def doubt_lines(doubts: Mapping[str, int]) -> list[tuple[str, str]]:
    meanings = [("", f"{name}: {DOUBT_TEXT[Doubt(name)][1]}") for name in doubts]
    return [("doubtful", f"{tally(doubts)}; written, but check them in the report"), *meanings] * bool(doubts)


@dataclass(frozen=True)
class Summary:
    out: str  # as the caller named it
    findings: Findings
    counts: Counts
    rejects: list[Lost]
    shards: int
    size_bytes: int
    tfrecord_bytes: int
    seconds: float
    new_frames: int  # of the clips for which this run computed anything
    kept_clips: int
    failure: str | None  # if too little was written
    stage_seconds: dict[str, float]  # the workers' time by activity, the longest first

    def __str__(self) -> str:
        counts = self.counts
        speed = (
            f", {self.new_frames / self.seconds:,.0f} frames a second" if self.new_frames and self.stage_seconds else ""
        )
        kept = f"; {counted(self.kept_clips, 'clip')} kept from an earlier run" if self.kept_clips else ""
        rejected = f"{tally(counts.rejects)}; see {storage.join(self.out, REJECTS)}"
        return as_lines(
            [
                *self.findings.lines(),
                ("clips", f"{counts.written:,} written of {counts.planned:,}"),
                ("frames", f"{counts.frames:,}"),
                ("time", f"{self.seconds:,.1f} s{speed}{kept}"),
                ("size", f"{byte_size(self.size_bytes)} in {counted(self.shards, 'shard')}"),
                ("tfrecord", byte_size(self.tfrecord_bytes) if self.tfrecord_bytes else ""),
                ("rejected", rejected if counts.rejected else "none"),
                *doubt_lines(counts.doubts),
                ("spent on", shares(self.stage_seconds)),
                ("report", storage.join(self.out, REPORT) if counts.written else ""),
            ]
        )


class TooManyRejects(Shortfall):
    """No clip was written, or a split lost more than `max_rejects`. What could be written was."""
