"""`signreel audit` looks for duplicates, suspect labels and unnamed signers in sets, and changes no clip.

Clips are known here by their positions among the clips of all the sets, one set after another.
"""

import os
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import msgspec

from signreel import storage, weights
from signreel.arguments import command
from signreel.auditing.duplicates import Copies, Group, groups_of
from signreel.auditing.face_embeddings import check_has_dlib
from signreel.auditing.labels import SUSPECT_SCORE, LabelJudgement, LabelledClip, judge_labels
from signreel.auditing.outcome import Audit, Outcome
from signreel.auditing.proposals import propose
from signreel.auditing.record import AuditedSet, AuditRecord, read_audit
from signreel.auditing.signers import judge_signers
from signreel.auditing.worker import (
    AuditWorker,
    Measures,
    keeps,
    needs_detector,
)
from signreel.datasets.corrections import CorrectionsTable
from signreel.datasets.prefixes import is_removed_id, prefixed, set_name
from signreel.errors import UsageError
from signreel.options import AuditOptions
from signreel.pipeline.examination import Examination
from signreel.reports.page import write_report
from signreel.sets.fates import read_lost, rejected
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips, load
from signreel.sets.manifest import Parent
from signreel.sets.ownership import locked
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, read_index
from signreel.transforms.engine import Engine
from signreel.transforms.jobs import jobs_folder
from signreel.transforms.pool import SharedPool
from signreel.wording import some


@command(AuditOptions)
def audit(options: AuditOptions) -> Audit:
    """Look for duplicates and suspect labels in `sets`, and with `faces` group their clips by signer.

    It returns a dict with what `--json` prints. With `table`, it also writes the findings there as corrections.
    """
    if options.faces:
        check_has_dlib()
    named = {storage.locate(path): path for path in storage.listed(options.sets)}
    if not named:
        raise UsageError("name at least one SET")
    engine = Engine.of(options)
    engine.refuse_beam_dry_run()
    for folder in named:
        load(folder)  # this refuses a folder that is no set, before anything is written into it

    with ExitStack() as held:
        owners = [_owner_of_work(folder, held) for folder in named]
        engine.check_can_work_in([*named, *owners])
        sets = [load(folder) for folder in named]
        clips = _entries(sets)
        removals = Removals.from_any([], [Parent.of(each.folder, each.manifest) for each in sets])
        if options.table:
            _open_table(options.table, sets, clips, removals)  # so that a fault in it shows before the work

        shared = _worker_pool(sets, owners[0], engine, options.models)
        held.enter_context(closing(held.enter_context(shared.opened())))
        examination = Examination(sets, owners, clips, engine, shared)
        measures = examination.measure()
        matches = examination.find_matches(measures)
        faces = examination.group_faces() if options.faces else None
        examination.delete_unused_receipts()

        groups = groups_of(matches)
        labels = _judge_labels(sets, clips, measures, groups, faces)
        record = _record(sets, measures, groups, labels, faces)
        for number, (each, owner) in enumerate(zip(sets, owners, strict=True)):
            if owner == each.folder:
                _keep_findings(each, record, number)

    signers = None
    if faces is not None:
        signers = judge_signers([clip.signer for clip in clips], faces, is_reserved=removals.covers_signer)
    notes = _notes(sets, owners) + examination.notes()
    outcome = Outcome(list(named.values()), clips, record, labels, signers, notes)
    if options.table:
        # It is read again, since a person may have gone on with it meanwhile.
        table = _open_table(options.table, sets, clips, removals)
        copies = Copies(matches, [clip.frames.seconds if clip.frames else 0 for clip in measures])
        proposed = propose(table, record, copies, clips, removals.covers_signer)
        table.save()
        outcome = replace(outcome, table=os.fspath(options.table), proposed=proposed)
    return Audit(outcome.as_dict(), None if options.json else str(outcome))


def _owner_of_work(folder: str, held: ExitStack) -> str:
    """Lock a set and return its folder, or return a temporary folder if the set cannot be written.

    The lock keeps an audit from writing down the measures of a clip that `remove` is taking out.
    """
    try:
        held.enter_context(locked(folder))
    except OSError:
        return storage.locate(held.enter_context(tempfile.TemporaryDirectory()))
    return folder


def _entries(sets: list[Clips]) -> list[Entry]:
    """Return the clips of all the sets. With several sets, their ids are as `curate --prefix-ids` gives them."""
    if repeated := [name for name, count in Counter(set_name(each) for each in sets).items() if count > 1]:
        raise UsageError(f"more than one SET is named {some(repeated)}; give their folders different names")
    entries = []
    for each in sets:
        name = set_name(each)
        for shard in each.shards:
            for entry in read_index(each.folder, shard).entries:
                clip_id = prefixed(name, entry.id) if len(sets) > 1 else entry.id
                # An audit has no use for `extra`, which may be large.
                entries.append(msgspec.structs.replace(entry, id=clip_id, extra=""))
    return entries


def _open_table(path: storage.PathLike, sets: list[Clips], clips: list[Entry], removals: Removals) -> CorrectionsTable:
    """Open the table of corrections, which may have a row for any clip that `curate` would know."""
    ids = {clip.id for clip in clips}
    for each in sets:
        for lost in read_lost(each.folder, each.manifest):
            ids.add(prefixed(set_name(each), lost.id) if len(sets) > 1 else lost.id)
    table = CorrectionsTable.open(path, ids, partial(is_removed_id, removals, has_prefix=len(sets) > 1))
    table.check_can_save()
    return table


def _worker_pool(sets: list[Clips], owner: str, engine: Engine, models: storage.PathLike | None) -> SharedPool:
    """Return the workers' pool. Any model that they need is fetched now, and for other machines put beside the jobs."""
    folder = storage.locate(models) if models else None
    if any(map(needs_detector, sets)):
        content = weights.read_model(weights.BLAZEFACE, folder)
        if engine.runner.kind != "local":
            folder = jobs_folder(owner)
            storage.write_bytes(storage.join(folder, weights.BLAZEFACE.name), content)
    return SharedPool(partial(AuditWorker, folder), engine.workers)


def _record(
    sets: list[Clips],
    measures: list[Measures],
    groups: list[Group],
    labels: LabelJudgement,
    faces: list[int | None] | None,
) -> AuditRecord:
    set_numbers = [number for number, each in enumerate(sets) for _ in range(len(each))]
    judged = Counter(set_numbers[suspect.position] for suspect in labels.ranked)
    return AuditRecord(
        sets=[AuditedSet(set_name(each), each.manifest.fingerprint, len(each)) for each in sets],
        duplicates=groups,
        unexamined=[position for position, clip in enumerate(measures) if not (clip.frames or clip.hands)],
        suspects=[suspect for suspect in labels.ranked if suspect.score > SUSPECT_SCORE],
        judged=[judged[number] for number in range(len(sets))],
        faces=faces,
    )


def _keep_findings(clips: Clips, record: AuditRecord, number: int) -> None:
    """Save the record in one of its sets, and bring that set's report up to date."""
    earlier = read_audit(clips.folder, clips.manifest)
    if record.faces is None and earlier and earlier.sets == record.sets:
        record = replace(record, faces=earlier.faces)  # grouping them again would take long, and give the same
    record.save(clips.folder, number)
    storage.remove_tree(jobs_folder(clips.folder))
    if storage.find(storage.join(clips.folder, REPORT)):  # its owner may have deleted it, since it shows people
        rejects = rejected(read_lost(clips.folder, clips.manifest))
        write_report(clips.folder, clips.manifest, rejects, opens_video=False)


def _judge_labels(
    sets: list[Clips], clips: list[Entry], measures: list[Measures], groups: list[Group], faces: list[int | None] | None
) -> LabelJudgement:
    """Judge the labels of the sets that have landmarks. A clip that names no signer goes by its group of faces."""
    lacking = [set_name(each) for each in sets if not keeps(each, "landmarks")]
    advice = "prepare with --keep frames,motion,landmarks adds them"
    if len(lacking) == len(sets):
        return LabelJudgement([], [f"not judged, since that takes landmarks; {advice}"])

    footage = {position: group.clips[0] for group in groups for position in group.clips}
    positions = [position for position, clip in enumerate(measures) if clip.hands]
    labelled = []
    for position in positions:
        clip = clips[position]
        face = None if faces is None or faces[position] is None else f"face {faces[position]}"
        labelled.append(
            LabelledClip(clip.label, clip.signer or face, measures[position].sign, footage.get(position, position))
        )
    judgement = judge_labels(labelled)
    ranked = [replace(suspect, position=positions[suspect.position]) for suspect in judgement.ranked]
    notes = [f"not judged: {some(lacking)}, since that takes landmarks; {advice}"] if lacking else []
    return LabelJudgement(ranked, notes + judgement.notes)


def _notes(sets: list[Clips], owners: list[str]) -> list[str]:
    """Say which sets could not be searched for duplicates, and which could not keep the findings."""
    notes = []
    with_frames = {set_name(each) for each in sets if keeps(each, "frames")}
    with_landmarks = {set_name(each) for each in sets if keeps(each, "landmarks")}
    if neither := sorted({set_name(each) for each in sets} - with_frames - with_landmarks):
        notes.append(f"copies were not looked for in {some(neither)}, which keeps neither frames nor landmarks")
    only_frames = sorted(with_frames - with_landmarks)
    only_landmarks = sorted(with_landmarks - with_frames)
    if only_frames and only_landmarks:
        notes.append(
            f"{some(only_frames)}, with no landmarks, cannot be set against {some(only_landmarks)}, with no frames"
        )
    if unwritable := [set_name(each) for each, owner in zip(sets, owners, strict=True) if owner != each.folder]:
        notes.append(f"{some(unwritable)} cannot be written, so the findings are not kept there for verify")
    return notes
