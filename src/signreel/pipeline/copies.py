"""The other forms in which a set's folder may hold its clips. They are kept current, or they would serve old ones."""

from collections.abc import Sequence

from signreel.exports.frames import has_phoenix_layout, write_phoenix_layout
from signreel.exports.tfrecord import check_tfds, has_tfrecords
from signreel.pipeline.export import bring_up_to_date
from signreel.pipeline.progress import clip_progress
from signreel.sets.manifest import Manifest


def copies_in(folder: str, wanted: Sequence[str] = ()) -> list[str]:
    """Of `tfrecord` and `frames`, those that are wanted or there already."""
    present = {"tfrecord": has_tfrecords(folder), "frames": has_phoenix_layout(folder)}
    copies = [name for name, is_there in present.items() if is_there or name in wanted]
    if "tfrecord" in copies:
        check_tfds()
    return copies


def refresh_copies(folder: str, manifest: Manifest, copies: Sequence[str], *, progress: bool) -> None:
    if "tfrecord" in copies:
        bring_up_to_date(folder, manifest, folder, progress=progress)
    if "frames" in copies:
        with clip_progress("frames", manifest.counts.written, shown=progress) as advance:
            write_phoenix_layout(folder, manifest, advance)
