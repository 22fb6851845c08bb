"""croissant.json: the set described in MLCommons' Croissant 1.0, for dataset search and `mlcroissant`."""

import json
import posixpath
import re

from signreel import storage
from signreel.sets.folder import CROISSANT, DATA_FOLDER
from signreel.sets.manifest import Manifest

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
# Column: its type, whether it is a list, and its meaning. Croissant 1.0 has no type for the nested columns.
_FIELDS = {
    "id": ("sc:Text", False, "The clip's name in its corpus."),
    "split": ("sc:Text", False, "The split that the clip belongs to."),
    "label": ("sc:Text", False, "What is signed."),
    "signer": ("sc:Text", False, "Who signs, where the corpus says."),
    "extra": ("sc:Text", False, "The corpus's other columns, as JSON."),
    "width": ("sc:Integer", False, "Of the upright original, in pixels."),
    "height": ("sc:Integer", False, "Of the upright original, in pixels."),
    "num_frames": ("sc:Integer", False, "How many frames the clip has."),
    "times": ("sc:Float", True, "Each frame's time in the original, in seconds."),
    "truncated": ("sc:Boolean", False, "Whether it lacks frames that its label may need."),
    "face_origin": ("sc:Text", False, "Whether the face box was detected, a fallback, or none."),
    "view_box": ("sc:Float", True, "The region that the frames cover: x0, y0, x1, y1 in the original."),
    "frames": ("sc:ImageObject", True, "The cropped frames, in order."),
}


def _field(column: str, kind: str, is_list: bool, meaning: str) -> dict[str, object]:
    source: dict[str, object] = {"fileSet": {"@id": "shards"}, "extract": {"column": column}}
    if kind == "sc:ImageObject":
        source["transform"] = {"jsonPath": "bytes"}
    described = {"@type": "cr:Field", "@id": f"clips/{column}", "name": column, "description": meaning}
    return {**described, "dataType": kind, "source": source, **({"repeated": True} if is_list else {})}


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
    fields = [_field(column, *described) for column, described in _FIELDS.items()]
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": re.sub(r"[^A-Za-z0-9_.-]+", "-", posixpath.basename(folder)),
        "description": f"{counts.written} sign-language clips, prepared by signreel {version}.",
        "distribution": [*files, shards],
        "recordSet": [{"@type": "cr:RecordSet", "@id": "clips", "name": "clips", "field": fields}],
    }
    storage.write_bytes(storage.join(folder, CROISSANT), json.dumps(document, indent=1).encode())
