"""What a run of `scenes` made."""

from dataclasses import dataclass

from signreel import storage
from signreel.pipeline.summary import Summary
from signreel.sets.folder import REJECTS, REPORT, SCENE_LIST
from signreel.wording import as_lines, byte_size, counted, tally


@dataclass(frozen=True)
class Scenes:
    out: str  # as the caller named it
    variants: dict[str, Summary]
    notes: list[str]

    def __str__(self) -> str:
        lines, summaries = [], list(self.variants.values())
        for name, made in self.variants.items():
            counts, rejects = made.counts, storage.join(made.out, REJECTS)
            written = f"{counts.written:,} of {counted(counts.planned, 'clip')}, {byte_size(made.size_bytes)}"
            lines += [("set", f"{name}: {written}" + f"; {made.kept_clips:,} kept" * bool(made.kept_clips))]
            lines += [("", f"rejected: {tally(counts.rejects)}; see {rejects}" * bool(counts.rejected))]
            lines += [("", f"doubtful: {tally(counts.doubts)}" * bool(counts.doubts))]
        notes = dict.fromkeys([*(note for made in summaries for note in made.findings.notes), *self.notes])
        has_any = any(made.counts.written for made in summaries)
        return as_lines(
            [
                ("source", summaries[0].findings.layout),
                *lines,
                ("time", f"{summaries[-1].seconds:,.1f} s"),
                *(("note", note) for note in notes),
                ("list", storage.join(self.out, SCENE_LIST) * has_any),
                ("report", f"{storage.join(summaries[0].out, REPORT)}{', and so on' * (len(summaries) > 1)}" * has_any),
            ]
        )
