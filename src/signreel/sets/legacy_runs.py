"""Convert what earlier releases stored in a run (the folder that `train` writes) into what today's code expects.

Every release has written run format 1. Most fields that were added later simply have a default in their record's class.
This module handles the remaining differences.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from signreel.settings import Settings

# A stored call is the dict of settings that a training was started with. These settings were added after 0.3.0, so an
# older call lacks them. Each value here describes how those older trainings behaved.
_LATER_SETTINGS = {
    "zooms_on_hand": False,
    "repeats": 1,
    "centres_codes": False,
    "decorrelates_halves": False,
    "reconstruction_weight": 1,
}
_IDS_IN_OLD_NOTE = re.compile(r"""(?<=trains on )['"].*""")


def with_later_settings(stored_call: Mapping[str, Any], call: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the later settings that `call` has and `stored_call` lacks, so that the same training compares equal."""
    later = {name: value for name, value in _LATER_SETTINGS.items() if name in call}
    return {**later, **stored_call}


def without_signers(settings: Settings) -> Settings:
    """Return a run's `settings` without --splits, which may name signers. Releases up to 0.4.0 stored that option."""
    return replace(settings, splits=None)


def is_old_result_of(stored_name: str, summary: str, set_name: str, split: str) -> bool:
    """Say whether a stored result is what a release up to 0.4.0 kept for this split of the set called `set_name`.

    Those stored a result under its set's name, and gave its split only at the start of its summary.
    """
    return stored_name == set_name and summary.startswith(f"{split}: ")


def without_ids_in_old_note(note: str) -> str:
    """Return `note` without its ids, if it is the note on dev clips as releases up to 0.4.0 worded it."""
    return _IDS_IN_OLD_NOTE.sub("some dev clips", note)
