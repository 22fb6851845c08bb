"""`signreel audit` looks for duplicates, suspect labels and unnamed signers in sets, and changes no clip."""

import os
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

from signreel import storage
from signreel.arguments import command
from signreel.auditing.audited_sets import AuditedSets
from signreel.auditing.duplicates import Copies, groups_of
from signreel.auditing.face_embeddings import check_has_dlib
from signreel.auditing.labels import SUSPECT_SCORE, LabelJudgement, LabelledClip, judge_labels
from signreel.auditing.outcome import Audit, Outcome
from signreel.auditing.proposals import propose
from signreel.auditing.record import AuditRecord, Group, RecordedSet, read_audit
from signreel.auditing.signers import judge_signers
from signreel.datasets.corrections_file import editing
from signreel.errors import UsageError
from signreel.options import AuditOptions
from signreel.pipeline.examination import Examined, examine
from signreel.reports.page import write_report
from signreel.sets.fates import read_lost, rejected
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips, load
from signreel.sets.ownership import locked
from signreel.transforms.engine import Engine
from signreel.wording import some

_NEEDS_LANDMARKS = "since that takes landmarks; prepare with --keep frames,motion,landmarks adds them"


@command(AuditOptions)
def audit(options: AuditOptions) -> Audit:
    """Look for duplicates and suspect labels in `sets`, and with `faces` group their clips by signer.

    It returns a dict with what `--json` prints. With `table`, it also writes the findings there as corrections.
    """
    if options.faces:
        check_has_dlib()
    paths_by_folder = {storage.locate(path): path for path in storage.listed(options.sets)}
    folders = list(paths_by_folder)
    if not folders:
        raise UsageError("name at least one SET")
    engine = Engine.of(options)
    engine.refuse_beam_dry_run()
    load(folders)  # this refuses a folder that is no set, before a lock is put into it

    with ExitStack() as held:
        owners = [_owner_of_work(folder, held) for folder in folders]
        engine.check_can_work_in([*folders, *owners])
        audited = AuditedSets(load(folders).sets)
        if options.table:
            audited.open_table(options.table)  # so that a fault in it shows before the work

        examined = examine(audited, owners, engine, models=options.models, groups_faces=options.faces)
        groups = groups_of(examined.matches)
        labels = _judge_labels(audited, examined, groups)
        record = _record(audited, examined, groups, labels)
        notes = audited.notes() + examined.notes
        for number, clips in enumerate(audited.sets):
            if owners[number] == clips.folder:
                _keep_findings(clips, record, number)
            else:
                notes.append(f"{audited.names[number]!r} cannot be written, so its findings are not kept for verify")

    outcome = Outcome(list(paths_by_folder.values()), audited.clips, record, labels, notes)
    if examined.faces is not None:
        names = [clip.signer for clip in audited.clips]
        signers = judge_signers(names, examined.faces, is_reserved=audited.removals.covers_signer)
        outcome = replace(outcome, signers=signers)
    if options.table:
        seconds = [clip.frames.seconds if clip.frames else 0 for clip in examined.measures]
        with editing(options.table):
            table = audited.open_table(options.table)  # again, since a person may have gone on with it meanwhile
            proposed = propose(table, audited, record, Copies(examined.matches, seconds))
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


def _judge_labels(audited: AuditedSets, examined: Examined, groups: list[Group]) -> LabelJudgement:
    """Judge the labels of the sets that have landmarks. A clip that names no signer goes by its group of faces."""
    lacking = audited.lacking("landmarks")
    if lacking == audited.names:
        return LabelJudgement([], [f"not judged, {_NEEDS_LANDMARKS}"])

    first_copies = {position: group.clips[0] for group in groups for position in group.clips}
    positions = [position for position, measures in enumerate(examined.measures) if measures.hands]
    labelled = []
    for position in positions:
        clip = audited.clips[position]
        face = examined.faces[position] if examined.faces else None
        signer = clip.signer or (None if face is None else f"face {face}")
        footage = first_copies.get(position, position)
        labelled.append(LabelledClip(clip.label, signer, examined.measures[position].sign, footage))
    judgement = judge_labels(labelled)
    ranked = [replace(suspect, position=positions[suspect.position]) for suspect in judgement.ranked]
    notes = [f"not judged: {some(lacking)}, {_NEEDS_LANDMARKS}"] if lacking else []
    return LabelJudgement(ranked, notes + judgement.notes)


def _record(audited: AuditedSets, examined: Examined, groups: list[Group], labels: LabelJudgement) -> AuditRecord:
    judged_by_folder = Counter(audited.places[suspect.position].folder for suspect in labels.ranked)
    sets = []
    for clips, name in zip(audited.sets, audited.names, strict=True):
        sets.append(RecordedSet(name, clips.manifest.fingerprint, len(clips)))
    return AuditRecord(
        sets=sets,
        duplicates=groups,
        unexamined=[position for position, clip in enumerate(examined.measures) if not (clip.frames or clip.hands)],
        suspects=[suspect for suspect in labels.ranked if suspect.score > SUSPECT_SCORE],
        judged=[judged_by_folder[clips.folder] for clips in audited.sets],
        faces=examined.faces,
    )


def _keep_findings(clips: Clips, record: AuditRecord, number: int) -> None:
    """Save the record in the set with this `number`, and bring that set's report up to date."""
    earlier = read_audit(clips.folder, clips.manifest)
    if record.faces is None and earlier and earlier.sets == record.sets:
        record = replace(record, faces=earlier.faces)  # grouping them again would take long, and give the same
    record.save(clips.folder, number)
    if storage.find(storage.join(clips.folder, REPORT)):  # its owner may have deleted it, since it shows people
        rejects = rejected(read_lost(clips.folder, clips.manifest))
        write_report(clips.folder, clips.manifest, rejects, opens_video=False)
