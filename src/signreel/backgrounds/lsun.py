"""LSUN (Yu et al., 2015), as it unpacks: a folder `<class>_<train or val>_lmdb` for each class."""

import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import lmdb

from signreel import storage
from signreel.backgrounds.scene import Collection, SceneImage
from signreel.errors import UsageError

MOST_PER_CLASS = 20_000  # a training class has millions

_CLASSES = (
    "bedroom bridge church_outdoor classroom conference_room dining_room kitchen living_room restaurant tower"
).split()
_VAL_IMAGES = 300
_one_at_a_time = threading.Lock()  # a process may not have one database open twice


@contextmanager
def _reading(folder: str) -> Iterator[Any]:
    if not storage.is_local(folder):
        raise UsageError(f"{folder} is an LMDB, which can only be read from a local disk")
    try:
        with _one_at_a_time, lmdb.open(folder, readonly=True, lock=False, readahead=False) as database:
            # Reading past the end of a mapped file would kill the process.
            file = storage.find(storage.join(folder, "data.mdb"))
            if not file or file.size < (database.info()["last_pgno"] + 1) * database.stat()["psize"]:
                raise UsageError(f"the LMDB {folder} is cut short; unpack it again")
            with database.begin() as transaction:
                yield transaction
    except lmdb.Error as error:
        raise UsageError(f"the LMDB {folder} cannot be read: {error}") from error


def _fetch(folder: str, key: bytes) -> bytes:
    with _reading(folder) as transaction:
        return transaction.get(key)


class Lsun(Collection):
    kind = "LSUN"

    def __init__(self, folders: list[str]) -> None:
        self._folders = {posixpath.basename(folder): folder for folder in sorted(folders, reverse=True)}
        self._listed: dict[str, list[SceneImage]] = {}

    def _in(self, name: str) -> list[SceneImage]:
        if name not in self._listed:
            folder, category = self._folders[name], re.sub(r"(_(train|val))?_lmdb$", "", name)
            with _reading(folder) as transaction:
                keys = list(islice(transaction.cursor().iternext(values=False), MOST_PER_CLASS))
            named = ((key.decode(errors="backslashreplace"), key) for key in keys)
            self._listed[name] = [
                SceneImage(f"{name}/{text}", category, f"{text} in {folder}", partial(_fetch, folder, key))
                for text, key in named
            ]
        return self._listed[name]

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        names = [name for name in self._folders if name.endswith("_train_lmdb" if for_training else "_val_lmdb")]
        return [scene for name in sorted(names or self._folders) for scene in self._in(name)]

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        if (name := f"{_CLASSES[index // _VAL_IMAGES]}_val_lmdb") not in self._folders:
            raise UsageError(f"--backgrounds has no {name}, which the LSUN lists need")
        return self._in(name)[index % _VAL_IMAGES]
