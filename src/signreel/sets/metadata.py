"""What tells other tools of a set: the dataset card, whose header lets Hugging Face load it, and Croissant 1.0."""

import hashlib
import posixpath
import re
from collections import defaultdict
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from signreel import storage, wording
from signreel.sets.columns import COLUMNS, IMAGE, Column
from signreel.sets.folder import CARD, CROISSANT, DATA_FOLDER
from signreel.sets.manifest import Manifest
from signreel.sets.shards import columns_of, read_schema
from signreel.storage.records import write_record

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, lstrip_blocks=True)
# A user's text must not become Markdown or HTML.
_TEMPLATES.filters["text"] = lambda value: re.sub(r"[\\`*_\[\]<>|&#!~]", r"\\\g<0>", " ".join(str(value).split()))
_SEAL = re.compile(rb"(.*)<!-- signreel wrote this card: ([0-9a-f]{16}) -->\n", re.DOTALL)
_DTYPES = {"double": "float64", "float": "float32", "halffloat": "float16"}

_PARQUET = "application/x-parquet"
_TERMS = """
    citeAs column equivalentProperty extract field fileProperty fileObject fileSet format includes isLiveDataset
    jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source
    subField transform
""".split()
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_TYPES = {"string": "Text", "json": "Text", "bool": "Boolean", "box": "Float", "pictures": "ImageObject"}


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if kind == IMAGE:
        return {"dtype": "video"}
    if kind == pa.list_(IMAGE):
        return {"list": "image"}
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
        header=header, set=manifest, columns=columns, own=own, wording=wording, unpublishable=unpublishable(manifest)
    )
    content = f"{page}\n\n".encode()
    storage.write_bytes(location, content + f"<!-- signreel wrote this card: {_digest(content)} -->\n".encode())
    return saved_as


def _field(column: Column) -> dict[str, object] | None:
    """Croissant 1.0 has no type for the nested columns."""
    if len(column.shape) > 1 or (column.codec and column.dtype not in _TYPES):
        return None
    kind = _TYPES.get(column.dtype, "Float" if column.dtype.startswith("float") else "Integer")
    source: dict[str, object] = {"fileSet": {"@id": "shards"}, "extract": {"column": column.name}}
    if kind == "ImageObject":
        source["transform"] = {"jsonPath": "bytes"}
    named = {"@type": "cr:Field", "@id": f"clips/{column.name}", "name": column.name, "description": column.meaning}
    return {
        **named,
        "dataType": f"sc:{kind}",
        "source": source,
        **({"repeated": True} if pa.types.is_list(column.arrow) else {}),
    }


def _published(manifest: Manifest) -> dict[str, Any]:
    given = manifest.publication
    creator = given.creator and {"@type": "sc:Organization", "name": given.creator}
    return {"license": given.license, "url": given.url, "creator": creator, "datePublished": given.date_published}


def unpublishable(manifest: Manifest) -> list[str]:
    """A note, if croissant.json lacks what its specification requires."""
    lacking = [name for name, value in _published(manifest).items() if not value]
    flags = ", ".join(f"--{name}".replace("dateP", "date-p") for name in lacking)
    note = f"{CROISSANT} lacks {', '.join(lacking)}; before you publish it, make it again with {flags}"
    return [note] * bool(lacking)


def write_croissant(folder: str, manifest: Manifest) -> None:
    counts, version = manifest.counts, manifest.versions["signreel"]
    files = [
        {
            "@type": "cr:FileObject",
            "@id": shard.file,
            "contentUrl": shard.file,
            "contentSize": f"{shard.bytes} B",
            "encodingFormat": _PARQUET,
            "sha256": shard.sha256,
        }
        for shard in manifest.shards
    ]
    shards = {
        "@type": "cr:FileSet",
        "@id": "shards",
        "encodingFormat": _PARQUET,
        "includes": f"{DATA_FOLDER}/*.parquet",
    }
    fields = list(filter(None, map(_field, columns_of(folder, manifest))))
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": re.sub(r"[^A-Za-z0-9_.-]+", "-", posixpath.basename(folder)),
        "description": f"{counts.written} sign-language clips, prepared by signreel {version}.",
        **{name: value for name, value in _published(manifest).items() if value},
        "distribution": [*files, shards],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "clips", "name": "clips", "field": fields}],
    }
    write_record(storage.join(folder, CROISSANT), document)
