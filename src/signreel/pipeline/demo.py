"""`signreel demo`: draws a corpus and prepares it."""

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
from signreel.synthetic.files import Studio
from signreel.synthetic.takes import cast
from signreel.transforms.engine import clip_progress
from signreel.transforms.pool import ChildPool
from signreel.weights import BLAZEFACE, read_model

_PICTURED_CLIPS = 3


@command(DemoOptions)
def demo(options: DemoOptions) -> Summary:
    """Draw `out/corpus`, `out/truth` and `out/scenes`, prepare `out/set`, and picture it in `out/preview.jpg`."""
    out, clips, seed, task = options.out, options.clips, options.seed, options.task
    workers, models, progress = options.workers, options.models, options.progress
    folder = storage.locate(out)
    kind = f"demo of --clips {clips} --seed {seed}" + " --task continuous" * (task == "continuous")
    check_kind(folder, kind)
    read_model(BLAZEFACE, models)  # a missing model should stop the demo before the drawing, not after

    studio = Studio(folder)
    with owning(folder, kind), closing(ChildPool(studio, workers or available_cores())) as pool:
        all_takes = sorted(cast(clips, seed, task), key=lambda take: take.id)
        takes = [take for take in all_takes if not studio.has(take)]
        with clip_progress("draw", len(takes), shown=progress) as pool.on_result:
            for take, failure in zip(takes, pool.map(takes), strict=True):
                if isinstance(failure, ClipRejected):
                    raise SignreelError(f"{take.id} could not be drawn: {failure.detail}")
        studio.write_scenes(seed)
        studio.write_hand_boxes(all_takes)
        table = studio.write_table(all_takes)

    corpus, prepared = (storage.join(os.fspath(out), name) for name in (table, "set"))
    summary = prepare(corpus, prepared, workers=workers, models=models, progress=progress)
    assert isinstance(summary, Summary)  # it was no dry run
    loaded = load(prepared)
    shown = loaded[:: max(len(loaded) // _PICTURED_CLIPS, 1)][:_PICTURED_CLIPS]
    preview = np.hstack([clip_picture(clip, loaded.manifest.source_root) for clip in shown])
    storage.write_bytes(storage.join(folder, "preview.jpg"), encode_image(preview, quality=88))
    return summary
