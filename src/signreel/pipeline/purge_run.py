"""Remove the names, clip ids, answers and pictures of people who have withdrawn their consent from a run.

A run is the folder that `signreel train` writes. The model's weights in it are not changed.
"""

from functools import partial

from msgspec import structs

from signreel import storage
from signreel.reports.predictions import purge_predictions
from signreel.reports.run_page import delete_set_results, identifies_removed, purge_run_report
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.removals import Removals
from signreel.sets.run_record import (
    RUN_RECORD,
    TEMPORARY_CROPS,
    read_run_record,
    without_ids,
    work_folder,
    write_run_record,
)


def _remove_work(run: str) -> None:
    """Delete the checkpoints and the cropped clips, and any file that a killed command had half written."""
    hidden_folder = storage.join(run, WORK_FOLDER)
    storage.remove_tree(work_folder(run))
    for entry in storage.entries(hidden_folder):
        if entry.name.startswith(TEMPORARY_CROPS):
            storage.remove_tree(storage.join(hidden_folder, entry.name))
    for folder in (run, hidden_folder):
        storage.remove_half_written(folder)


def purge_run(run: str, removals: Removals) -> int:
    """Take `removals` out of `run`, and return how many clips that took out of its report.

    The caller must hold the run's lock.
    """
    _remove_work(run)
    purge_predictions(run, partial(identifies_removed, removals))
    if not storage.find(storage.join(run, RUN_RECORD)):
        # Training writes the report just before the record, so a run that was killed in between has only the report.
        # It cannot be rewritten without the record, so it is deleted, along with any stored evaluation results.
        storage.remove(storage.join(run, REPORT))
        delete_set_results(run)
        return 0
    record = read_run_record(run)
    record = structs.replace(record, notes=[without_ids(note) for note in record.notes])
    write_run_record(run, record)
    return purge_run_report(run, record, removals)
