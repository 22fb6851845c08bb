"""The frames stage cuts the view from each frame, and encodes it.

The view is the region of the picture that a set stores. It is one box for the whole clip.
"""

from dataclasses import dataclass
from typing import Self

from signreel import weights
from signreel.errors import ClipRejected, Reason
from signreel.media.pictures import Coding, ImageWriter
from signreel.options import JPEG_QUALITY
from signreel.sets.columns import MAX_CLIP_BYTES, column_in
from signreel.sets.kinds.pictures import as_pictures
from signreel.settings import Settings
from signreel.stages.base import FOOTAGE, BuiltInStage, ReadModel, Results, StageClip
from signreel.stages.view import stored_view


@dataclass(eq=False)
class CutFrames(BuiltInStage):
    """Writes the `frames` column, as an image for each frame or as one MP4."""

    coding: Coding
    keeps_files: bool  # whether a frame folder's own files are stored as they are, which suits the `native` view

    name = "frames"
    version = 1
    activity = "cutting and encoding frames"
    reads = (FOOTAGE, "view_box")
    settings_used = ("image_format", "quality")
    holds_frames = True

    @classmethod
    def of(cls, settings: Settings) -> Self:
        coding = Coding.of(settings)
        has_default_quality = coding.quality == JPEG_QUALITY
        return cls(coding, keeps_files=settings.view == "native" and has_default_quality)

    def __post_init__(self) -> None:
        self.writes = [column_in("frames", as_video=self.coding.is_video)]

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        # Once it is set up, a worker keeps its objects out of garbage collections, and Numba has very many.
        from signreel.vision.cutting import load_kernel

        load_kernel()

    def process(self, clip: StageClip) -> Results:
        from signreel.vision.cutting import view_of

        view = stored_view(clip)
        footage = clip[FOOTAGE]
        writer = self.coding.writer()
        for frame in footage:
            if self.keeps_files and frame.original and isinstance(writer, ImageWriter):
                writer.add_file(frame.original)
            else:
                writer.add(view_of(frame.region(view.content), view))
            if writer.size_bytes > MAX_CLIP_BYTES:
                raise ClipRejected(Reason.TOO_LARGE, "its frames pass 1 GB once encoded; use a smaller view or cut it")
        return {"frames": as_pictures(writer.finish(footage.times))}
