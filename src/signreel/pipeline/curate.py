"""`signreel curate`: a new set from the rows of others, filtered, corrected, split anew or merged."""

import operator
import os
import posixpath
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corrections import CORRECTED_COLUMNS, read_corrections
from signreel.datasets.record import ClipRecord, Corpus, as_on_disk, composed, printable
from signreel.datasets.selection import name_splits
from signreel.datasets.splits import Splitter, draw_notes
from signreel.errors import UsageError
from signreel.options import CurateOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, Target, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.sets import query
from signreel.sets.columns import COLUMNS, TABLE_COLUMNS, Column, Row, is_optional
from signreel.sets.fates import Lost, labelled_lost
from signreel.sets.loading import Clips, load
from signreel.sets.manifest import Curation, Parent
from signreel.sets.ownership import check_kind
from signreel.sets.removals import Removals
from signreel.sets.shards import read_columns, read_entries, read_index
from signreel.settings import Settings
from signreel.stages.copying import copying_graph
from signreel.stages.graph import Graph
from signreel.stages.user import user_stages
from signreel.stages.worker import Stored
from signreel.transforms.engine import BeamLauncher
from signreel.transforms.jobs import table_row
from signreel.wording import counted, some


@dataclass(slots=True)
class _Clip:
    record: ClipRecord
    stored: Stored | None  # None if a parent lost it
    values: Row  # of the columns that `--where` names


def _name(clips: Clips) -> str:
    return composed(printable(posixpath.basename(clips.folder)))


def _parent(clips: Clips) -> Parent:
    return Parent(clips.folder, clips.manifest.fingerprint)


def _common_root(sets: list[Clips]) -> str:
    """The deepest folder that holds all their sources; or the first's, if they are in different stores."""
    roots = [clips.manifest.source_root for clips in sets]
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*(root.split("/") for root in roots), strict=False))
    common = "/".join(names[0] for names in levels)
    return common if common and not common.endswith(":/") else roots[0]


def _check_alike(sets: list[Clips], graphs: list[Graph]) -> None:
    (first, *others), graph = sets, graphs[0]
    for clips, its in zip(others, graphs[1:], strict=True):
        cannot = f"{first.folder} and {clips.folder} cannot be merged"
        if odd := sorted(filter(is_optional, graph.keys.keys() ^ its.keys.keys())):
            raise UsageError(f"{cannot}: only one has {' and '.join(odd)}; choose what both have with --keep")
        if changes := first.manifest.settings.differences(clips.manifest.settings, graph.keys):
            raise UsageError(f"{cannot}: the first has {'; '.join(changes)}")
        if odd := [name for name in {**graph.keys, **its.keys} if graph.keys.get(name) != its.keys.get(name)]:
            versions = " and ".join(each.manifest.versions["signreel"] for each in (first, clips))
            raise UsageError(
                f"{cannot}: other stages, or other versions of them, made their {some(odd)} (signreel {versions}); "
                "make one of them again"
            )


def _read(clips: Clips, options: CurateOptions, root: str) -> list[_Clip]:
    """Return the set's rows and its lost clips."""
    folder, found = clips.folder, []
    named = query.named_in(options.where or "", clips.stored_columns)
    asked = [column.name for column in named if column.name not in TABLE_COLUMNS]
    replaced = (name for stage in user_stages(options.stages) for name in stage.writes)
    names = frozenset(clips.column_names).difference(TABLE_COLUMNS, ["doubts"], replaced)
    ordered, its_root = sorted(names), clips.manifest.source_root
    base = storage.join(its_root, "").removeprefix(storage.join(root, ""))
    for index in (read_index(folder, shard) for shard in clips.shards):
        rows = index.rows(asked) or read_columns(folder, index.shard, asked)
        for at, (entry, values) in enumerate(zip(read_entries(folder, index), rows, strict=True)):
            path, stamp = storage.join(base, as_on_disk(entry.path)), index.row_key(at, ordered)
            record = ClipRecord(entry.id, entry.split, entry.label, path, stamp, entry.signer, entry.extra)
            stored = Stored(folder, index.shard, at, names, entry.doubts)
            found.append(_Clip(replace(record, excerpt=entry.excerpt), stored, values))
    for lost in labelled_lost(folder, clips.manifest):
        record = ClipRecord(lost.id, lost.split, lost.label or "", "", "", lost.signer, excerpt=lost.excerpt)
        found.append(_Clip(record, None, {}))
    return found


def _gather(sets: list[Clips], options: CurateOptions, root: str, notes: list[str]) -> tuple[list[_Clip], Removals]:
    """Return the clips of all the sets, short of the signers and the footage that any of them withdrew."""
    by_set = [Removals.from_any([], [_parent(each)]) for each in sets]
    removals = reduce(operator.or_, by_set)
    gathered = []
    for clips, its_removals in zip(sets, by_set, strict=True):
        found = _read(clips, options, root)
        kept = [clip for clip in found if not its_removals.covers(clip.record)]
        # One set's removed ids say nothing of another's clips.
        removals = removals.with_namesakes(clip.record for clip in kept)
        kept = [clip for clip in kept if not removals.covers(clip.record)]
        if withdrawn := len(clips) - sum(clip.stored is not None for clip in kept):
            notes.append(f"signreel remove keeps out {counted(withdrawn, 'clip')} of {_name(clips)}")
        if options.prefix_ids:
            _set_records(kept, [replace(clip.record, id=f"{_name(clips)}/{clip.record.id}") for clip in kept])
        gathered += kept
    if not any(clip.stored for clip in gathered):
        raise UsageError("every clip of SET was taken out of it, or of a set that it was made from, by signreel remove")
    return gathered, removals


def _check_ids(clips: list[_Clip], options: CurateOptions) -> None:
    if twice := [clip_id for clip_id, count in Counter(clip.record.id for clip in clips).items() if count > 1]:
        advice = "give their folders different names" if options.prefix_ids else "pass --prefix-ids"
        raise UsageError(f"more than one SET has the id {some(twice)}; {advice}")


def _set_records(clips: list[_Clip], records: list[ClipRecord]) -> None:
    for clip, record in zip(clips, records, strict=True):
        clip.record = record


def _correct(clips: list[_Clip], table: storage.PathLike, removals: Removals, *, has_prefix: bool) -> int:
    """Returns how many it changed."""

    def is_removed(clip_id: str) -> bool:
        return removals.covers_id(clip_id) or (has_prefix and removals.covers_id(clip_id.partition("/")[2]))

    before = [clip.record for clip in clips]
    changes = read_corrections(table, {record.id for record in before}, is_removed)
    name_splits(after := [replace(each, **changes.get(each.id, {})) for each in before])  # type: ignore[arg-type]
    _set_records(clips, after)
    return sum(clip.record != old for clip, old in zip(clips, before, strict=True))


def _filter(clips: list[_Clip], where: str, columns: list[Column]) -> tuple[list[_Clip], list[_Clip]]:
    """Those that stay, and the rows that go. A lost clip has few columns, and stays unless those rule it out."""
    answers = query.evaluate(where, [table_row(clip.record) | clip.values for clip in clips], columns)
    stays = [answer or (answer is None and not clip.stored) for clip, answer in zip(clips, answers, strict=True)]
    kept, gone = ([clip for clip, its in zip(clips, stays, strict=True) if its == side] for side in (True, False))
    if not any(clip.stored for clip in kept):
        raise UsageError("no clip meets --where")
    return kept, [clip for clip in gone if clip.stored]


def _changed_columns(clips: list[_Clip], before: Mapping[str, ClipRecord]) -> set[str]:
    """Return which of `label`, `signer` and `split` are no longer as they were in the rows' own sets."""
    records = [clip.record for clip in clips if clip.stored]
    return {
        name
        for name in CORRECTED_COLUMNS
        if any(getattr(record, name) != getattr(before[record.id], name) for record in records)
    }


def _check_nothing_goes_stale(graph: Graph, changed: set[str]) -> None:
    """A user's column that was made from a label must not be copied beside another label."""
    for name in graph.keys:
        stage = graph.writer(name)
        if name in COLUMNS or stage.can_run:
            continue
        if causes := sorted(changed.intersection(graph.depends_on[stage])):
            others = ",".join(other for other in graph.keys if is_optional(other) and other not in stage.writes)
            dropping = f", or leave it out with --keep {others}" if others else ""
            raise UsageError(
                f"the column {name!r} was made from the {' and '.join(causes)} that this would change; "
                f"in Python, pass its stage in stages= to compute it again{dropping}"
            )


def _settings(sets: list[Clips], options: CurateOptions, changed: set[str]) -> Settings:
    """The new set says that its splits were drawn only if one draw still holds for all its clips."""
    settings = sets[0].manifest.settings
    if options.splits:
        return replace(settings, splits=options.splits, split_by=options.split_by)
    if len(sets) > 1 or not changed.isdisjoint(["split", settings.split_by]):
        return replace(settings, splits=None, split_by="signer")
    return settings


def _target(sets: list[Clips], options: CurateOptions, graph: Graph, out: str) -> tuple[Target, set[str]]:
    """Return the set to make, and which columns of the table it changes."""
    root, notes, (parent, *merged) = _common_root(sets), list[str](), map(_parent, sets)
    clips, inherited = _gather(sets, options, root, notes)
    _check_ids(clips, options)
    before = {clip.record.id: clip.record for clip in clips}
    removals = inherited | Removals.read(out)
    corrected = _correct(clips, options.table, removals, has_prefix=options.prefix_ids) if options.table else 0
    gone, draw = list[_Clip](), None
    if options.where is not None:
        clips, gone = _filter(clips, options.where, sets[0].stored_columns)
    splits_of_gone = [clip.record.split for clip in gone]
    if splitter := Splitter.of(options.splits, options.split_by, out, removals=removals):
        records, draw = splitter([clip.record for clip in clips])
        _set_records(clips, records)
        notes += draw_notes(draw, records)
        splits_of_gone = [draw.groups.get(splitter.key_of(clip.record), "none") for clip in gone]
    had = [name for name in sets[0].column_names if is_optional(name)]
    curation = Curation(
        sets=list(map(_name, sets)),
        where=options.where,
        filtered=dict(Counter(splits_of_gone)),
        corrected=corrected,
        splits=options.splits,
        dropped=[name for name in had if name not in graph.keys],
        added=[name for stage in user_stages(options.stages) for name in stage.writes if name in graph.keys],
        prefixes_ids=options.prefix_ids,
    )
    notes += [f"--where left out {counted(len(gone), 'clip')}"] * (options.where is not None)
    notes += [f"--table changed {counted(corrected, 'clip')}"] * bool(options.table)
    records, lost = [c.record for c in clips if c.stored], (c.record for c in clips if not c.stored)
    corpus = Corpus(root, records, "set", parent, notes=notes, draw=draw, merged=merged, curation=curation)
    corpus.lost.extend(Lost(each.id, each.split, each.label, each.signer, excerpt=each.excerpt) for each in lost)
    stored = {clip.record.id: clip.stored for clip in clips if clip.stored}
    target = Target(out, os.fspath(options.out), corpus, stored=stored, removals=inherited)
    return target, _changed_columns(clips, before)


@command(CurateOptions)
def curate(options: CurateOptions) -> Summary | Forecast | str:
    """Make a set in `out` from the rows of `sets`. It takes the command's options, and raises as `prepare` does."""
    started, folders = time.monotonic(), list(dict.fromkeys(map(storage.locate, storage.listed(options.sets))))
    if not folders:
        raise UsageError("name at least one SET")
    sets = list(map(load, folders))
    (out,) = {locate_out(options.out, folder, options, "SET") for folder in folders}
    check_kind(out, "set")
    BeamLauncher(options, folders)
    graphs = [copying_graph(clips, options) for clips in sets]
    _check_alike(sets, graphs)
    target, changed = _target(sets, options, graphs[0], out)
    _check_nothing_goes_stale(graphs[0], changed)
    run = Run("curate", [target], _settings(sets, options, changed), graphs[0], options, started=started)
    return run_command(run, options)
