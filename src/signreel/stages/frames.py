"""Cuts the view from each frame, and encodes it."""

from dataclasses import dataclass

from signreel.errors import ClipRejected, Reason
from signreel.media.images import encode_image
from signreel.sets.columns import MAX_CLIP_BYTES, as_pictures
from signreel.stages.base import BaseStage, ClipWork, Results


@dataclass(eq=False)
class CutFrames(BaseStage):
    image_format: str
    keeps_files: bool  # a frame folder's own bytes, for the `native` view

    name, version = "frames", 1
    reads, writes = ("times", "view_box"), ("frames",)

    def run(self, work: ClipWork) -> Results:
        from signreel.vision.cutting import view_of

        view, files, total_bytes = work.need("view"), [], 0
        for frame in work.need("footage"):
            kept = frame.original if self.keeps_files else None
            files.append(kept or encode_image(view_of(frame.region(view.content), view), self.image_format))
            if (total_bytes := total_bytes + len(files[-1])) > MAX_CLIP_BYTES:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded; use a smaller view or cut it")
        return {"row": {"frames": as_pictures(files)}}
