"""Draw docs/demo.jpg, the README's picture, from what signreel makes of one of its demo's clips."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import signreel
from signreel.reports.pictures import COLOURS, original_frame, with_skeleton

CLIP = "train/dust/signer04-0004"  # this clip has a bystander
FRAME = 19
ZOOM = 2  # the whole frame is drawn at so many times its size, and shrunk with the rest
DARK = (32, 32, 32)
TILES_ACROSS = 3

# These are in the picture's pixels.
TILE_SIDE = 236
GAP = 12
CAPTION_HEIGHT = 40


def tiles_of(work):
    """Return the whole frame, and by its caption a square picture of each thing that a set can hold."""
    signreel.demo(work / "demo")
    table = work / "demo/corpus/one.csv"
    table.write_text(f"path\n{CLIP}.mp4\n")
    signreel.prepare(table, work / "set", keep="frames,motion,landmarks,crops", size=448, crop_size=224)
    signreel.scenes(table, work / "swapped", backgrounds=work / "demo/scenes/library")
    clips = signreel.load(work / "set")
    clip = clips[0]
    swapped = signreel.load(work / "swapped/variant-1")[0]
    x0, y0, x1, y1 = map(round, clip.view_box)

    whole = original_frame(clip, clips.manifest.source_root, FRAME, (ZOOM * clip.width, ZOOM * clip.height)).copy()
    cv2.rectangle(whole, (ZOOM * x0, ZOOM * y0), (ZOOM * x1, ZOOM * y1), COLOURS["view"], thickness=4)
    thin_skeleton = with_skeleton(np.full_like(whole, DARK), clip, FRAME, "")
    skeleton = cv2.dilate(thin_skeleton, np.ones((2, 2), np.uint8))
    heat = clip.prior[FRAME] / clip.prior[FRAME].max()
    heat_bgr = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    tiles = {
        "Frames": clip.frames[FRAME],
        "Motion": cv2.cvtColor(heat_bgr, cv2.COLOR_BGR2RGB),
        "Landmarks": skeleton[ZOOM * y0 : ZOOM * y1, ZOOM * x0 : ZOOM * x1],
        "Hand crops": clip.crops["right_hand"].frames[FRAME],
        "Face crops": clip.crops["face"].frames[FRAME],
        "New backgrounds": swapped.frames[FRAME][y0:y1, x0:x1],
    }
    return whole, tiles


def picture(whole, tiles):
    """Lay out the whole frame on the left and two rows of tiles on the right, each under its caption."""
    whole_height = 2 * TILE_SIDE + CAPTION_HEIGHT
    whole_width = whole_height * whole.shape[1] // whole.shape[0]
    tiles_left = whole_width + 3 * GAP
    page_size = (tiles_left + TILES_ACROSS * (TILE_SIDE + GAP), whole_height + CAPTION_HEIGHT + GAP)
    page = Image.new("RGB", page_size, "white")

    def place(caption, pixels, left, top, size):
        page.paste(Image.fromarray(pixels).resize(size, Image.LANCZOS), (left, top + CAPTION_HEIGHT))
        baseline = top + CAPTION_HEIGHT - 9
        ImageDraw.Draw(page).text((left, baseline), caption, DARK, ImageFont.load_default(22), anchor="ls")

    place("A video, and the region that signreel chooses", whole, GAP, 0, (whole_width, whole_height))
    for number, (caption, tile) in enumerate(tiles.items()):
        row, column = divmod(number, TILES_ACROSS)
        left = tiles_left + column * (TILE_SIDE + GAP)
        top = row * (TILE_SIDE + CAPTION_HEIGHT)
        place(caption, tile, left, top, (TILE_SIDE, TILE_SIDE))
    return page


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        whole_frame, captioned_tiles = tiles_of(Path(folder))
    picture(whole_frame, captioned_tiles).save(Path(__file__).with_name("demo.jpg"), quality=90)
