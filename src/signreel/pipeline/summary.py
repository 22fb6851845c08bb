"""Describe what a run found and what it did. `prepare` and the commands like it return such a Summary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import Shortfall
from signreel.reports.doubts import DOUBT_TEXT
from signreel.sets.columns import Doubt
from signreel.sets.fates import Lost
from signreel.sets.folder import REJECTS, REPORT, split_order
from signreel.sets.manifest import Counts
from signreel.wording import as_lines, byte_size, commonest, counted, shares, some, tally

_LABELS_SHOWN = 3
_LONGEST_LABEL_SHOWN = 30  # in characters


@dataclass(frozen=True)
class Findings:
    """Describes the corpus that was read. It is printed so that users can see whether their files were understood."""

    layout: str  # the kind of source that it was recognised as
    splits: dict[str, int]  # the number of clips in each split
    labels: Counter[str]  # the number of clips with each label
    signers: int
    rates: Counter[str]  # the number of clips at each original frame rate, keyed by a text such as "at 25 fps"
    passed_over: Counter[str]  # the number of files that are not clips, by extension
    notes: list[str]
    fps: float | None = None  # the frame rate that all clips were brought to, if they were

    @classmethod
    def of(cls, corpus: Corpus, rates: Sequence[float | None] | None, fps: float | None = None) -> "Findings":
        """Count what a corpus holds. `rates` has the frame rate of each clip's original, once the clips are decoded."""
        clips_by_split = Counter(clip.split for clip in corpus.clips)
        return cls(
            layout=corpus.layout,
            splits={split: clips_by_split[split] for split in sorted(clips_by_split, key=split_order)},
            labels=Counter(clip.label for clip in corpus.clips if clip.label),
            signers=len({clip.signer for clip in corpus.clips} - {None}),
            rates=Counter(map(_rate_text, rates or ())),
            passed_over=corpus.passed_over,
            notes=list(corpus.notes),
            fps=fps,
        )

    def lines(self) -> list[tuple[str, str]]:
        """Return the findings as pairs of a name and a text, for `wording.as_lines`."""
        source = self.layout
        if self.signers:
            source += f", {counted(self.signers, 'signer')}"
        rates = commonest(self.rates)
        if rates and self.fps:
            rates = f"all stored at {self.fps:g} fps; the originals have {rates}"
        lines = [
            ("source", source),
            ("splits", ", ".join(f"{split} {clips:,}" for split, clips in self.splits.items())),
            ("labels", self._labels_text()),
            ("rates", rates),
            ("not video", commonest(self.passed_over)),
        ]
        return lines + [("note", note) for note in self.notes]

    def _labels_text(self) -> str:
        if not self.labels:
            return "none"
        examples = [_shortened(label) for label, _ in self.labels.most_common(_LABELS_SHOWN)]
        return f"{len(self.labels):,}, such as {some(examples, _LABELS_SHOWN)}"


def _rate_text(rate: float | None) -> str:
    return "with no rate" if rate is None else f"at {round(rate, 2):g} fps"


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL_SHOWN else f"{label[:_LONGEST_LABEL_SHOWN]}..."


def doubt_lines(doubts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Return the lines that say how many clips have each doubt (warning) and what it means, for `wording.as_lines`."""
    if not doubts:
        return []
    lines = [("doubtful", f"{tally(doubts)}; written, but check them in the report")]
    for name in doubts:
        lines.append(("", f"{name}: {DOUBT_TEXT[Doubt(name)].meaning}"))
    return lines


@dataclass(frozen=True)
class Summary:
    """What one run did to one set."""

    out: str  # the set's folder, as the caller named it
    findings: Findings
    counts: Counts  # for the whole set, including the clips that earlier runs wrote
    rejects: list[Lost]
    shards: int
    size_bytes: int
    tfrecord_bytes: int  # 0 unless the set has a TFRecord export
    seconds: float  # how long the run took
    new_frames: int  # the frames of the clips for which this run computed anything
    kept_clips: int  # the clips that an earlier run had prepared already
    failure: str | None  # why the run counts as failed, if too few clips were written
    stage_seconds: dict[str, float]  # the workers' time by activity, with the longest first

    def __post_init__(self) -> None:
        object.__setattr__(self, "stage_seconds", _longest_first(self.stage_seconds))

    def __str__(self) -> str:
        counts = self.counts
        lines = self.findings.lines()
        lines.append(("clips", f"{counts.written:,} written of {counts.planned:,}"))
        lines.append(("frames", f"{counts.frames:,}"))
        lines.append(("time", self._time_text()))
        lines.append(("size", f"{byte_size(self.size_bytes)} in {counted(self.shards, 'shard')}"))
        if self.tfrecord_bytes:
            lines.append(("tfrecord", byte_size(self.tfrecord_bytes)))
        if counts.rejected:
            lines.append(("rejected", f"{tally(counts.rejects)}; see {storage.join(self.out, REJECTS)}"))
        else:
            lines.append(("rejected", "none"))
        lines += doubt_lines(counts.doubts)
        lines.append(("spent on", time_shares([self])))
        if counts.written:
            lines.append(("report", storage.join(self.out, REPORT)))
        return as_lines(lines)

    __repr__ = __str__  # for notebooks

    def _time_text(self) -> str:
        text = f"{self.seconds:,.1f} s"
        if self.new_frames and self.stage_seconds:
            text += f", {self.new_frames / self.seconds:,.0f} frames a second"
        if self.kept_clips:
            text += f"; {counted(self.kept_clips, 'clip')} kept from an earlier run"
        return text


def time_shares(summaries: Iterable[Summary]) -> str:
    """Say what share of the workers' time each activity took in all the `summaries` together, the longest first."""
    seconds: Counter[str] = Counter()
    for summary in summaries:
        seconds.update(summary.stage_seconds)
    return shares(_longest_first(seconds))


def _longest_first(seconds: Mapping[str, float]) -> dict[str, float]:
    return dict(Counter(seconds).most_common())


class TooManyRejects(Shortfall):
    """No clip was written, or a split lost more than `max_rejects`. The other clips were still written."""
