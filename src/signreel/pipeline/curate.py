"""`signreel curate` makes a new set from the rows of others: filtered, corrected, trimmed, split anew or merged.

A lost clip is one that a set or its ancestor rejected, so it has no row. Removals are the clips and signers that
`signreel remove` took out, which must stay out. The table's columns are those that come from the corpus and not from a
stage: id, split, label, signer and extra.
"""

import operator
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import msgspec

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corrections import (
    CORRECTED_COLUMNS,
    DECISION_COLUMNS,
    KNOWN_COLUMNS,
    Correction,
    CorrectionsTable,
)
from signreel.datasets.prefixes import is_removed_id, prefixed, set_name
from signreel.datasets.record import ClipRecord, Corpus, as_on_disk
from signreel.datasets.selection import name_splits
from signreel.datasets.splits import Splitter, draw_notes
from signreel.errors import UsageError
from signreel.options import CurateOptions
from signreel.pipeline import relabelling
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.merging import check_can_merge, fillers, leading_set
from signreel.pipeline.run import Run, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.pipeline.target import Target
from signreel.pipeline.trims import check_can_find_rest, choose_trim
from signreel.sets import query
from signreel.sets.columns import TABLE_COLUMNS, Column, Row
from signreel.sets.fates import Lost, labelled_lost
from signreel.sets.loading import Clips, load
from signreel.sets.manifest import Curation, Parent
from signreel.sets.ownership import check_kind
from signreel.sets.removals import Removals
from signreel.sets.shards import read_columns, read_index
from signreel.settings import Settings, landmark_parts, listed_names
from signreel.stages.copying import copying_graph
from signreel.stages.graph import Graph
from signreel.stages.landmarks import NO_HANDS
from signreel.stages.node import Node
from signreel.stages.requests import Stored
from signreel.stages.user import user_nodes
from signreel.storage.records import digest
from signreel.transforms.engine import Engine
from signreel.transforms.sharding import table_row
from signreel.wording import counted, some

_MOST_COLUMNS_NAMED = 20


@dataclass(slots=True)
class _Candidate:
    """Holds one clip of the given sets, which may go into the new set."""

    record: ClipRecord
    stored: Stored | None  # where its row is, or None if its set lost it
    values: Row  # its values in the columns that `--where` and `--label-from` need
    num_frames: int = 0  # before any trimming
    correction: Correction | None = None

    @property
    def trimmed_frames(self) -> int:
        """How many frames the clip loses."""
        trim = self.stored.trim if self.stored else None
        return self.num_frames - (trim.stop - trim.first) if trim else 0


@command(CurateOptions)
def curate(options: CurateOptions) -> Summary | Forecast | str:
    """Make a set in `out` from the rows of `sets`. It takes the command's options, and raises as `prepare` does."""
    started = time.monotonic()
    folders = list(dict.fromkeys(map(storage.locate, storage.listed(options.sets))))
    if not folders:
        raise UsageError("name at least one SET")
    sets = [load(folder) for folder in folders]
    for folder in folders:
        out = locate_out(options.out, folder, options, "SET")
    check_kind(out, "set")
    Engine.of(options).check_can_work_in(folders)

    if options.trim:
        for clips in sets:
            check_can_find_rest(clips)

    given = user_nodes(options.stages, sets[0].column_names)
    graph = _graph(sets, options, given)
    settings = _common_settings(sets, options, graph)

    computed = [name for node in given for name in node.record.writes]
    target, changed = _target(sets, options, graph, settings, computed, out)
    is_trimmed = any(stored.trim for stored in target.stored.values())
    _check_nothing_goes_stale(graph, changed, is_trimmed=is_trimmed)
    run = Run("curate", [target], _with_splits(settings, sets, options, changed), graph, options, started=started)
    return run_command(run, options)


def _graph(sets: list[Clips], options: CurateOptions, given: Sequence[Node]) -> Graph:
    """Return the graph of the new set. Raise UsageError if the sets cannot be merged."""
    leading = leading_set(sets)
    annotated = any(clips.manifest.keeps("annotations") for clips in sets)
    graph = copying_graph(leading, options.keep, given, annotated=annotated)
    for other in sets:
        if other is not leading:
            other_graph = copying_graph(other, options.keep, given, annotated=annotated)
            check_can_merge(leading, graph, other, other_graph, chooses_parts=bool(options.landmark_parts))
    return graph


def _mixes_rates(sets: list[Clips]) -> bool:
    return len({clips.manifest.settings.fps for clips in sets}) > 1


def _common_settings(sets: list[Clips], options: CurateOptions, graph: Graph) -> Settings:
    """Return the settings that are true of all the new set's rows. Raise UsageError for parts that a set lacks."""
    settings = leading_set(sets).manifest.settings
    if _mixes_rates(sets):
        settings = replace(settings, fps=None)
    if not options.landmark_parts:
        return settings
    if "landmarks" not in graph.keys:
        raise UsageError("--landmark-parts chooses among the landmarks, and the new set would have none")
    parts = landmark_parts(options.landmark_parts)
    for clips in sets:
        if not clips.manifest.settings.keeps_parts(*listed_names(parts)):
            raise UsageError(f"{clips.folder} has only the landmark parts {clips.manifest.settings.landmark_parts}")
    return replace(settings, landmark_parts=parts)


def _target(
    sets: list[Clips], options: CurateOptions, graph: Graph, settings: Settings, computed: Sequence[str], out: str
) -> tuple[Target, set[str]]:
    """Return the set to make, and which of the table's columns it changes. The user's stages write `computed`."""
    root = _common_root(sets)
    candidates, inherited, notes = _gather(sets, options, computed, root)
    _check_ids(candidates, options)
    _fit_to_new_set(candidates, sets, graph, settings)
    records_before = {candidate.record.id: candidate.record for candidate in candidates}
    removals = inherited | Removals.read(out)

    dropped: list[_Candidate] = []
    if options.table:
        table = _read_table(options.table, candidates, removals, has_prefix=options.prefix_ids)
        notes += _unknown_columns_notes(table)
        candidates, dropped = _correct(candidates, table)
    if options.table or options.trim:
        _trim_all(candidates, sets, cuts_rest=options.trim)
    corrected = sum(_is_corrected(candidate, records_before[candidate.record.id]) for candidate in candidates)

    if options.label_from is not None:
        notes += _relabel(candidates, options.label_from)

    filtered_out: list[_Candidate] = []
    if options.where is not None:
        columns = {column.name: column for clips in sets for column in clips.stored_columns}
        candidates, filtered_out = _filter(candidates, options.where, list(columns.values()))

    draw = None
    if splitter := Splitter.of(options.splits, options.split_by, out, removals=removals):
        records, draw = splitter([candidate.record for candidate in candidates])
        _set_records(candidates, records)
        notes += draw_notes(draw, records)
        for gone in (*filtered_out, *dropped):
            gone.record = replace(gone.record, split=draw.groups.get(splitter.key_of(gone.record), "none"))

    optional_before = [column.name for column in sets[0].stored_columns if column.is_optional]
    curation = Curation(
        sets=[set_name(clips) for clips in sets],
        where=options.where,
        filtered=_count_by_split(filtered_out),
        corrected=corrected,
        splits=options.splits,
        dropped=[name for name in optional_before if name not in graph.keys],
        added=[name for name in computed if name in graph.keys],
        prefixes_ids=options.prefix_ids,
        dropped_clips=_count_by_split(dropped),
        cuts_rest=options.trim,
        trimmed_clips=sum(candidate.trimmed_frames > 0 for candidate in candidates),
        trimmed_frames=sum(candidate.trimmed_frames for candidate in candidates),
        label_from=options.label_from,
        mixes_rates=_mixes_rates(sets),
    )
    notes += _curation_notes(curation, graph, has_table=bool(options.table))
    corpus = Corpus(
        root,
        [candidate.record for candidate in candidates if candidate.stored],
        "set",
        parents=[Parent.of(clips.folder, clips.manifest) for clips in sets],
        notes=notes,
        lost=[_as_lost(candidate.record) for candidate in candidates if not candidate.stored],
        draw=draw,
        curation=curation,
    )
    stored = {candidate.record.id: candidate.stored for candidate in candidates if candidate.stored}
    target = Target(out, os.fspath(options.out), corpus, stored=stored, removals=inherited)
    return target, _changed_columns(corpus.clips, records_before)


def _count_by_split(candidates: list[_Candidate]) -> dict[str, int]:
    return dict(Counter(candidate.record.split for candidate in candidates))


def _curation_notes(curation: Curation, graph: Graph, *, has_table: bool) -> list[str]:
    """Return the summary's notes on what was filtered out, corrected, dropped and trimmed."""
    notes = []
    if curation.where is not None:
        notes.append(f"--where left out {counted(sum(curation.filtered.values()), 'clip')}")
    if has_table:
        notes.append(f"--table changed {counted(curation.corrected, 'clip')}")
    if curation.dropped_clips:
        notes.append(f"--table dropped {counted(sum(curation.dropped_clips.values()), 'clip')}")
    if curation.trimmed_clips:
        frames = counted(curation.trimmed_frames, "frame")
        notes.append(f"trimming took {frames} off {counted(curation.trimmed_clips, 'clip')}")
        if videos := [column.name for column in graph.columns if column.is_video]:
            notes.append(f"their {' and '.join(videos)} are H.264, and are encoded again, which loses a little detail")
    elif curation.cuts_rest:
        notes.append("--trim found no rest to cut off")
    return notes


def _as_lost(record: ClipRecord) -> Lost:
    return Lost(record.id, record.split, record.label, record.signer, excerpt=record.excerpt)


def _common_root(sets: list[Clips]) -> str:
    """Return the deepest folder that holds all the sets' sources, or the first set's if there is no such folder."""
    roots = [clips.manifest.source_root for clips in sets]
    shared_names = []
    for names in zip(*(root.split("/") for root in roots), strict=False):
        if len(set(names)) > 1:
            break
        shared_names.append(names[0])
    common = "/".join(shared_names)
    is_only_a_protocol = common.endswith(":/")
    return common if common and not is_only_a_protocol else roots[0]


def _gather(
    sets: list[Clips], options: CurateOptions, computed: Sequence[str], root: str
) -> tuple[list[_Candidate], Removals, list[str]]:
    """Return the clips of all the sets except the removed ones, the sets' combined removals, and notes for the user."""
    removals_by_set = [Removals.from_any([], [Parent.of(clips.folder, clips.manifest)]) for clips in sets]
    removals = reduce(operator.or_, removals_by_set)
    gathered = []
    notes = []
    for clips, own_removals in zip(sets, removals_by_set, strict=True):
        candidates = _candidates_in(clips, options, computed, root)
        candidates = [candidate for candidate in candidates if not own_removals.covers(candidate.record)]
        # An id that was removed from another set says nothing about this set's clip of that id.
        removals = removals.with_namesakes(candidate.record for candidate in candidates)
        candidates = [candidate for candidate in candidates if not removals.covers(candidate.record)]

        name = set_name(clips)
        withdrawn = len(clips) - sum(candidate.stored is not None for candidate in candidates)
        if withdrawn:
            notes.append(f"signreel remove keeps out {counted(withdrawn, 'clip')} of {name}")
        if options.prefix_ids:
            for candidate in candidates:
                candidate.record = replace(candidate.record, id=prefixed(name, candidate.record.id))
        gathered += candidates
    if not any(candidate.stored for candidate in gathered):
        raise UsageError("every clip of SET was taken out of it, or of a set that it was made from, by signreel remove")
    return gathered, removals, notes


def _candidates_in(clips: Clips, options: CurateOptions, computed: Sequence[str], root: str) -> list[_Candidate]:
    """Return the set's rows and then its lost clips, with paths that start at `root`."""
    named = query.named_in(options.where or "", clips.stored_columns)
    asked = [column.name for column in named if column.name not in TABLE_COLUMNS]
    if options.label_from and clips.manifest.keeps("annotations"):
        asked += [name for name in relabelling.COLUMNS_READ if name not in asked]
    copied = frozenset(clips.column_names).difference(TABLE_COLUMNS, ["doubts"], computed)
    copied_in_order = sorted(copied)
    below_root = storage.join(clips.manifest.source_root, "").removeprefix(storage.join(root, ""))

    candidates = []
    for shard in clips.shards:
        index = read_index(clips.folder, shard)
        rows = read_columns(clips.folder, shard, asked, index)
        for position, (entry, values) in enumerate(zip(index.entries, rows, strict=True)):
            record = ClipRecord(
                id=entry.id,
                split=entry.split,
                label=entry.label,
                path=storage.join(below_root, as_on_disk(entry.path)),
                stamp=index.row_key(position, copied_in_order),
                signer=entry.signer,
                extra=entry.extra,
                excerpt=entry.excerpt,
            )
            stored = Stored(clips.folder, shard, position, copied, entry.doubts)
            candidates.append(_Candidate(record, stored, values, entry.num_frames))
    for lost in labelled_lost(clips.folder, clips.manifest):
        record = ClipRecord(lost.id, lost.split, lost.label or "", path="", signer=lost.signer, excerpt=lost.excerpt)
        candidates.append(_Candidate(record, stored=None, values={}))
    return candidates


def _check_ids(candidates: list[_Candidate], options: CurateOptions) -> None:
    counts = Counter(candidate.record.id for candidate in candidates)
    if repeated := [clip_id for clip_id, count in counts.items() if count > 1]:
        advice = "give their folders different names" if options.prefix_ids else "pass --prefix-ids"
        raise UsageError(f"more than one SET has the id {some(repeated)}; {advice}")


def _fit_to_new_set(candidates: list[_Candidate], sets: list[Clips], graph: Graph, settings: Settings) -> None:
    """Note in each candidate which columns its row lacks, and which parts of its landmarks stay."""
    given_by_folder = {clips.folder: fillers(clips, graph) for clips in sets}
    narrowed = {clips.folder for clips in sets if clips.manifest.settings.landmark_parts != settings.landmark_parts}
    if "landmarks" not in graph.keys:
        narrowed.clear()
    handless = set() if settings.keeps_parts("hands") else narrowed
    for folder in handless:
        given_by_folder[folder] |= NO_HANDS
    uncarried = set()
    if "hands_carried" in graph.keys:
        uncarried = handless | {clips.folder for clips in sets if "hands_carried" not in clips.column_names}

    for candidate in candidates:
        stored = candidate.stored
        if stored and (given_by_folder[stored.folder] or stored.folder in narrowed or stored.folder in uncarried):
            given = given_by_folder[stored.folder]
            parts = settings.landmark_parts if stored.folder in narrowed else None
            stored = msgspec.structs.replace(
                stored, columns=stored.columns.union(given), given=given, landmark_parts=parts
            )
            if stored.folder in uncarried:
                columns = stored.columns | {"hands_carried"}
                stored = msgspec.structs.replace(stored, columns=columns, has_no_carried_hands=True)
            candidate.stored = stored
            candidate.record = replace(candidate.record, stamp=digest(candidate.record.stamp, parts))


def _relabel(candidates: list[_Candidate], name: str) -> list[str]:
    """Give the candidates their labels from `--label-from`, and return notes. A lost clip's is no longer known."""
    if any(candidate.correction and "label" in candidate.correction.names for candidate in candidates):
        raise UsageError("--table and --label-from would both set labels; apply them in turn, with two calls of curate")
    written = [candidate for candidate in candidates if candidate.stored]
    records = [candidate.record for candidate in written]
    records, notes = relabelling.relabelled(records, [candidate.values for candidate in written], name)
    _set_records(written, records)
    for candidate in candidates:
        if not candidate.stored:
            candidate.record = replace(candidate.record, label="")
    return notes


def _set_records(candidates: list[_Candidate], records: list[ClipRecord]) -> None:
    for candidate, record in zip(candidates, records, strict=True):
        candidate.record = record


def _read_table(
    path: storage.PathLike, candidates: list[_Candidate], removals: Removals, *, has_prefix: bool
) -> CorrectionsTable:
    """Read the table of corrections. It must exist, and have some column that such a table can have."""
    location, entry = next(storage.located(path, "--table"))
    is_removed = partial(is_removed_id, removals, has_prefix=has_prefix)
    table = CorrectionsTable.open(location, {candidate.record.id for candidate in candidates}, is_removed)
    if not entry.size:
        raise UsageError(f"--table {location} is empty")
    if table.ids and set(table.columns).intersection(KNOWN_COLUMNS) == {"id"}:
        others = [column for column in table.columns if column != "id"]
        it_has = f"; it has {some(others, _MOST_COLUMNS_NAMED)}" if others else ""
        raise UsageError(f"{location} must have a column {' or '.join(DECISION_COLUMNS)} beside its ids{it_has}")
    return table


def _unknown_columns_notes(table: CorrectionsTable) -> list[str]:
    unknown = [column for column in table.columns if column not in KNOWN_COLUMNS]
    if not unknown:
        return []
    names = some(unknown, _MOST_COLUMNS_NAMED)
    return [f"--table has {counted(len(unknown), 'column')} that curate does not know, and ignores: {names}"]


def _correct(candidates: list[_Candidate], table: CorrectionsTable) -> tuple[list[_Candidate], list[_Candidate]]:
    """Give the candidates their corrections. Return those that stay, and the written (not lost) ones that go."""
    corrections = table.corrections()
    staying = []
    going = []
    for candidate in candidates:
        correction = corrections.get(candidate.record.id)
        candidate.correction = correction
        names = correction.names if correction else {}
        candidate.record = replace(candidate.record, **names)  # type: ignore[arg-type]
        if not (correction and correction.is_dropped):
            staying.append(candidate)
        elif candidate.stored:
            going.append(candidate)
    if not any(candidate.stored for candidate in staying):
        raise UsageError(f"--table {table.location} drops every clip")
    name_splits([candidate.record for candidate in (*staying, *going)])
    return staying, going


def _is_corrected(candidate: _Candidate, before: ClipRecord) -> bool:
    """Say whether the table gave the clip another label, signer or split, or a time at which it is trimmed."""
    correction = candidate.correction
    if not correction:
        return False
    has_time = correction.trim_start is not None or correction.trim_end is not None
    is_renamed = any(getattr(candidate.record, name) != getattr(before, name) for name in CORRECTED_COLUMNS)
    return is_renamed or (has_time and candidate.trimmed_frames > 0)


def _trim(candidate: _Candidate, *, cuts_rest: bool) -> None:
    """Note in a candidate which of its frames stay. A job cuts the row later, but `--where` sees it as cut."""
    if not candidate.stored:
        return
    trim = choose_trim(candidate.stored, candidate.correction, cuts_rest=cuts_rest)
    if not trim:
        return
    candidate.stored = msgspec.structs.replace(candidate.stored, trim=trim)
    candidate.values = dict(candidate.stored.trimmed(list(candidate.values)))
    # The stamp stands for the row's content, so a rerun cuts the row again only if other frames are to stay.
    candidate.record = replace(candidate.record, stamp=digest(candidate.record.stamp, trim.first, trim.stop))


def _trim_all(candidates: list[_Candidate], sets: list[Clips], *, cuts_rest: bool) -> None:
    """Decide each candidate's trim. That reads a little of its row, so an object store is asked for several at once."""
    near = next((clips.folder for clips in sets if not storage.is_local(clips.folder)), sets[0].folder)
    storage.in_parallel(near, partial(_trim, cuts_rest=cuts_rest), candidates)


def _filter(
    candidates: list[_Candidate], where: str, columns: list[Column]
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Return the candidates that meet the condition, and the written (not lost) candidates that do not.

    A lost clip has only the table's columns, and stays unless the condition is false on those columns alone.
    """
    rows = [table_row(candidate.record) | candidate.values for candidate in candidates]
    staying = []
    going = []
    for candidate, answer in zip(candidates, query.evaluate(where, rows, columns), strict=True):
        if answer or (answer is None and not candidate.stored):
            staying.append(candidate)
        elif candidate.stored:
            going.append(candidate)
    if not any(candidate.stored for candidate in staying):
        raise UsageError("no clip meets --where")
    return staying, going


def _changed_columns(records: list[ClipRecord], before: Mapping[str, ClipRecord]) -> set[str]:
    """Return which of `label`, `signer`, `split` and `extra` are no longer as they were in the rows' own sets."""
    changed = set()
    for name in (*CORRECTED_COLUMNS, "extra"):
        if any(getattr(record, name) != getattr(before[record.id], name) for record in records):
            changed.add(name)
    return changed


def _check_nothing_goes_stale(graph: Graph, changed: set[str], *, is_trimmed: bool) -> None:
    """Refuse to copy a user's column that was computed from a label, signer, split or frames that this run changes.

    Every stage sees a clip's times and length, so a trim may make any column untrue that is not cut with the frames.
    """
    copied = [column for column in graph.columns if column.is_own and not graph.writer(column.name).can_run]
    reasons = {}
    for column in copied:
        if causes := sorted(changed.intersection(graph.depends_on[graph.writer(column.name)])):
            reasons[column.name] = f"was made from the {' and '.join(causes)} that this would change"
        elif is_trimmed and not column.per_frame:
            reasons[column.name] = "is not per_frame, so it may not be true of a trimmed clip"
    if not reasons:
        return
    name, reason = next(iter(reasons.items()))
    others = ",".join(other for other in graph.optional_columns if other not in reasons)
    dropping = f", or leave it out with --keep {others}" if others else ""
    raise UsageError(
        f"the column {name!r} {reason}; in Python, pass its stage in stages= to compute it again{dropping}"
    )


def _with_splits(settings: Settings, sets: list[Clips], options: CurateOptions, changed: set[str]) -> Settings:
    """Return the new set's settings, which record `--splits` only if that option still explains every clip's split."""
    if options.splits:
        return replace(settings, splits=options.splits, split_by=options.split_by)
    if len(sets) > 1 or not changed.isdisjoint(["split", settings.split_by]):
        return replace(settings, splits=None, split_by="signer")
    return settings
