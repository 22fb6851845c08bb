import cv2
import numpy as np
import pytest
from builders import difference, moving_patch, prepare_one, signer_frames, touch, write_frames
from PIL import ExifTags, Image

from signreel.errors import ClipRejected
from signreel.media.frame_folder import FrameFolderReader, in_order
from signreel.media.frames import Span


def read(folder):
    return list(FrameFolderReader(str(folder)).read())


@pytest.mark.parametrize("name", ["{}.png", "01April_2010.avi_pid0_fn{:06d}-0.png"])
def test_frames_come_in_numeric_order_without_strays(tmp_path, name):
    frames = moving_patch(12)
    write_frames(tmp_path, frames, name)
    touch(tmp_path, "._1.png", ".DS_Store", "Thumbs.db", "cover.jpg", "run1.lprof")
    np.testing.assert_array_equal([frame.rgb() for frame in read(tmp_path)], frames)
    assert read(tmp_path)[5].seconds == 0.2


def test_the_orientation_tag_is_obeyed_also_in_the_native_view(tmp_path):
    upright = signer_frames()[0]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "1.JPG", exif=exif, quality=95)
    assert difference(prepare_one(tmp_path, view="native").frames[0], upright) < 3


@pytest.mark.parametrize(("mode", "name"), [("L", "1.jpg"), ("CMYK", "1.jpg"), ("RGBA", "1.png"), ("P", "1.png")])
def test_any_colour_mode_becomes_rgb(tmp_path, mode, name):
    image = Image.fromarray(signer_frames()[0]).convert(mode)
    image.save(tmp_path / name, quality=95)
    assert difference(read(tmp_path)[0].rgb(), np.asarray(image.convert("RGB"))) < 3


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((20, 20), 32768, np.uint16)).save(tmp_path / "1.png")
    assert read(tmp_path)[0].rgb()[0, 0].tolist() == [128] * 3


def test_native_keeps_the_files_bytes(tmp_path):
    write_frames(tmp_path, moving_patch(3), "{}.jpg")
    assert prepare_one(tmp_path, view="native").encoded_frames == [p.read_bytes() for p in sorted(tmp_path.iterdir())]


@pytest.mark.parametrize("name", ["{}.jpg", "{}.png"])
@pytest.mark.parametrize("kept_share", [0, 0.7])
def test_a_damaged_frame_is_named(tmp_path, name, kept_share):
    damaged = write_frames(tmp_path, moving_patch(3), name) / name.format(2)
    damaged.write_bytes(damaged.read_bytes()[: int(damaged.stat().st_size * kept_share)])
    with pytest.raises(ClipRejected, match=f"unreadable: {damaged.name} is damaged"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "size", "detail"),
    [
        ("depth_{}.png", (160, 120), "1.png and depth_1.png are not of one series"),
        ("{}.jpg", (160, 120), "1.jpg and 1.png have the same number"),
        ("9{}.png", (100, 80), "1.png is 160×120, but 91.png is 100×80"),
    ],
)
def test_frames_that_are_not_one_clip_are_rejected(tmp_path, name, size, detail):
    write_frames(tmp_path, moving_patch(2))
    write_frames(tmp_path, moving_patch(1, size), name)
    with pytest.raises(ClipRejected, match=f"mixed_frames: {detail}"):
        read(tmp_path)


def test_native_stores_sixteen_bit_png_as_eight(tmp_path):
    cv2.imwrite(tmp_path / "1.png", np.full((20, 20, 3), 32768, np.uint16))
    (stored,) = prepare_one(tmp_path, view="native", image_format="png").encoded_frames
    pixels = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_UNCHANGED)
    assert (pixels.dtype, pixels[0, 0].tolist()) == (np.uint8, [128] * 3)


@pytest.mark.parametrize(
    "stems",
    [
        ["17.115", "17.15", "17.185", "17.22", "17.255"],
        ["cam2_9.9", "cam2_9.97", "cam2_10.0", "cam2_10.05", "cam2_10.5"],
        ["0,25s", "0,5s", "0,75s", "1,0s", "1,25s"],
        ["take1.8", "take1.9", "take1.10", "take1.11"],
        ["take1.1", "take1.6", "take1.11", "take1.16"],
        ["17.900000000", "18.5000000", "18.40000000", "18.115000000"],
    ],
)
def test_times_and_counts_after_a_point_are_each_put_in_order(stems):
    names = [f"{stem}.png" for stem in stems]
    assert in_order(sorted(names)) == names


def test_what_may_be_a_time_or_a_count_is_rejected():
    with pytest.raises(ClipRejected, match=r"mixed_frames: 1.15.png comes before 1.2.png as a time"):
        in_order(["1.2.png", "1.15.png"])


def test_a_span_past_the_last_image_is_truncated_or_rejected(tmp_path):
    write_frames(tmp_path, moving_patch(25))
    reader = FrameFolderReader(str(tmp_path), Span(0.2, 1.2))
    assert (len(list(reader.read())), reader.truncated) == (20, True)
    with pytest.raises(ClipRejected, match="truncated"):
        list(FrameFolderReader(str(tmp_path), Span(0.8, 2)).read())
