"""`--pattern`: labels, signers, splits and other values that a corpus keeps in its files' names."""

import json
import re
from collections.abc import Sequence

import parse

from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, as_extra, as_name, composed, printable
from signreel.errors import UsageError
from signreel.media.video import without_video_extension
from signreel.wording import counted, some

_OWN_COLUMNS = ("label", "signer", "split")
_BARE_FIELD = re.compile(r"(?<!\{)\{(\w*)\}")
_MOST_FIELDS = 8  # a name that does not match is tried with every way to share it among them


class PathPattern:
    """It is matched against as many of a path's last parts as it has itself."""

    def __init__(self, text: str) -> None:
        self._text, self._parts = text, composed(text).replace("\\", "/").split("/")
        longest = parse.with_pattern(r".+")(lambda value: value)
        try:
            self._parser = parse.compile(_with_widest(self._parts), {"longest": longest}, True)
            self._parser.parse("")
            self.names: list[str] = self._parser.named_fields
        except (ValueError, KeyError, NotImplementedError, re.error) as error:
            raise UsageError(f"--pattern {text!r} cannot be read ({error})") from error
        if not self.names or not all(map(str.isidentifier, re.findall(r"\{([^{}:]+)", text))):
            raise UsageError(f"--pattern needs names in braces, as in '{{label}}_{{signer}}', not {text!r}")
        if max(part.count("{") for part in self._parts) > _MOST_FIELDS:
            raise UsageError(f"--pattern may have {_MOST_FIELDS} fields in one name")

    def _values(self, path: str) -> dict[str, str] | None:
        end = "/".join(path.split("/")[-len(self._parts) :])
        found = self._parser.parse(end)
        # The text itself, since `{signer:d}` would make 7 of 007.
        return found and {name: as_name(end[slice(*found.spans[name])]) for name in self.names}

    def apply(self, clips: Sequence[ClipRecord]) -> tuple[list[ClipRecord], list[str]]:
        """The clips that match, with their values; and a note on the others."""
        matched, found = [], dict[str, dict[str, str] | None]()
        for clip in clips:
            path = clip.id if row_address(clip.path) else composed(printable(without_video_extension(clip.path)))
            if values := found[path] if path in found else found.setdefault(path, self._values(path)):
                clip.label, clip.split = values.get("label", clip.label), values.get("split", clip.split)
                clip.signer = values.get("signer", clip.signer)
                if others := {name: value for name, value in values.items() if name not in _OWN_COLUMNS}:
                    clip.extra = as_extra(json.loads(clip.extra) | others)
                matched.append(clip)
        left = [path for path, values in found.items() if not values]
        if left and not matched:
            raise UsageError(
                f"--pattern {self._text!r} matches no path; without their extensions they are {some(left)}"
            )
        note = f"--pattern does not match {counted(len(left), 'file')}, left out: {some(left, 5)}"
        return matched, [note] * bool(left)


def _with_widest(parts: list[str]) -> str:
    """Where a name has more separators than the pattern, the label takes them, or else the first field."""
    fields = (_BARE_FIELD.findall(part) for part in parts)
    widest = {"label" if "label" in names else names[0] for names in fields if len(names) > 1}
    return _BARE_FIELD.sub(lambda field: f"{{{field[1]}:longest}}" if field[1] in widest else field[0], "/".join(parts))
