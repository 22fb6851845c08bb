"""Put counts, sizes and lists into words for messages and reports, and tidy the names and labels that people typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

_TERMINAL_COLOUR = r"\x1b\[[\d;]{0,20}m"
# The pattern matches control characters, the soft hyphen, zero-width spaces, and marks of the writing direction.
_INVISIBLE_CHARACTER = (
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0]"
)
_INVISIBLE = re.compile(f"{_TERMINAL_COLOUR}|{_INVISIBLE_CHARACTER}")

# Zero-width joiners and variation selectors change how Persian, Indic scripts and emoji look. They are therefore
# removed only where they have no effect.
_NOT_LATIN = r"[^\s\x00-\u024f]"
_JOINERS_AMONG_LATIN = rf"(?<!{_NOT_LATIN})[\u034f\u200c\u200d]++(?!{_NOT_LATIN})"
_SELECTORS_AT_WORD_START = r"(?<!\S)[\ufe00-\ufe0f]+"
_NEEDLESS_JOINERS = re.compile(f"{_JOINERS_AMONG_LATIN}|{_SELECTORS_AT_WORD_START}")

_BYTE_UNITS = {"TB": 10**12, "GB": 10**9, "MB": 10**6}
_SECONDS_IN_A_DAY = 24 * 3600
_SECONDS_FROM_WHICH_TO_SHOW_DAYS = 2 * _SECONDS_IN_A_DAY
_SECONDS_FROM_WHICH_TO_SHOW_HOURS = 90 * 60
_SECONDS_FROM_WHICH_TO_SHOW_MINUTES = 100
_NAME_COLUMN_WIDTH = 10


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 clip" and "1,200 clips"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def tally(counts: Mapping[str, int]) -> str:
    """List counts with their names, as in "3 missing, 1 no_face"."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def commonest(counts: Counter[str], most: int = 6) -> str:
    """List the highest counts as `tally` does, but no more than `most` of them, and say how many were left out."""
    text = tally(dict(counts.most_common(most)))
    if len(counts) > most:
        text += f" and {len(counts) - most:,} more"
    return text


def shares(amounts: Mapping[str, float]) -> str:
    """List each amount's share of the total, as in "decoding 70%, cropping 30%", without those that round to 0%."""
    total = sum(amounts.values())
    half_a_percent = total / 200
    return ", ".join(f"{name} {amount / total:.0%}" for name, amount in amounts.items() if amount > half_a_percent)


def first_few(texts: Sequence[str], most: int) -> list[str]:
    """Return up to `most` of the texts, and a last one that counts any others."""
    shown = list(texts[:most])
    if len(texts) > most:
        shown.append(f"and {len(texts) - most:,} more")
    return shown


def some(names: Iterable[str], most: int = 3) -> str:
    """Quote up to `most` of the names, and say how many more there are, as in "'a', 'b', 'c' and 7 more"."""
    all_names = list(names)
    text = ", ".join(repr(name) for name in all_names[:most])
    if len(all_names) > most:
        text += f" and {len(all_names) - most:,} more"
    return text


def byte_size(size: float) -> str:
    """Return a number of bytes in the unit that suits it, as in "1.5 GB"."""
    for unit, unit_bytes in _BYTE_UNITS.items():
        if size >= unit_bytes:
            return f"{size / unit_bytes:.1f} {unit}"
    return f"{size / 1000:.0f} kB"


def duration(seconds: float) -> str:
    """Return a time in the unit that suits it, as in "45 s", "12 min", "3.5 h" and "4.0 days". The least is "1 s"."""
    if seconds >= _SECONDS_FROM_WHICH_TO_SHOW_DAYS:
        return f"{seconds / _SECONDS_IN_A_DAY:,.1f} days"
    if seconds >= _SECONDS_FROM_WHICH_TO_SHOW_HOURS:
        return f"{seconds / 3600:,.1f} h"
    if seconds >= _SECONDS_FROM_WHICH_TO_SHOW_MINUTES:
        return f"{seconds / 60:.0f} min"
    return f"{max(seconds, 1):.0f} s"


def as_lines(lines: Iterable[tuple[str, str]]) -> str:
    """Lay out pairs of a name and a text in two columns, as commands print them. A pair with no text is left out."""
    return "\n".join(name.ljust(_NAME_COLUMN_WIDTH) + text for name, text in lines if text)


def visible(text: str) -> str:
    """Return `text` without invisible characters, which would make two labels or names that look alike unequal."""
    if text.isascii() and text.isprintable():  # the usual case, and far quicker to test than the patterns
        return text
    return _NEEDLESS_JOINERS.sub("", _INVISIBLE.sub("", text))


def folded(name: str) -> str:
    """Return a signer's name case-folded and without whitespace, so that it matches however a table spells it."""
    normalised = unicodedata.normalize("NFKC", visible(name))
    return "".join(normalised.casefold().split())
