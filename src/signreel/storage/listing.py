"""List an S3 or Google Cloud Storage bucket one page at a time, through the store's own fsspec file system.

fsspec's `ls` and `find` return only when they have every page, as a kilobyte for each object. A million clips would
take a gigabyte that way, and a listing that turns out to be of little use could not be given up.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

PAGED_PROTOCOLS = ("s3", "gs", "gcs")


class Page(NamedTuple):
    """A page is the answer to one request, with up to a thousand keys."""

    objects: list[dict[str, Any]]  # each has its key as its `name`, and is otherwise as fsspec describes it
    folders: list[str]  # the keys of the subfolders, which end in a slash


def pages(filesystem: Any, path: str, *, recursive: bool) -> Iterator[Page]:
    """Yield the pages of the keys that start as `path` does after its bucket. Only a flat listing has subfolders."""
    bucket, _, prefix = path.partition("/")
    is_s3 = hasattr(filesystem, "call_s3")
    token = None
    while True:
        page, token = (_s3_page if is_s3 else _google_page)(filesystem, bucket, prefix, recursive, token)
        yield page
        if not token:
            return


def _s3_page(filesystem: Any, bucket: str, prefix: str, recursive: bool, token: str | None) -> tuple[Page, str | None]:
    request = {"Bucket": bucket, "Prefix": prefix, **filesystem.req_kw}
    if not recursive:
        request["Delimiter"] = "/"
    if token:
        request["ContinuationToken"] = token
    answer = filesystem.call_s3("list_objects_v2", **request)
    objects = [
        {"name": item["Key"], "type": "file", "size": item["Size"], "ETag": item.get("ETag")}
        for item in answer.get("Contents", ())
    ]
    folders = [item["Prefix"] for item in answer.get("CommonPrefixes", ())]
    return Page(objects, folders), answer.get("NextContinuationToken")


def _google_page(
    filesystem: Any, bucket: str, prefix: str, recursive: bool, token: str | None
) -> tuple[Page, str | None]:
    delimiter = None if recursive else "/"
    answer = filesystem.call(
        "GET", "b/{}/o", bucket, prefix=prefix, delimiter=delimiter, pageToken=token, json_out=True
    )
    objects = [{**item, "type": "file"} for item in answer.get("items", ())]
    return Page(objects, answer.get("prefixes", [])), answer.get("nextPageToken")
