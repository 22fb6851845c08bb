"""Take labels, signers, splits and other values from the names of a corpus's files, as `--pattern` describes them."""

import json
import re
from collections.abc import Sequence

import parse

from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, as_extra, as_name, composed, printable
from signreel.errors import UsageError
from signreel.media.video import without_media_extension
from signreel.wording import counted, some

_RECORD_FIELDS = ("label", "signer", "split")  # the values of all other fields go in `extra`
_FIELD_NAME = re.compile(r"\{([^{}:]+)")
_UNTYPED_FIELD = re.compile(r"(?<!\{)\{(\w*)\}")
_MOST_FIELDS = 8  # in one part of a pattern; the parser backtracks, so a failed match is slow with more fields


class PathPattern:
    """A pattern such as `{signer}/{label}-{take}` is matched against the end of a path, here its last two parts."""

    def __init__(self, text: str) -> None:
        """Compile the value of `--pattern`. Raise UsageError if it is no pattern."""
        self._text = text
        parts = composed(text).replace("\\", "/").split("/")
        self._depth = len(parts)
        try:
            self._parser = _compile(parts)
        except (ValueError, KeyError, NotImplementedError, re.error) as error:
            raise UsageError(f"--pattern {text!r} cannot be read ({error})") from error
        self.names: list[str] = self._parser.named_fields
        if not self.names or not all(name.isidentifier() for name in _FIELD_NAME.findall(text)):
            raise UsageError(f"--pattern needs names in braces, as in '{{label}}_{{signer}}', not {text!r}")
        if any(part.count("{") > _MOST_FIELDS for part in parts):
            raise UsageError(f"--pattern may have {_MOST_FIELDS} fields in one name")

    def apply(self, clips: Sequence[ClipRecord]) -> tuple[list[ClipRecord], list[str]]:
        """Give each clip the values in its path. Return the clips that match, and a note on the others if any."""
        matched = []
        values_by_path: dict[str, dict[str, str] | None] = {}
        for clip in clips:
            path = clip.id if row_address(clip.path) else composed(printable(without_media_extension(clip.path)))
            if path not in values_by_path:
                values_by_path[path] = self._values_in(path)
            if values := values_by_path[path]:
                _assign(clip, values)
                matched.append(clip)
        unmatched = [path for path, values in values_by_path.items() if not values]
        if not unmatched:
            return matched, []
        if not matched:
            raise UsageError(
                f"--pattern {self._text!r} matches no path; without their extensions they are {some(unmatched)}"
            )
        return matched, [f"--pattern does not match {counted(len(unmatched), 'file')}, left out: {some(unmatched, 5)}"]

    def _values_in(self, path: str) -> dict[str, str] | None:
        """Return the text of each field in a path that has no extension, or None if the path does not match."""
        path_end = "/".join(path.split("/")[-self._depth :])
        match = self._parser.parse(path_end)
        if match is None:
            return None
        values = {}
        for name in self.names:
            start, stop = match.spans[name]  # the text itself is taken, since `{signer:d}` would turn 007 into 7
            values[name] = as_name(path_end[start:stop])
        return values


def _assign(clip: ClipRecord, values: dict[str, str]) -> None:
    """Put the values of a pattern's fields into the clip."""
    clip.label = values.get("label", clip.label)
    clip.split = values.get("split", clip.split)
    clip.signer = values.get("signer", clip.signer)
    if others := {name: value for name, value in values.items() if name not in _RECORD_FIELDS}:
        clip.extra = as_extra(json.loads(clip.extra) | others)


def _compile(parts: list[str]) -> parse.Parser:
    """Return a parser for a pattern, given as its `parts` between slashes.

    A file's name may have more separators than the pattern, as `thank_you_amy` has for `{label}_{signer}`. The extra
    ones go into the label, or into the first field of that part if the part has no label.
    """
    greedy_fields = set()
    for part in parts:
        names = _UNTYPED_FIELD.findall(part)
        if len(names) > 1:
            greedy_fields.add("label" if "label" in names else names[0])

    def typed(field: re.Match[str]) -> str:
        return f"{{{field[1]}:longest}}" if field[1] in greedy_fields else field[0]

    longest_text = parse.with_pattern(r".+")(lambda text: text)
    pattern = _UNTYPED_FIELD.sub(typed, "/".join(parts))
    parser = parse.compile(pattern, extra_types={"longest": longest_text}, case_sensitive=True)
    parser.parse("")  # the library reports some faults of a pattern only when it is first used
    return parser
