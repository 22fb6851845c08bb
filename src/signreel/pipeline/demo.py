"""Carry out `signreel demo`, which renders a small synthetic corpus and prepares it, so that no footage is needed.

A take is the plan of one synthetic clip.
"""

import os
from contextlib import closing

import numpy as np

from signreel import storage
from signreel.arguments import command
from signreel.errors import ClipRejected, SignreelError
from signreel.machine import available_cores
from signreel.media.images import encode_image
from signreel.options import DemoOptions
from signreel.pipeline.prepare import prepare
from signreel.pipeline.summary import Summary
from signreel.reports.pictures import clip_picture
from signreel.sets.loading import load
from signreel.sets.ownership import check_kind, owning
from signreel.synthetic.files import TABLE, DemoFolder
from signreel.synthetic.takes import Take, cast
from signreel.transforms.engine import clip_progress
from signreel.transforms.pool import ChildPool
from signreel.weights import BLAZEFACE, read_model

_PREVIEW_CLIPS = 3
_PREVIEW_QUALITY = 88


@command(DemoOptions)
def demo(options: DemoOptions) -> Summary:
    """Draw `out/corpus`, `out/truth` and `out/scenes`, prepare `out/set`, and picture it in `out/preview.jpg`."""
    folder = storage.locate(options.out)
    # The folder is marked with every option that affects the rendering, so that two demos are never mixed in it.
    kind = f"demo of --clips {options.clips} --seed {options.seed}"
    if options.task == "continuous":
        kind += " --task continuous"
    check_kind(folder, kind)
    read_model(BLAZEFACE, options.models)  # a missing model should stop the demo before the rendering, not after

    takes = sorted(cast(options.clips, options.seed, options.task), key=lambda take: take.id)
    files = DemoFolder(folder)
    with owning(folder, kind):
        _draw([take for take in takes if not files.has(take)], files, options)
        files.write_scenes(options.seed)
        files.write_hand_boxes(takes)
        files.write_table(takes)

    named_out = os.fspath(options.out)  # the summary shows paths as the caller gave them
    table = storage.join(named_out, TABLE)
    set_folder = storage.join(named_out, "set")
    summary = prepare(table, set_folder, workers=options.workers, models=options.models, progress=options.progress)
    assert isinstance(summary, Summary)  # this was not a dry run
    storage.write_bytes(storage.join(folder, "preview.jpg"), _preview_of(set_folder))
    return summary


def _draw(takes: list[Take], files: DemoFolder, options: DemoOptions) -> None:
    """Render each take's video and ground truth in a pool of child processes."""
    with (
        closing(ChildPool(files, options.workers or available_cores())) as pool,
        clip_progress("draw", len(takes), shown=options.progress) as advance,
    ):
        for take, result in zip(takes, pool.map(takes), strict=True):
            if isinstance(result, ClipRejected):
                raise SignreelError(f"{take.id} could not be drawn: {result.detail}")
            advance(1)


def _preview_of(set_folder: str) -> bytes:
    """Return a JPEG file that shows a few clips, evenly spaced through the set, side by side."""
    clips = load(set_folder)
    stride = max(len(clips) // _PREVIEW_CLIPS, 1)
    shown = clips[::stride][:_PREVIEW_CLIPS]
    pictures = [clip_picture(clip, clips.manifest.source_root) for clip in shown]
    return encode_image(np.hstack(pictures), quality=_PREVIEW_QUALITY)
