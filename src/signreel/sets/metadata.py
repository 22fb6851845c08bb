"""Describe a set to other tools, in two files.

The dataset card is the set's README.md, whose YAML header lets Hugging Face load the set. croissant.json follows
Croissant 1.0, the MLCommons standard for describing datasets.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import jinja2
import pyarrow as pa
import yaml

from signreel import storage, wording
from signreel.sets.columns import Column
from signreel.sets.folder import CARD, CROISSANT, DATA_FOLDER
from signreel.sets.kinds.pictures import FILE
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import read_schema
from signreel.storage.records import write_record

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, lstrip_blocks=True)
_MARKUP = re.compile(r"[\\`*_\[\]<>|&#!~]")
# A card's last line is its "seal": a hash of all the text above, which shows whether the user has edited the card.
_SEAL = re.compile(rb"(.*)<!-- signreel wrote this card: ([0-9a-f]{16}) -->\n", re.DOTALL)
_HUGGING_FACE_DTYPES = {"double": "float64", "float": "float32", "halffloat": "float16"}

_PARQUET = "application/x-parquet"
_CROISSANT_TERMS = """
    citeAs column equivalentProperty extract field fileProperty fileObject fileSet format includes isLiveDataset
    jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source
    subField transform
""".split()
_CROISSANT_CONTEXT = {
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
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS},
}
_FLAG_OF_PROPERTY = {
    "license": "--license",
    "url": "--url",
    "creator": "--creator",
    "datePublished": "--date-published",
}


def _plain_text(value: object) -> str:
    """Return a user's text on one line, escaped so that it is not interpreted as Markdown or HTML."""
    one_line = " ".join(str(value).split())
    return _MARKUP.sub(r"\\\g<0>", one_line)


_TEMPLATES.filters["text"] = _plain_text


def _hugging_face_type(arrow_type: pa.DataType) -> dict[str, Any]:
    """Return an Arrow type as the header of a dataset card declares it."""
    if arrow_type == FILE:
        return {"dtype": "video"}
    if arrow_type == pa.list_(FILE):
        return {"list": "image"}
    if pa.types.is_struct(arrow_type):
        return {"struct": _hugging_face_features(arrow_type)}
    if pa.types.is_list(arrow_type):
        member = _hugging_face_type(arrow_type.value_type)
        return {"list": member.get("dtype") or member.get("struct") or member}
    name = str(arrow_type)
    return {"dtype": _HUGGING_FACE_DTYPES.get(name, name)}


def _hugging_face_features(fields: Iterable[pa.Field]) -> list[dict[str, Any]]:
    return [{"name": field.name, **_hugging_face_type(field.type)} for field in fields]


def _card_header(manifest: Manifest, schema: pa.Schema) -> str:
    """Return the YAML that tells Hugging Face the set's files and their types."""
    # Each shard is listed by name. With a glob, Hugging Face's `datasets` library would serve the rows that it had
    # cached for another folder of the same name.
    files_by_split = defaultdict(list)
    for shard in manifest.shards:
        files_by_split[shard.split].append(shard.file)
    data_files = [{"split": split, "path": files} for split, files in files_by_split.items()]
    header = {
        "tags": ["sign-language", "signreel"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": _hugging_face_features(schema)},
    }
    return yaml.safe_dump(header, sort_keys=False)


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _save_edited_card(folder: str) -> str | None:
    """If the user has edited the folder's card, copy the card to another name, and return that name."""
    location = storage.join(folder, CARD)
    if not storage.find(location):
        return None
    card = storage.read_bytes(location)
    seal = _SEAL.fullmatch(card)
    if seal and _short_hash(seal[1]) == seal[2].decode():
        return None
    name = f"README.edited-{_short_hash(card)[:8]}.md"
    storage.write_bytes(storage.join(folder, name), card)
    return name


def write_card(folder: str, manifest: Manifest) -> str | None:
    """Write the set's card. If the user had edited the old card, first save a copy, and return the copy's name."""
    saved_as = _save_edited_card(folder)
    page = _TEMPLATES.get_template("card.md.jinja").render(
        header=_card_header(manifest, read_schema(folder, manifest.shards[0])),
        set=manifest,
        columns=[column.name for column in manifest.columns if not column.is_own],
        own=[column for column in manifest.columns if column.is_own],
        wording=wording,
        unpublishable=unpublishable(manifest),
    )
    content = f"{page}\n\n".encode()
    seal = f"<!-- signreel wrote this card: {_short_hash(content)} -->\n".encode()
    storage.write_bytes(storage.join(folder, CARD), content + seal)
    return saved_as


def _croissant_field(column: Column) -> dict[str, object]:
    source: dict[str, object] = {"fileSet": {"@id": "shards"}, "extract": {"column": column.name}}
    if column.kind.is_pictures:
        source["transform"] = {"jsonPath": "bytes"}
    field: dict[str, object] = {
        "@type": "cr:Field",
        "@id": f"clips/{column.name}",
        "name": column.name,
        "description": column.meaning,
        "dataType": f"sc:{column.kind.croissant_type}",
        "source": source,
    }
    if pa.types.is_list(column.kind.arrow):
        field["repeated"] = True
    return field


def _croissant_file(shard: Shard) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        "@id": shard.file,
        "contentUrl": shard.file,
        "contentSize": f"{shard.bytes} B",
        "encodingFormat": _PARQUET,
        "sha256": shard.sha256,
    }


def _publication_properties(manifest: Manifest) -> dict[str, Any]:
    """Return the properties that Croissant requires and only the set's owner can give. Those not given are None."""
    given = manifest.publication
    creator = {"@type": "sc:Organization", "name": given.creator} if given.creator else None
    return {"license": given.license, "url": given.url, "creator": creator, "datePublished": given.date_published}


def unpublishable(manifest: Manifest) -> list[str]:
    """Return a list with one warning if croissant.json lacks properties that Croissant requires, or an empty list."""
    lacking = [name for name, value in _publication_properties(manifest).items() if not value]
    if not lacking:
        return []
    flags = ", ".join(_FLAG_OF_PROPERTY[name] for name in lacking)
    return [f"{CROISSANT} lacks {', '.join(lacking)}; before you publish it, make it again with {flags}"]


def write_croissant(folder: str, manifest: Manifest) -> None:
    """Write the set's croissant.json, which leaves out the columns that Croissant has no type for."""
    all_shards = {
        "@type": "cr:FileSet",
        "@id": "shards",
        "encodingFormat": _PARQUET,
        "includes": f"{DATA_FOLDER}/*.parquet",
    }
    fields = [_croissant_field(column) for column in manifest.columns if column.kind.croissant_type]
    given = {name: value for name, value in _publication_properties(manifest).items() if value}
    version = manifest.versions["signreel"]
    document = {
        "@context": _CROISSANT_CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": re.sub(r"[^A-Za-z0-9_.-]+", "-", posixpath.basename(folder)),
        "description": f"{manifest.counts.written} sign-language clips, prepared by signreel {version}.",
        **given,
        "distribution": [*map(_croissant_file, manifest.shards), all_shards],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "clips", "name": "clips", "field": fields}],
    }
    write_record(storage.join(folder, CROISSANT), document)
