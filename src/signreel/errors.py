"""Define the exceptions for failures that signreel expects. Any other exception is a bug, and keeps its traceback.

A SignreelError ends a command with one line of explanation. A ClipRejected ends only the work on one clip.
"""

import errno
import socket
from enum import StrEnum

_MACHINE_ERRORS = (MemoryError, ConnectionError, TimeoutError, socket.gaierror)
_DISK_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE}
_RESOURCE_ERRNOS = {errno.ENOMEM, errno.EMFILE, errno.ENFILE}
_NETWORK_ERRNOS = {
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.ENETRESET,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENOTCONN,
}
_MACHINE_ERRNOS = _DISK_ERRNOS | _RESOURCE_ERRNOS | _NETWORK_ERRNOS


class SignreelError(Exception):
    """The work failed, for a reason that one line explains. UsageError and Shortfall are kinds of it."""


class UsageError(SignreelError):
    """The call was wrong, and nothing was done."""


class Shortfall(SignreelError):
    """The work ended with less than was asked for, as after too many rejects. `summary` says what there is."""

    def __init__(self, message: str, summary: object) -> None:
        super().__init__(message)
        self.summary = summary


class MissingExtra(UsageError, ImportError):
    """A part of signreel was imported without the libraries that it needs."""


class Reason(StrEnum):
    """Why a clip is in rejects.csv. docs/checking.md explains each reason."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    NO_VIDEO = "no_video"
    MIXED_FRAMES = "mixed_frames"
    EMPTY_SPAN = "empty_span"
    TRUNCATED = "truncated"
    TOO_LARGE = "too_large"
    NO_FACE = "no_face"
    NO_BODY = "no_body"
    NO_HAND = "no_hand"
    CHANGED = "changed"
    NO_PERSON = "no_person"
    NO_BACKDROP = "no_backdrop"
    BAD_MASKS = "bad_masks"
    CRASHED = "crashed"
    HUNG = "hung"
    FILTERED = "filtered"  # signreel never gives this reason: it is for users' own stages


# A crash or a hang may be the machine's fault and not the clip's, so each rerun tries such a clip again.
RETRIED_REASONS = (Reason.CRASHED, Reason.HUNG)


class ClipRejected(Exception):
    """One clip cannot be prepared, and the run goes on without it. Raise it in your own stage to leave a clip out."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


def is_machine_failure(error: BaseException) -> bool:
    """Say whether a disk, the memory or the network caused `error`, in which case no clip is to blame.

    Libraries wrap such errors in exceptions of their own, so the whole chain of causes is checked.
    """
    seen_ids = set()  # a chain of causes may contain a cycle
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen_ids:
        if isinstance(cause, _MACHINE_ERRORS) or (isinstance(cause, OSError) and cause.errno in _MACHINE_ERRNOS):
            return True
        seen_ids.add(id(cause))
        cause = cause.__cause__ or cause.__context__
    return False
