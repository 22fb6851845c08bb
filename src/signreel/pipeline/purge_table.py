"""Take removed clips and signers out of a set's default table of corrections, which `review` writes."""

from collections.abc import Collection

from signreel import storage
from signreel.datasets.corrections import CorrectionsTable, as_finding
from signreel.datasets.corrections_file import default_table, editing
from signreel.datasets.removed_names import REMOVED_SIGNER, allowed_remarks
from signreel.errors import SignreelError
from signreel.sets.removals import Removals
from signreel.wording import counted, some


def purge_table(folder: str, removals: Removals, gone_ids: Collection[str], staying_ids: Collection[str]) -> list[str]:
    """Purge the default table of the set in `folder`, if it has one, and return notes for the user.

    A table that cannot be read or written must not keep the clips in the set, so that too is only a note.
    """
    location = default_table(folder)
    entry = storage.find(location)
    if not entry or entry.is_folder or not entry.size:
        return []
    try:
        with editing(location):
            table = CorrectionsTable.open_unchecked(location, {*gone_ids, *staying_ids})
            before = table.lines()
            notes = _purge(table, removals, staying_ids)
            if table.lines() != before:
                table.save()
            return notes
    except (SignreelError, OSError) as error:
        return [f"{location} may still name them, since it cannot be changed ({error}); mend it, and run this again"]


def _purge(table: CorrectionsTable, removals: Removals, staying_ids: Collection[str]) -> list[str]:
    notes = []
    gone = [clip_id for clip_id in table.ids if clip_id not in staying_ids and removals.covers_id(clip_id)]
    table.delete(gone)
    if gone:
        notes.append(f"the rows of {counted(len(gone), 'clip')} were taken out of {table.location}")

    for clip_id in table.ids:
        table.set(clip_id, "finding", as_finding(allowed_remarks(table, clip_id, removals)))

    # Such a signer may be only an audit's guess, which is too little to destroy a clip for.
    theirs = [clip_id for clip_id in table.ids if removals.covers_signer(table.cell(clip_id, "signer"))]
    for clip_id in theirs:
        table.set(clip_id, "signer", REMOVED_SIGNER)
        table.set(clip_id, "drop", "yes")
    if theirs:
        notes.append(
            f"{table.location} gave {some(theirs)} to a removed signer, and now drops that; "
            "the set still has it, so remove it with --ids if it is theirs"
        )
    return notes
