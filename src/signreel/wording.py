"""How counts and lists are put into words, in messages, the card and the report; and which texts count as the same."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

# A terminal's colours, control characters, the soft hyphen, spaces of no width, and marks of the writing direction.
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]{0,20}m|"
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0]"
)
# Joiners and variation selectors shape Persian, Indic scripts and emoji, but do nothing among Latin letters.
_IDLE_JOINERS = re.compile(r"(?<![^\s\x00-\u024f])[\u034f\u200c\u200d]++(?![^\s\x00-\u024f])|(?<!\S)[\ufe00-\ufe0f]+")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def shares(amounts: Mapping[str, float]) -> str:
    """Those that round to nothing are left out."""
    total = sum(amounts.values())
    return ", ".join(f"{name} {amount / total:.0%}" for name, amount in amounts.items() if amount > total / 200)


def some(names: Iterable[str], most: int = 3) -> str:
    """The first few `names`, quoted, and how many more there are."""
    listed = list(names)
    shown = ", ".join(repr(name) for name in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def byte_size(size: float) -> str:
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB")):
        if size >= 10**power:
            return f"{size / 10**power:.1f} {unit}"
    return f"{size / 1000:.0f} kB"


def duration(seconds: float) -> str:
    if seconds >= 90 * 60:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 100 else f"{max(seconds, 1):.0f} s"


def commonest(counts: Counter[str], most: int = 6) -> str:
    more = f" and {len(counts) - most:,} more" if len(counts) > most else ""
    return tally(dict(counts.most_common(most))) + more


def as_lines(lines: Iterable[tuple[str, str]]) -> str:
    """Each name and its text, in two columns. A line with no text is left out."""
    return "\n".join(f"{name:<10}{text}" for name, text in lines if text)


def visible(text: str) -> str:
    """Return `text` without the characters that nobody sees, and that would make two labels or names of one."""
    if text.isascii() and text.isprintable():
        return text
    return _IDLE_JOINERS.sub("", _INVISIBLE.sub("", text))


def folded(name: str) -> str:
    """A signer's name without its case and spacing, in which tables differ for one person."""
    return "".join(unicodedata.normalize("NFKC", visible(name)).casefold().split())
