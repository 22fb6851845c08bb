"""Read scenes, which are pictures to use as backgrounds, from the LSUN image dataset (Yu et al., 2015).

LSUN unpacks as one LMDB database for each class and split, in a folder named `<class>_<train or val>_lmdb`.
"""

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

MOST_PER_CLASS = 20_000  # only the first scenes of a class are listed, since a training class has millions

# An index list gives each clip a scene by number. The numbers run through these classes' validation images, in order.
_CLASSES = (
    "bedroom bridge church_outdoor classroom conference_room dining_room kitchen living_room restaurant tower"
).split()
_VALIDATION_IMAGES_PER_CLASS = 300

_DATABASE_SUFFIX = re.compile(r"(_(train|val))?_lmdb$")
_DATABASE_LOCK = threading.Lock()  # a process may not have one database open twice


class Lsun(Collection):
    """The scenes in some of LSUN's databases. Each of `folders` holds one database."""

    kind = "LSUN"

    def __init__(self, folders: list[str]) -> None:
        # Of two databases with the same name, the one whose path sorts first is kept.
        self._folder_by_name = {posixpath.basename(folder): folder for folder in sorted(folders, reverse=True)}
        self._scenes_by_database: dict[str, list[SceneImage]] = {}

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        """Return the scenes of the training or the validation databases. If that split has none, use every database."""
        suffix = "_train_lmdb" if for_training else "_val_lmdb"
        of_split = [name for name in self._folder_by_name if name.endswith(suffix)]
        scenes = []
        for database in sorted(of_split or self._folder_by_name):
            scenes += self._scenes_in(database)
        return scenes

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        class_number, index_in_class = divmod(index, _VALIDATION_IMAGES_PER_CLASS)
        database = f"{_CLASSES[class_number]}_val_lmdb"
        if database not in self._folder_by_name:
            raise UsageError(f"--backgrounds has no {database}, which the LSUN lists need")
        return self._scenes_in(database)[index_in_class]

    def _scenes_in(self, database: str) -> list[SceneImage]:
        if database not in self._scenes_by_database:
            self._scenes_by_database[database] = _list_scenes(self._folder_by_name[database])
        return self._scenes_by_database[database]


def _list_scenes(folder: str) -> list[SceneImage]:
    """Return the scenes of the database in `folder`, in the order of their keys."""
    database = posixpath.basename(folder)
    category = _DATABASE_SUFFIX.sub("", database)
    with _reading(folder) as transaction:
        keys = list(islice(transaction.cursor().iternext(values=False), MOST_PER_CLASS))
    scenes = []
    for key in keys:
        key_text = key.decode(errors="backslashreplace")
        fetch = partial(_read_image, folder, key)
        scenes.append(SceneImage(f"{database}/{key_text}", category, where=f"{key_text} in {folder}", fetch=fetch))
    return scenes


def _read_image(folder: str, key: bytes) -> bytes:
    with _reading(folder) as transaction:
        return transaction.get(key)


@contextmanager
def _reading(folder: str) -> Iterator[Any]:
    """Open the database in `folder`, and give a transaction to read it with. Any failure becomes a UsageError."""
    if not storage.is_local(folder):
        raise UsageError(f"{folder} is an LMDB, which can only be read from a local disk")
    try:
        with _DATABASE_LOCK, lmdb.open(folder, readonly=True, lock=False, readahead=False) as database:
            # The file is mapped into memory, so reading past the end of a truncated file would kill the process.
            pages = database.info()["last_pgno"] + 1
            file = storage.find(storage.join(folder, "data.mdb"))
            if not file or file.size < pages * database.stat()["psize"]:
                raise UsageError(f"the LMDB {folder} is cut short; unpack it again")
            with database.begin() as transaction:
                yield transaction
    except lmdb.Error as error:
        raise UsageError(f"the LMDB {folder} cannot be read: {error}") from error
