"""croissant.json: the set described in MLCommons' Croissant 1.0, for dataset search and `mlcroissant`."""

import posixpath
import re

import pyarrow as pa

from signreel import storage
from signreel.sets.columns import Column
from signreel.sets.folder import CROISSANT, DATA_FOLDER
from signreel.sets.manifest import Manifest
from signreel.sets.shards import columns_of
from signreel.storage.records import write_record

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
        "distribution": [*files, shards],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "clips", "name": "clips", "field": fields}],
    }
    write_record(storage.join(folder, CROISSANT), document)
