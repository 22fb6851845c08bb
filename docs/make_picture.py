"""Draws docs/demo.jpg, the README's picture, from what signreel makes of one of its demo's clips."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import signreel
from signreel.reports.pictures import COLOURS, original_frame, with_skeleton

CLIP, FRAME = "train/dust/signer04-0004", 19  # it has a bystander
SIDE, GAP, CAPTION = 236, 12, 40
DARK = (32, 32, 32)


def tiles_of(work):
    """The whole frame, and a square picture of each thing that a set can hold, by their captions."""
    signreel.demo(work / "demo")
    table = work / "demo/corpus/one.csv"
    table.write_text(f"path\n{CLIP}.mp4\n")
    signreel.prepare(table, work / "set", keep="frames,motion,landmarks,crops", size=448, crop_size=224)
    signreel.scenes(table, work / "swapped", backgrounds=work / "demo/scenes/library")
    clips, (swapped,) = signreel.load(work / "set"), signreel.load(work / "swapped/variant-1")
    clip = clips[0]
    x0, y0, x1, y1 = map(round, clip.view_box)

    whole = original_frame(clip, clips.manifest.source_root, FRAME, (2 * clip.width, 2 * clip.height)).copy()
    skeleton = with_skeleton(np.full_like(whole, DARK), clip, FRAME, "")
    cv2.rectangle(whole, (2 * x0, 2 * y0), (2 * x1, 2 * y1), COLOURS["view"], 4)
    crops = {part: crop.frames[FRAME] for part, crop in clip.crops.items()}
    heat = clip.prior[FRAME] / clip.prior[FRAME].max()
    return whole, {
        "Frames": clip.frames[FRAME],
        "Motion": cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1],
        "Landmarks": cv2.dilate(skeleton, np.ones((2, 2), np.uint8))[2 * y0 : 2 * y1, 2 * x0 : 2 * x1],
        "Hand crops": crops["right_hand"],
        "Face crops": crops["face"],
        "New backgrounds": swapped.frames[FRAME][y0:y1, x0:x1],
    }


def picture(whole, tiles):
    height = 2 * SIDE + CAPTION
    width = height * whole.shape[1] // whole.shape[0]
    page = Image.new("RGB", (width + 3 * SIDE + 6 * GAP, height + CAPTION + GAP), "white")

    def place(caption, pixels, x, y, size):
        page.paste(Image.fromarray(pixels).resize(size, Image.LANCZOS), (x, y + CAPTION))
        ImageDraw.Draw(page).text((x, y + CAPTION - 9), caption, DARK, ImageFont.load_default(22), "ls")

    place("A video, and the region that signreel chooses", whole, GAP, 0, (width, height))
    for number, (caption, tile) in enumerate(tiles.items()):
        row, column = divmod(number, 3)
        place(caption, tile, width + 3 * GAP + column * (SIDE + GAP), row * (SIDE + CAPTION), (SIDE, SIDE))
    return page


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        picture(*tiles_of(Path(folder))).save(Path(__file__).with_name("demo.jpg"), quality=90)
