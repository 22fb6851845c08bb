"""How counts and lists are put into words, in messages, the card and the report."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping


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


def folded(name: str) -> str:
    """A signer's name without its case and spacing, in which tables differ for one person."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
