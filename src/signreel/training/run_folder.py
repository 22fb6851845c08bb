"""Guards RUN: whether it holds the training that is asked for, and which of its files are signreel's to replace."""

from collections.abc import Iterable
from typing import Any

from signreel import storage
from signreel.errors import UsageError
from signreel.reports.run_page import SET_RESULTS
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips
from signreel.sets.removals import Removals
from signreel.sets.run_record import LANGUAGE_MODEL, RUN_CALL, RUN_RECORD, RunRecord, round_file, work_folder
from signreel.storage.records import read_cached, read_record, write_record
from signreel.wording import counted, some

Call = dict[str, Any]  # all that decides the weights, as JSON gives it back


def _stored_call(run: str) -> Call:
    return read_record(storage.join(run, RUN_CALL), Call, "delete it, and train with --overwrite") or {}


def _file_names(zooms: int, *, has_language_model: bool) -> set[str]:
    names = {REPORT, *map(round_file, range(zooms + 1))}
    if has_language_model:
        names.add(LANGUAGE_MODEL)
    return names


def _files_of_call(call: Call) -> set[str]:
    """Return the names that a training may write. A search does not know beforehand how often it will zoom."""
    ratios = call.get("ratios", [])
    zooms = call["most_zooms"] if ratios is None else len(ratios)
    return _file_names(zooms, has_language_model=bool(call.get("language_model")))


def _own_files(run: str) -> set[str]:
    """Return the names that the record of a finished training gives, or else those that its call reserved."""
    record = read_cached(storage.join(run, RUN_RECORD), RunRecord)
    if record:
        return _file_names(len(record.ratios), has_language_model=record.language_model is not None)
    call = _stored_call(run)
    return _files_of_call(call) if call else set()


def is_done(run: str, call: Call, *, overwrite: bool) -> bool:
    """Say whether RUN holds this training, finished. Raises UsageError if it holds another."""
    before = _stored_call(run)
    is_finished = bool(storage.find(storage.join(run, RUN_RECORD)))
    if before == call:
        return is_finished
    if (before or is_finished) and not overwrite:
        changed = ", ".join([name for name in call if before.get(name) != call[name]][:4]).replace("_", " ")
        raise UsageError(
            f"{run} holds a training with other settings ({changed}); name another RUN, or pass --overwrite"
        )
    return False


def check_none_removed(run: str, sets: Iterable[Clips]) -> None:
    """Refuse clips that were removed from RUN, since training would put their pictures and ids back into it."""
    removals = Removals.read(run)
    if not removals:
        return
    for clips in sets:
        rows = clips.columns("id", "signer")
        count = sum(removals.covers_signer(row["signer"]) or removals.covers_id(row["id"]) for row in rows)
        if count:
            raise UsageError(
                f"{clips.folder} still holds {counted(count, 'clip')} that signreel remove took out of {run}; "
                "remove them from the set too, or name another RUN"
            )


def begin_training(run: str, call: Call) -> None:
    """Clear out what another call left, and record this one. What this one left stays, to be taken up."""
    if _stored_call(run) == call:
        return
    own = _own_files(run)
    in_the_way = [name for name in sorted(_files_of_call(call) - own) if storage.find(storage.join(run, name))]
    if in_the_way:
        raise UsageError(
            f"this training would replace {some(in_the_way)} in {run}, which signreel has no record of writing; "
            "move that away, or name another RUN"
        )
    # If this is killed, what names the old files is still there, and no call finds its training done.
    if storage.find(storage.join(run, RUN_RECORD)):
        storage.remove(storage.join(run, RUN_CALL))
    storage.remove_tree(work_folder(run))
    storage.remove(storage.join(run, SET_RESULTS))
    storage.remove_all(run, lambda name: name in own)
    storage.remove(storage.join(run, RUN_RECORD))
    write_record(storage.join(run, RUN_CALL), call)
