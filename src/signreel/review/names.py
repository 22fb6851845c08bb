"""Hold a column of names, such as the labels, as numbers, which are quick to filter, count and sort."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_ACCENTS = re.compile("[\u0300-\u036f]")
_DIGITS = re.compile("[0-9]+")
_PADDED_DIGITS = 20


def searchable(text: str) -> str:
    """Return `text` without case and accents, as a search compares it."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def natural_key(text: str) -> str:
    """Return a key that sorts `take 2` before `take 10`. natsort is several times too slow for a large set's ids."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(_PADDED_DIGITS), searchable(text))


def ranks_of(keys: Sequence[Any]) -> np.ndarray:
    """Return each key's place among the different keys, in ascending order. A key that is None gets -1."""
    places = {key: place for place, key in enumerate(sorted(set(keys) - {None}))}
    return np.array([places.get(key, -1) for key in keys], np.int64)


class Names:
    """This column has a name for each clip. `codes` says which of the `names` that is."""

    def __init__(self, values: Iterable[str]) -> None:
        self._codes_by_name: dict[str, int] = {}
        codes = [self._codes_by_name.setdefault(name, len(self._codes_by_name)) for name in values]
        self.codes = np.array(codes, np.int64)
        self.names = list(self._codes_by_name)
        self._sort_keys: list[str] = []
        self._searchable: list[str] = []
        self._ranks = np.zeros(0, np.int64)

    def __getitem__(self, position: int) -> str:
        return self.names[self.codes[position]]

    def __setitem__(self, position: int, name: str) -> None:
        if name not in self._codes_by_name:
            self._codes_by_name[name] = len(self.names)
            self.names.append(name)
        self.codes[position] = self._codes_by_name[name]

    def codes_of(self, names: Iterable[str]) -> list[int]:
        """Return the codes of those of the `names` that any clip has had."""
        return [self._codes_by_name[name] for name in names if name in self._codes_by_name]

    def among(self, names: Iterable[str]) -> np.ndarray:
        """Say of each clip whether it has one of the `names`."""
        return np.isin(self.codes, self.codes_of(names))

    def counts(self, chosen: np.ndarray) -> np.ndarray:
        """Return, by code, how many of the `chosen` clips have each name."""
        return np.bincount(self.codes[chosen], minlength=len(self.names))

    def searchable(self) -> list[str]:
        """Return, by code, each name as a search compares it."""
        self._searchable += map(searchable, self.names[len(self._searchable) :])
        return self._searchable

    def ranks(self) -> np.ndarray:
        """Return, by code, each name's place in natural order. Names that differ only in case or accents are apart."""
        if len(self._ranks) < len(self.names):
            new_names = self.names[len(self._sort_keys) :]
            self._sort_keys += [f"{natural_key(name)}\0{name}" for name in new_names]
            order = sorted(range(len(self.names)), key=self._sort_keys.__getitem__)
            self._ranks = np.argsort(order)
        return self._ranks
