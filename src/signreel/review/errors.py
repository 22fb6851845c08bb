"""Define the failures that the page tells apart. Each has an HTTP status of its own in `app`."""

from signreel.errors import SignreelError


class NotFound(SignreelError):
    """The set has no such clip, or no longer has it."""


class NotSaved(SignreelError):
    """The table cannot be read or written, and so a decision changed nothing."""


class Unplayable(SignreelError):
    """A clip's pictures, or its original, cannot be had."""
