"""The dataset card: README.md, with the header that lets Hugging Face `datasets` load the folder."""

import hashlib
import re
from collections import defaultdict
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from signreel import storage, wording
from signreel.sets.columns import COLUMNS, IMAGE
from signreel.sets.folder import CARD
from signreel.sets.manifest import Manifest
from signreel.sets.shards import columns_of, read_schema

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, lstrip_blocks=True)
_SEAL = re.compile(rb"(.*)<!-- signreel wrote this card: ([0-9a-f]{16}) -->\n", re.DOTALL)
_DTYPES = {"double": "float64", "float": "float32", "halffloat": "float16"}


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if kind == IMAGE:
        return {"dtype": "image"}
    if pa.types.is_struct(kind):
        return {"struct": _features(kind)}
    if pa.types.is_list(kind):
        inner = _feature(kind.value_type)
        return {"list": inner.get("dtype") or inner.get("struct") or inner}
    return {"dtype": _DTYPES.get(str(kind), str(kind))}


def _features(fields: Any) -> list[dict[str, Any]]:
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _header(manifest: Manifest, schema: pa.Schema) -> str:
    # Each shard is named: given a glob, `datasets` serves the cached rows of another folder with the same name.
    files = defaultdict(list)
    for shard in manifest.shards:
        files[shard.split].append(shard.file)
    data_files = [{"split": split, "path": paths} for split, paths in files.items()]
    header = {
        "tags": ["sign-language", "signreel"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": _features(schema)},
    }
    return yaml.safe_dump(header, sort_keys=False)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_card(folder: str, manifest: Manifest) -> str | None:
    """Write the card. One that its owner has edited is first saved under another name, which is returned."""
    location, saved_as = storage.join(folder, CARD), None
    if storage.find(location):
        old = storage.read_bytes(location)
        seal = _SEAL.fullmatch(old)
        if not seal or _digest(seal[1]) != seal[2].decode():
            saved_as = f"README.edited-{_digest(old)[:8]}.md"
            storage.write_bytes(storage.join(folder, saved_as), old)
    header = _header(manifest, read_schema(folder, manifest.shards[0]))
    columns = {column.name: column for column in columns_of(folder, manifest)}
    own = [column for name, column in columns.items() if name not in COLUMNS]
    page = _TEMPLATES.get_template("card.md.jinja").render(
        header=header, set=manifest, columns=columns, own=own, wording=wording
    )
    content = f"{page}\n\n".encode()
    storage.write_bytes(location, content + f"<!-- signreel wrote this card: {_digest(content)} -->\n".encode())
    return saved_as
