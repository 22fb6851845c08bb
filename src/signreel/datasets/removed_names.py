"""Find what a table of corrections says of removed clips and signers, outside the removed clips' own rows."""

import ast
import re

from signreel.datasets.corrections import CorrectionsTable
from signreel.sets.removals import Removals

REMOVED_SIGNER = "(removed)"  # `remove` leaves this where a table gave a clip to a signer who has been removed

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")  # an audit quotes names as Python does


def is_removed_signer(signer: str | None, removals: Removals) -> bool:
    """Say whether a table's `signer` is one who has been removed."""
    return signer == REMOVED_SIGNER or removals.covers_signer(signer)


def allowed_remarks(table: CorrectionsTable, clip_id: str, removals: Removals) -> list[str]:
    """Return the remarks in a clip's `finding` that name no removed clip or signer."""
    remarks = table.remarks(clip_id)
    if not removals:
        return remarks
    return [remark for remark in remarks if not _names_removed(remark, removals)]


def _names_removed(remark: str, removals: Removals) -> bool:
    for quoted in _QUOTED.findall(remark):
        try:
            name = ast.literal_eval(quoted)
        except (SyntaxError, ValueError):
            continue
        if removals.covers_id(name) or removals.covers_signer(name):
            return True
    return False
