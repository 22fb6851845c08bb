"""Cuts the view from each frame, and encodes it."""

from dataclasses import dataclass

from signreel.errors import ClipRejected, Reason
from signreel.media.pictures import Coding, ImageWriter
from signreel.sets.columns import MAX_CLIP_BYTES, as_pictures
from signreel.stages.base import ClipWork, PictureStage, Results


@dataclass(eq=False)
class CutFrames(PictureStage):
    coding: Coding
    keeps_files: bool  # a frame folder's own bytes, for the `native` view

    name, version = "frames", 1
    activity, is_worth_held_frames = "cutting and encoding frames", True
    reads, writes = ("times", "view_box"), ("frames",)

    def run(self, work: ClipWork) -> Results:
        from signreel.vision.cutting import view_of

        view, footage, writer = work.need("view"), work.need("footage"), self.coding.writer()
        for frame in footage:
            if self.keeps_files and frame.original and isinstance(writer, ImageWriter):
                writer.add_file(frame.original)
            else:
                writer.add(view_of(frame.region(view.content), view))
            if writer.size_bytes > MAX_CLIP_BYTES:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded; use a smaller view or cut it")
        return {"row": {"frames": as_pictures(writer.finish(footage.times))}}
